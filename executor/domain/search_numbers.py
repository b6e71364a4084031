"""Compares numbers in JMESPath. Prometheus sends numbers as text, and versions look like numbers."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from executor.domain.cells import Cell, Column, is_number, number_in, texts_in_order
from executor.domain.values import as_text

_ORDERING: dict[str, Callable[..., Any]] = {"max": max, "min": min, "sort": sorted}


def number_of(value: Any) -> Any:
    """Returns the number that the value is or spells, or None.

    `+Inf` is a number. `NaN` cannot be compared, so it raises ValueError.
    """
    if not isinstance(value, str):
        return value if is_number(value) else None
    with suppress(ValueError):
        return int(str(value))
    try:
        number = float(value)
    except ValueError:
        return None
    if math.isnan(number):
        raise ValueError(f"{value!r} is not a number")
    return number


def in_order(left: Any, right: Any, compare: Callable[[Any, Any], bool]) -> bool | None:
    """Applies an ordering such as `<`. Returns None if a side is neither a number nor text."""
    if not all(is_number(side) or isinstance(side, str) for side in (left, right)):
        return None
    if isinstance(left, str) and isinstance(right, str):
        return texts_in_order(str(left), str(right), compare)
    numbers = number_of(left), number_of(right)
    if None not in numbers:
        return compare(*numbers)
    raise ValueError(f"{(left if isinstance(left, str) else right)!r} is not a number")


def equal(left: Any, right: Any) -> bool:
    """Applies `==`. Raises ValueError for `1.1` and `1.10`, which are one price but two versions."""
    if isinstance(right, Cell):
        left, right = right, left
    if isinstance(left, Cell) and (isinstance(right, bool | str) or left.column is Column.NUMBER):
        return bool(left == right)
    if not any(isinstance(side, int | float) for side in (left, right)):
        return bool(left == right)
    if not all(isinstance(side, int | float | str) for side in (left, right)):
        return False
    one, other = as_text(left), as_text(right)
    if one == other or number_in(one) is None or number_in(one) != number_in(other):
        return one == other
    if float(one).is_integer():
        return True
    raise ValueError(f"{one} and {other} may be one number or two versions; write it as the answer does")


def as_numbers(name: str, arguments: list[Any]) -> list[Any]:
    """Returns a function's arguments, with text turned into numbers if the function takes only numbers."""
    match name, arguments:
        case "sum" | "avg", [list(items)]:
            return [list(map(_number_or_same, items))]
        case "abs" | "ceil" | "floor", [value]:
            return [_number_or_same(value)]
    return arguments


def ordered(name: str, items: Sequence[Any], keys: Sequence[Any]) -> Any:
    """Applies `max`, `min` or `sort` to the items, by the numbers that their keys spell.

    Returns None, which leaves the call to JMESPath, if no key is text or if some key spells no number.
    """
    if not any(isinstance(key, str) for key in keys):
        return None
    if None in (numbers := list(map(number_of, keys))):
        return None
    chosen = _ORDERING[name](range(len(items)), key=numbers.__getitem__)
    return [items[index] for index in chosen] if name == "sort" else items[chosen]


def _number_or_same(value: Any) -> Any:
    return value if (number := number_of(value)) is None else number
