"""Regular expressions from plans. Python's own cannot be stopped once they backtrack."""

import re
from re import _parser  # type: ignore[attr-defined]
from typing import Any

import regex

from executor.domain import limits

_MOST_EXPANDED = 5000
# Backtracking can take a gigabyte a second. The engine counts all threads' time, so it keeps the GIL.
_SECONDS = 0.25


def compile_pattern(text: str) -> regex.Pattern[str]:
    """Raises ValueError. It takes only Python's syntax, which has no recursion."""
    # The engine would take `{9 9}` for a repeat there, and Python's parser would not.
    if re.search(r"\(\?[a-z]*x", text) and re.search(r"(?<!\\)\{[\d,]*[\s#]", text):
        raise ValueError("in verbose mode, a repeat cannot hold a space or a comment")
    try:
        if len(text) > limits.EXPRESSION_LENGTH or _expanded_size(_parser.parse(text)) > _MOST_EXPANDED:
            raise ValueError(f"with its repeats written out, it passes the limit of {_MOST_EXPANDED:,} parts")
        return regex.compile(text)
    except (re.error, regex.error, RecursionError, OverflowError) as error:
        raise ValueError(f"{text!r:.200} is not a regular expression: {error}") from None


def _expanded_size(part: Any) -> int:
    """The engine writes out the least number of each repeat, and one more."""
    match part:
        case (kind, (least, _, body)) if getattr(kind, "name", "").endswith("REPEAT"):
            return int(least + 1) * _expanded_size(body)
        case (kind, _) if getattr(kind, "name", "") in ("IN", "LITERAL"):
            return 1
        case _parser.SubPattern() | tuple() | list():
            return 1 + sum(map(_expanded_size, part))
    return 0


def first_group(pattern: regex.Pattern[str], text: str) -> str | None:
    """Or the whole match, if there is no group. Raises ValueError at the time limit."""
    try:
        found = pattern.search(text, timeout=_SECONDS, concurrent=False)
    except (TimeoutError, MemoryError):
        fault = f"takes longer than the limit of {_SECONDS}s"
        raise ValueError(f"the regular expression {pattern.pattern!r:.200} {fault}") from None
    return found[min(pattern.groups, 1)] if found else None
