"""`expect` and `fail_when`: JMESPath expressions, and the values that they should give."""

from typing import Annotated, Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from pydantic import AfterValidator

from executor.domain.values import as_text


def _compile(expected: dict[str, Any]) -> dict[str, Any]:
    for expression in expected:
        try:
            jmespath.search(expression, {})
        except JMESPathTypeError:
            continue
        except JMESPathError:
            hint = "a name with a dash or a space needs quotes, as in '\"config-version\"'"
            raise ValueError(f"{expression!r} is not a JMESPath expression; {hint}") from None
    return expected


Expectation = Annotated[dict[str, Any], AfterValidator(_compile)]


def mismatches(expected: Expectation, body: object) -> list[str]:
    """A phrase for each expression that gives another value than it should."""
    found = {expression: _search(expression, body) for expression in expected}
    return [
        f"{expression} is {_show(found[expression])}, expected {_show(value)}"
        for expression, value in expected.items()
        if not _same(found[expression], value)
    ]


def _search(expression: str, body: object) -> object:
    try:
        return jmespath.search(expression, body)
    except JMESPathTypeError:
        return None


def _show(value: object) -> str:
    return "missing" if value is None else as_text(value)


def _same(one: object, other: object) -> bool:
    """`42` equals `"42"`, but `"1.10"` is not `"1.1"`, nor is `true` `1`."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    if one is None or other is None:
        return one is other
    if {type(one), type(other)} == {int, float}:
        return one == other
    return as_text(one) == as_text(other)
