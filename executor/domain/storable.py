"""Checks that data from any entry point (a file, Python, Celery) fits JSON and the limits."""

import math
import re
from contextlib import suppress
from typing import Any

from executor.domain import limits
from executor.domain.data import size_of
from executor.domain.outcomes import StepError
from executor.domain.source import KeyPath, Source, TooLarge

_SURROGATE = re.compile(r"[\ud800-\udfff]")


def plain_copy(value: Any, path: KeyPath, source: Source, limit: int) -> Any:
    """Copies `value` as JSON data, and reports to `source` whatever JSON cannot store.

    Raises TooLarge if the data is nested too deeply, or is larger than about `limit` bytes.
    """
    bytes_left = limit

    def copy(value: Any, at: KeyPath) -> Any:
        nonlocal bytes_left
        bytes_left -= size_of(value) + 3 if isinstance(value, str | int) else 4
        if bytes_left < 0:
            source.report(path, f"is larger than the limit of {limit // limits.KIB:,} KiB")
            raise TooLarge
        if len(at) > limits.NESTING:
            source.report(at[:6], f"is nested deeper than the limit of {limits.NESTING} levels")
            raise TooLarge
        if isinstance(value, dict):
            return {copy(str(key), at): copy(item, (*at, str(key))) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [copy(item, (*at, index)) for index, item in enumerate(value)]
        if not (problem := _why_unstorable(value)):
            return value
        source.report(at, problem)
        return ascii(value)

    return copy(value, path)


def storable(data: dict[str, Any], name: str) -> dict[str, Any]:
    """Returns a copy of a step's output or state, or raises StepError if it cannot be stored."""
    source = Source(data)
    with suppress(TooLarge):
        data = plain_copy(data, (name,), source, limits.OUTPUT_BYTES)
    if source.problems:
        raise StepError(f"this cannot be kept: {source.problems[0]}", code="BAD_OUTPUT")
    return data


def _why_unstorable(value: object) -> str | None:
    if isinstance(value, str):
        return "is not valid Unicode" if not value.isascii() and _SURROGATE.search(value) else None
    if isinstance(value, float):
        return None if math.isfinite(value) else f"{value} cannot be stored as JSON"
    if value is None or isinstance(value, int):
        return None
    return f"a {type(value).__name__} cannot be stored as JSON; give it as text"
