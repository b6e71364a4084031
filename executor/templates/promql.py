"""Puts values into PromQL. A tenant's text stays text: in a string, and in a matcher's regular expression."""

import re
from enum import StrEnum
from typing import Any
from urllib.parse import quote, unquote

from executor.domain.cells import is_number
from executor.templates.filters import in_text
from executor.templates.urls import MARK

QUERY_LENGTH = 20_000
TOO_LONG = f"the query is longer than the limit of {QUERY_LENGTH:,} characters"

# A string or a comment. One that the text cuts off has no `end`.
STRING_OR_COMMENT = re.compile(
    r"""(?P<quote>["']) (?: (?!(?P=quote))[^\\] | \\. )*+ (?: (?P<end>(?P=quote)) | (?P<cut>\\) )?
      | ` [^`]*+ (?P<raw_end>`)?
      | \# [^\n\r]*+""",
    re.VERBOSE | re.DOTALL,
)


class _Kind(StrEnum):
    """What a value is. A marked value begins with this character."""

    TEXT = "\x01"
    NUMBER = "\x02"
    # It comes from the plan itself, so it may be a metric's name, a range or a regular expression.
    PLANS_OWN = "\x03"


def marked(value: Any, plans_own: bool) -> str:
    kind = _Kind.PLANS_OWN if plans_own else _Kind.NUMBER if is_number(value) else _Kind.TEXT
    return MARK + kind + quote(in_text(value), safe="") + MARK


def assemble(text: str) -> str:
    """Returns the query, with each marked value quoted for the place where it stands."""
    query = ""
    for at, part in enumerate(text.split(MARK)):
        query += _placed(_Kind(part[:1]), unquote(part[1:]), query) if at % 2 else part
        if len(query) > QUERY_LENGTH:
            raise ValueError(TOO_LONG)
    return query


def _placed(kind: _Kind, value: str, before: str) -> str:
    token = _unfinished_token(before)
    if token is None:
        if kind is _Kind.TEXT:
            raise ValueError('a tenant\'s text must stand inside a PromQL string, as in `{job="..."}`')
        return value
    if token[0].startswith("#"):
        return ""
    if kind is not _Kind.PLANS_OWN and _expects_pattern(before[: token.start()]):
        value = re.sub(r"[\\.+*?()|\[\]{}^$-]", r"\\\g<0>", value)
    if token["cut"]:
        raise ValueError("a value cannot follow a single backslash")
    if token["quote"]:
        return escaped(value, token["quote"])
    if "`" in value:
        raise ValueError("a value with a backtick cannot stand between backticks; use double quotes")
    return value


def _unfinished_token(text: str) -> re.Match[str] | None:
    """Returns the string or comment in which the text ends."""
    for token in STRING_OR_COMMENT.finditer(text):
        if token.end() == len(text) and not (token["end"] or token["raw_end"]):
            return token
    return None


def _expects_pattern(text: str) -> bool:
    without_comments = STRING_OR_COMMENT.sub(lambda token: "" if token[0][0] == "#" else token[0], text)
    return without_comments.rstrip().endswith(("=~", "!~"))


def escaped(text: str, quote_mark: str = '"') -> str:
    """Returns the text as it is spelt between two such quote marks."""
    text = text.replace("\\", "\\\\").replace(quote_mark, "\\" + quote_mark)
    return re.sub(r"[\x00-\x1f\x7f\ufffd]", lambda control: f"\\u{ord(control[0]):04x}", text)
