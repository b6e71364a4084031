"""Makes the text of a program or a target fit to store and show."""

import re
from collections.abc import Sequence

# Matches a terminal's escape sequences: colours and cursor moves, titles and links, and character sets.
_ESCAPE = r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|[()][0-9A-Z])"
# Matches the control characters except the tab and line breaks, and those that reorder text.
_CONTROL = r"[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_UNPRINTABLE = re.compile(f"{_ESCAPE}|{_CONTROL}")
_LINE_BREAK = re.compile(r"\r+\n?|[\x0b\x0c\u2028\u2029]")
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}|\][^\x07\x1b\n]{0,2000}\x1b?|[()])?\Z|\r{1,4}\Z")
_LONGEST_UNFINISHED = 2004
_CUT = "…"


def plain(text: str) -> str:
    """Removes escape sequences and control characters. A carriage return becomes a line break."""
    return _LINE_BREAK.sub("\n", _UNPRINTABLE.sub("", text)).encode(errors="replace").decode()


def split_unfinished(text: str) -> tuple[str, str]:
    """Splits off the start of an escape sequence or of a CRLF, which the next chunk of text may complete."""
    found = _UNFINISHED.search(text, max(len(text) - _LONGEST_UNFINISHED, 0))
    return (text[: found.start()], found[0]) if found else (text, "")


def abridged(text: str, length: int) -> str:
    """Cuts the middle out of a text that is longer than `length`.

    Three quarters of what stays are its end, because a long error usually ends with its cause.
    """
    if len(text) <= length:
        return text
    room = length - len(f" {_CUT} ")
    head, tail = text[: room // 4], text[len(text) - (room - room // 4) :]
    # Whole lines read better, and are worth up to half of each part.
    head_end, tail_start = head.rfind("\n", len(head) // 2), tail.find("\n", 0, len(tail) // 2)
    head = head[: head_end + 1] if head_end >= 0 else f"{head} "
    tail = tail[tail_start:] if tail_start >= 0 else f" {tail}"
    return head + _CUT + tail


def first_few(names: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
