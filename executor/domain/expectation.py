"""Checks `expect` and `fail_when`, which map JMESPath expressions to the values that they should give."""

from typing import Annotated, Any

from pydantic import AfterValidator

from executor.domain.cells import is_number
from executor.domain.search import check_expression, search
from executor.domain.values import as_list, as_text


def _check_expressions(expected: dict[str, Any]) -> dict[str, Any]:
    return {check_expression(expression): value for expression, value in expected.items()}


Expectation = Annotated[dict[str, Any], AfterValidator(_check_expressions)]


def mismatches(expected: Expectation, body: object, *, any_of: bool = False) -> list[str]:
    """Describes each expression that does not give its expected value. Raises SearchError.

    With `any_of`, an expected list is also met by any one of its items.
    """
    if isinstance(body, str):
        # A text answer often ends in a line break.
        body = body.strip()
        expected = {
            key: value.strip() if isinstance(value, str) else value for key, value in expected.items()
        }
    found = {expression: search(expression, body, strict=True) for expression in expected}
    return [
        f"{expression} is {show(found[expression])}, expected {show(value)}"
        for expression, value in expected.items()
        if not _meets(found[expression], value, any_of)
    ]


def _meets(found: object, expected: object, any_of: bool) -> bool:
    return same(found, expected) or (any_of and any(same(found, option) for option in as_list(expected)))


def show(value: object) -> str:
    return "missing" if value is None else as_text(value)


def same(one: object, other: object) -> bool:
    """Compares two values loosely: `42` equals `"42"`, but `"1.10"` is not `"1.1"`, and `true` is not `1`."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    if one is None or other is None:
        return one is other
    if is_number(one) and is_number(other) and int in (type(one), type(other)):
        return one == other
    return as_text(one) == as_text(other)
