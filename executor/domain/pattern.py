"""Regular expressions from plans. They run on `regex`, because `re` cannot be stopped once it backtracks."""

import re
from re import _parser  # type: ignore[attr-defined]
from typing import Any

import regex

from executor.domain import limits

_MOST_EXPANDED = 5000
# Backtracking can take a gigabyte of memory a second, so the time limit is short. The engine counts the
# processor time of all threads, so a search keeps the GIL.
_SECONDS = 0.25


def compile_pattern(text: str) -> regex.Pattern[str]:
    """Compiles a pattern, or raises ValueError. Only `re`'s syntax is accepted, which has no recursion."""
    # In verbose mode, `regex` reads `{9 9}` as a repeat and `re` does not, so the size check would miss it.
    if re.search(r"\(\?[a-z]*x", text) and re.search(r"(?<!\\)\{[\d,]*[\s#]", text):
        raise ValueError("in verbose mode, a repeat cannot contain a space or a comment")
    try:
        if len(text) > limits.EXPRESSION_LENGTH or _expanded_size(_parser.parse(text)) > _MOST_EXPANDED:
            raise ValueError(f"with its repeats written out, it passes the limit of {_MOST_EXPANDED:,} parts")
        return regex.compile(text)
    except (re.error, regex.error, RecursionError, OverflowError) as error:
        raise ValueError(f"{text!r:.200} is not a regular expression: {error}") from None


def _expanded_size(part: Any) -> int:
    """Counts the parts that `regex` compiles. It copies a repeat's body its minimum times, plus one."""
    match part:
        case (kind, (least, _, body)) if getattr(kind, "name", "").endswith("REPEAT"):
            return int(least + 1) * _expanded_size(body)
        case (kind, _) if getattr(kind, "name", "") in ("IN", "LITERAL"):
            return 1
        case _parser.SubPattern() | tuple() | list():
            return 1 + sum(map(_expanded_size, part))
    return 0


def first_group(pattern: regex.Pattern[str], text: str) -> str | None:
    """Returns the first group of the first match, or the whole match if the pattern has no group.

    Raises ValueError at the time limit.
    """
    try:
        found = pattern.search(text, timeout=_SECONDS, concurrent=False)
    except (TimeoutError, MemoryError):
        fault = f"takes longer than the limit of {_SECONDS}s"
        raise ValueError(f"the regular expression {pattern.pattern!r:.200} {fault}") from None
    return found[min(pattern.groups, 1)] if found else None
