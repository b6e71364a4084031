"""`expect` and `fail_when`: JMESPath expressions, and the values that they should give."""

from typing import Annotated, Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from pydantic import AfterValidator

from executor.domain.values import as_text


def check_expression(expression: str) -> str:
    try:
        search(expression, {})
    except JMESPathError:
        hint = "a name with a dash or a space needs quotes, as in '\"config-version\"'"
        raise ValueError(f"{expression!r} is not a JMESPath expression; {hint}") from None
    return expression


def _check_expressions(expected: dict[str, Any]) -> dict[str, Any]:
    return {check_expression(expression): value for expression, value in expected.items()}


Expectation = Annotated[dict[str, Any], AfterValidator(_check_expressions)]


def mismatches(expected: Expectation, body: object) -> list[str]:
    """A phrase for each expression that gives another value than it should."""
    found = {expression: search(expression, body) for expression in expected}
    return [
        f"{expression} is {show(found[expression])}, expected {show(value)}"
        for expression, value in expected.items()
        if not same(found[expression], value)
    ]


def search(expression: str, body: object) -> object:
    try:
        return jmespath.search(expression, body)
    except JMESPathTypeError:
        return None


def show(value: object) -> str:
    return "missing" if value is None else as_text(value)


def same(one: object, other: object) -> bool:
    """`42` equals `"42"`, but `"1.10"` is not `"1.1"`, nor is `true` `1`."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    if one is None or other is None:
        return one is other
    if {type(one), type(other)} == {int, float}:
        return one == other
    return as_text(one) == as_text(other)
