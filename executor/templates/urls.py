"""Puts the values of expressions into a URL so that they cannot change its shape."""

import re
from urllib.parse import unquote

# Marks both ends of each value. Values arrive percent-encoded, so none contains it.
MARK = "\x00"

_IN_AUTHORITY = re.compile(r"[^/?#]*://[^/?#]*")
_LONGEST_ORIGIN = 512
_HOST = re.compile(r"[\w.:\[\]-]*")


def assemble_url(marked: str) -> str:
    url = ""
    value_starts: set[int] = set()
    for position, part in enumerate(marked.strip().split(MARK)):
        if position % 2 == 0:
            # If a base URL ends in a slash and the text after it begins with one, only one is kept.
            url += part[1:] if position == 2 and not value_starts and url[-1:] == part[:1] == "/" else part
        elif not url:
            url = unquote(part)
        elif len(url) < _LONGEST_ORIGIN and _IN_AUTHORITY.fullmatch(url):
            url += _host(unquote(part))
        else:
            value_starts.add(len(url))
            url += part
    _refuse_dot_segments(url, value_starts)
    return url


def _host(value: str) -> str:
    if not _HOST.fullmatch(value):
        raise ValueError(f"{value!r} cannot be part of a host name; write a path after a '/'")
    return value


def _refuse_dot_segments(url: str, value_starts: set[int]) -> None:
    """Refuses a value that makes a `.` or `..` segment. Servers follow those even if percent-encoded."""
    path = re.split(r"[?#]", url, maxsplit=1)[0]
    for segment in re.finditer(r"(?<=/)\.\.?(?=/|$)", path):
        if not value_starts.isdisjoint(range(*segment.span())):
            raise ValueError(f"{segment[0]!r} cannot be a segment of a URL's path")
