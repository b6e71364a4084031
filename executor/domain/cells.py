"""Tenants' text that stands for a boolean or a number, as the cells of a CSV file do.

Such text acts as its value in an expression, and still prints as it was typed.
"""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from enum import StrEnum
from functools import lru_cache
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError

from executor.domain.values import as_text

# Digits with a leading zero, such as `007`, are a code and not a number.
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9]\d{0,99})(\.\d+)?|(\.\d+))([eE][-+]?\d{1,2})?", re.ASCII)
_DIGITS_AND_SIGNS = re.compile(r"[-+.]*\d[-+.,' \xa0\d]*")
_LONGEST_VERSION = 100
_BOOLEAN = TypeAdapter(bool)
_LONGEST_BOOLEAN = len("false")


class Column(StrEnum):
    """What the text in one field stands for, judged over all of a plan's tenants."""

    BOOLEAN = "boolean"
    NUMBER = "number"


def number_in(text: str) -> int | float | None:
    """Returns the number that the text spells, or None."""
    if not (found := _NUMBER.fullmatch(text := text.strip())):
        return None
    return float(text) if any(found.groups()) else int(text)


def boolean_in(text: str) -> bool | None:
    """Returns the boolean that the text spells, such as `yes`, `off`, `t` or `0`, or None."""
    return _boolean_in(text) if len(text := text.strip()) <= _LONGEST_BOOLEAN else None


@lru_cache(maxsize=256)
def _boolean_in(text: str) -> bool | None:
    try:
        return _BOOLEAN.validate_python(text)
    except ValidationError:
        return None


def spelt_boolean(text: str) -> bool | None:
    """Reads only `true` and `false`, in any case. Outside a column of booleans, `NO` may be a code."""
    return {"true": True, "false": False}.get(text.lower())


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def columns_of(rows: Iterable[Mapping[str, object]]) -> dict[str, Column]:
    """Returns the fields whose text stands for booleans or for numbers. All other fields are plain text."""
    values, with_text = defaultdict[str, set[str]](set), set[str]()
    for row in rows:
        for name, value in row.items():
            if isinstance(value, str):
                with_text.add(name)
                values[name].add(value.strip())
            elif isinstance(value, int | float):
                values[name].add(str(value))
    return {name: kind for name in sorted(with_text) if (kind := _kind_of(values[name] - {"", "NULL"}))}


def _kind_of(texts: set[str]) -> Column | None:
    if not texts:
        return None
    if all(number_in(text) is not None for text in texts):
        return None if _are_versions(texts) else Column.NUMBER
    # `NO` among country codes is text. A column with both `yes` and `no` is boolean, even if it also has
    # `n/a`.
    words = {boolean_in(text) for text in texts if text.isalpha()}
    if {True, False} <= words or all(boolean_in(text) is not None for text in texts):
        return Column.BOOLEAN
    return None


def _are_versions(texts: set[str]) -> bool:
    """Tells versions from decimals: `1.10` beside `1.9` is a version, and beside `1.90` it is a price."""
    fractions = {fraction for text in texts if (fraction := text.partition(".")[2]).isdigit()}
    padded = [len(fraction) for fraction in fractions if fraction.endswith("0") and fraction != "0"]
    return bool(padded) and min(map(len, fractions)) < max(padded)


def typed(value: Any, column: Column | None = None) -> Any:
    """Wraps plain text in a Cell, and returns any other value as it is."""
    return Cell(value, column) if type(value) is str else value


def untyped(value: Any) -> Any:
    return str(value) if isinstance(value, Cell) else value


def looks_typed(text: str) -> bool:
    """Tells whether the text resembles a number or a boolean."""
    return bool(_DIGITS_AND_SIGNS.fullmatch(text.strip())) or spelt_boolean(text.strip()) is not None


def operands(left: Any, right: Any, *, adding: bool = False) -> tuple[Any, Any]:
    """Returns both sides of an operator, with each Cell turned into a number or into plain text."""
    sides = (left, right)
    cells = [side for side in sides if isinstance(side, Cell)]
    if any(map(is_number, sides)):
        numeric = True
    elif adding:
        numeric = all(isinstance(side, Cell) and number_in(side) is not None for side in sides)
    else:
        numeric = all(cell.number is not None for cell in cells)
    return _operand(left, numeric), _operand(right, numeric)


def _operand(side: Any, numeric: bool) -> Any:
    if not isinstance(side, Cell):
        return side
    return side.as_number() if numeric else str(side)


def _arithmetic(apply: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    """Returns the methods for `cell OP other` and for `other OP cell`."""
    adding = apply is operator.add
    return (
        lambda cell, other: apply(*operands(cell, other, adding=adding)),
        lambda cell, other: apply(*operands(other, cell, adding=adding)),
    )


def texts_in_order(left: str, right: str, compare: Callable[[Any, Any], bool]) -> bool:
    """Compares two texts as numbers or as versions if they spell those, and otherwise as text.

    Raises ValueError if the answers differ: `1.10` is below `1.9` as a number, and above it as a version.
    """
    from packaging.version import InvalidVersion, Version

    numbers = number_in(left), number_in(right)
    answers = set() if None in numbers else {compare(*numbers)}
    if "." in left + right and max(len(left), len(right)) <= _LONGEST_VERSION:
        with suppress(InvalidVersion):
            answers.add(compare(Version(left), Version(right)))
    if len(answers) > 1:
        raise ValueError(
            f"{left} and {right} may be numbers or versions; compare with a number, "
            "or with a version of three parts such as '1.10.0'"
        )
    return answers.pop() if answers else compare(left, right)


def _ordering(compare: Callable[[Any, Any], bool]) -> Any:
    def order(cell: "Cell", other: object) -> bool:
        if is_number(other):
            return compare(cell.as_number(), other)
        if not isinstance(other, str):
            return compare(str(cell), other)
        if isinstance(other, Cell) and None not in (cell.number, other.number):
            return compare(cell.number, other.number)
        return texts_in_order(str(cell), str(other), compare)

    return order


class Cell(str):
    """Text that also acts as the boolean or number that it spells. An ambiguous use raises ValueError."""

    column: Column | None

    def __new__(cls, text: str, column: Column | None = None) -> Self:
        cell = super().__new__(cls, text)
        cell.column = column
        return cell

    @property
    def number(self) -> int | float | None:
        """The cell's number, or None. Outside a column of numbers, `1.10` has none: it may be a version."""
        number = number_in(self)
        return number if self.column is Column.NUMBER or isinstance(number, int) else None

    @property
    def boolean(self) -> bool | None:
        return boolean_in(self) if self.column is Column.BOOLEAN else spelt_boolean(self.strip())

    def as_number(self) -> Any:
        if (number := self.number) is not None:
            return number
        hint = ""
        if not self.strip():
            hint = "; give a default, as in `| int(0)`"
        elif number_in(self) is not None:
            hint = "; add `| float` to take it for one, or `| string` for text"
        raise ValueError(f"{self!r} is text, not a number{hint}")

    def __bool__(self) -> bool:
        if self.boolean is not None:
            return self.boolean
        if self.column is Column.NUMBER:
            return bool(self.number)
        if self.strip() == "0" or (self.column is Column.BOOLEAN and self.strip()):
            raise ValueError(f"{self!r} may mean true or false; compare it with the value that you mean")
        return len(self) > 0

    def __eq__(self, other: object) -> bool:
        if isinstance(other, bool):
            return self.boolean is other or self.number == other
        if is_number(other):
            return self._equals_number(other)
        if not isinstance(other, str):
            return False
        if isinstance(other, Cell) and self.column is other.column is Column.NUMBER:
            return self.number == other.number
        return str(self) == str(other) or (self.boolean is not None and self.boolean is spelt_boolean(other))

    def _equals_number(self, other: object) -> bool:
        if self.number is not None:
            return self.number == other
        if self.strip() == as_text(other):
            return True
        if _DIGITS_AND_SIGNS.fullmatch(self) and number_in(self) in (None, other):
            raise ValueError(f"{self!r} is text; compare it with text in quotes, not with the number {other}")
        return False

    def __ne__(self, other: object) -> bool:
        return not self == other

    def lower(self) -> str:
        """Returns a Cell, because Jinja's `sort`, `min` and `max` compare the lower-cased values."""
        return Cell(str(self).lower(), self.column)

    def __index__(self) -> int:
        return operator.index(self.as_number())

    def __int__(self) -> int:
        return int(str(self) if self.number is None else self.number)

    def __float__(self) -> float:
        return float(str(self))

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.as_number(), digits)

    def __abs__(self) -> Any:
        return abs(self.as_number())

    def __neg__(self) -> Any:
        return -self.as_number()

    __hash__ = str.__hash__
    __lt__, __le__, __gt__, __ge__ = map(_ordering, (operator.lt, operator.le, operator.gt, operator.ge))
    __add__, __radd__ = _arithmetic(operator.add)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    # There is no `__rmod__`, because in `"%s" % cell` the cell is a value to format.
    __mod__, _ = _arithmetic(operator.mod)


# JMESPath's functions check an argument's type by the name of its class.
Cell.__name__ = "str"
