"""Reads JSON from outside within limits, and estimates the size of data."""

import json
import math
import re
from collections.abc import Collection
from itertools import chain
from typing import Any

from executor.domain import limits
from executor.domain.values import SpeltNumber

# Only group 1 is a lone surrogate. An escaped backslash and a whole pair are matched in order to skip them.
_LONE_SURROGATE = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)


class PastLimit(ValueError):
    """Some data, or the work of an expression, exceeds a limit."""


def count_values(text: str) -> int:
    """Estimates, from above, the values in JSON text. A map or a list counts as four, for its memory."""
    return text.count(",") + 4 * (text.count("[") + text.count("{"))


def check_values(count: int) -> None:
    if count > limits.DATA_VALUES:
        raise PastLimit(f"has more than the limit of {limits.DATA_VALUES:,} values")


def read_json(text: str, fraction: Any = None) -> Any:
    """Parses JSON, or raises ValueError. `fraction` replaces the parser for numbers that are not whole."""
    check_values(count_values(text))
    if "\\ud" in text or "\\uD" in text:
        # A server that truncates a message may cut an emoji in two, and half of one cannot be stored.
        text = _LONE_SURROGATE.sub(lambda found: "\ufffd" if found[1] else found[0], text)
    try:
        data = json.loads(text, parse_float=fraction or _spelt_number, parse_constant=str)
    except RecursionError:
        raise _too_deep() from None
    if text.count("[") + text.count("{") > limits.DATA_NESTING:
        _check_nesting(data)
    return data


def _check_nesting(data: object) -> None:
    level: list[Any] = [[data]]
    for _ in range(limits.DATA_NESTING + 1):
        items = chain.from_iterable(inner.values() if isinstance(inner, dict) else inner for inner in level)
        if not (level := [item for item in items if type(item) in (dict, list) and item]):
            return
    raise _too_deep()


def _spelt_number(text: str) -> object:
    number = float(text)
    if repr(number) == text:
        return number
    return SpeltNumber(text) if math.isfinite(number) else text


def size_of(value: object, limit: float = math.inf, indent: int = 0) -> int:
    """Estimates the value's length as JSON, and stops counting once that exceeds `limit`.

    A part that appears several times counts each time.
    """
    if isinstance(value, str):
        return len(value)
    size, items = 0, [value]
    for depth in range(1, limits.DATA_NESTING + 2):
        collections: list[Any] = []
        for item in items:
            if isinstance(item, str | bytes):
                size += len(item)
            elif isinstance(item, int):
                size += item.bit_length() // 4
            elif isinstance(item, dict):
                collections += (item, item.values())
            elif isinstance(item, list | Collection):
                collections.append(item)
        if not collections:
            return size
        size += sum(map(len, collections)) * (2 + depth * indent)
        if size > limit:
            return size
        items = list(chain.from_iterable(collections))
    raise _too_deep()


def _too_deep() -> PastLimit:
    return PastLimit(f"is nested deeper than the limit of {limits.DATA_NESTING} levels")
