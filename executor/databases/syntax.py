"""Splits SQL into tokens, and quotes each value of a template for the token in which it stands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from executor.settings.databases import Dialect
from executor.templates.sql import Kind, Value
from executor.templates.urls import MARK

_JOINED = (
    "a value touches the text beside it, and would be quoted by itself; "
    "put the whole name in quotes, or write {{ ('tenant_' ~ tenant.id) | identifier }}"
)
_IN_CODE = (
    "a value cannot go into text that may be run as SQL; put a body in dollar quotes, "
    "and give EXECUTE its values with USING or format('%I %L', {{ a }}, {{ b }})"
)
_JOINED_FOR_EXECUTE = re.compile(rf"(\|\||execute)\s*+{MARK}|{MARK}\s*+\|\|", re.IGNORECASE)
_COMMENT_EDGE = re.compile(r"/\*|\*/")


class Token(NamedTuple):
    # The name of a group in `Syntax.token`.
    kind: str
    text: str


@dataclass(frozen=True)
class Syntax:
    dialect: Dialect
    token: re.Pattern[str]
    name_quote: str
    # PostgreSQL silently cuts a longer name short, so two tenants could share one.
    longest_name: int | None

    def literal(self, text: str) -> str:
        prefix = "E" if "\\" in text and self.dialect is Dialect.POSTGRES else ""
        return prefix + "'" + _escaped(text, "'", backslashes=True) + "'"

    def name(self, text: str) -> str:
        return self._fitting(self.name_quote + _escaped(text, self.name_quote) + self.name_quote)

    def token_at(self, text: str, position: int) -> Token:
        """Returns the token that begins at `position`. Raises ValueError if it has no end."""
        found = self.token.match(text, position)
        assert found, "any character is a sign at least"
        kind, end = str(found.lastgroup), found.end()
        if kind == "unclosed":
            raise ValueError(f"the {found[0]} that begins here is never closed")
        if kind == "dollars":
            if (closing := text.find(found[0], end)) < 0:
                raise ValueError(f"the {found[0]} that begins here is never closed")
            end = closing + len(found[0])
        elif kind == "nested_comment":
            kind, end = "comment", _end_of_comment(text, position)
        return Token(kind, text[position:end])

    def fill(self, token: Token, values: Iterator[Value], *, is_code: bool) -> str:
        """Returns the token with the next values in it. With `is_code`, quoted text is a program."""
        if MARK not in token.text:
            return token.text
        if token.kind == "value":
            return self._alone(next(values))
        first, *rest = token.text.split(MARK)
        own = [next(values) for _ in rest]
        if token.kind == "comment":
            return token.text.replace(MARK, " ")
        if token.kind == "dollars":
            return self._in_dollars(token.text, own, is_code)
        if is_code and token.kind != "name":
            raise ValueError(_IN_CODE)
        if token.kind == "versioned":
            raise ValueError("a value cannot stand inside /*! */")
        backslashes = token.kind == "escape_string"
        if backslashes and "\\" + MARK in token.text.replace("\\\\", ""):
            raise ValueError("a value cannot follow a backslash")
        quote = token.text[-1]
        texts = (_escaped(value.text, quote, backslashes=backslashes) for value in own)
        filled = first + "".join(text + after for text, after in zip(texts, rest, strict=True))
        return self._fitting(filled) if token.kind == "name" else filled

    def _alone(self, value: Value) -> str:
        if value.kind is Kind.BARE:
            # After a minus sign, a negative number would begin a comment.
            return f"({value.text})" if value.text.startswith("-") else value.text or "NULL"
        return self.name(value.text) if value.kind is Kind.NAME else self.literal(value.text)

    def _in_dollars(self, quoted: str, values: list[Value], is_code: bool) -> str:
        tag = quoted[: quoted.index("$", 1) + 1]
        body, remaining, filled = quoted[len(tag) : -len(tag)], iter(values), ""
        if is_code:
            position, before, runs_text = 0, None, re.search(r"\bexecute\b", body, re.IGNORECASE)
            if runs_text and _JOINED_FOR_EXECUTE.search(body):
                raise ValueError(_IN_CODE)
            while position < len(body):
                token = self.token_at(body, position)
                check_apart(before, token)
                if token.kind == "dollars" and MARK in token.text:
                    raise ValueError(_IN_CODE)
                filled += self.fill(token, remaining, is_code=bool(runs_text))
                position, before = position + len(token.text), token
        else:
            filled = re.sub(MARK, lambda _: next(remaining).text, body)
        if (filled + tag).index(tag) < len(filled):
            raise ValueError(f"a value would end the {tag} quotes around it; give them another tag")
        return tag + filled + tag

    def _fitting(self, quoted: str) -> str:
        name = quoted[1:-1].replace(self.name_quote * 2, self.name_quote)
        if self.longest_name and len(name.encode()) > self.longest_name:
            raise ValueError(
                f"the name {quoted} is longer than the server's limit of {self.longest_name} bytes"
            )
        return quoted


def check_apart(before: Token | None, token: Token) -> None:
    """Raises ValueError if one of two neighbouring tokens is a value that would run into the other."""
    kinds = {token.kind, before.kind} if before else set()
    if "value" in kinds and kinds.isdisjoint({"space", "comment", "sign"}):
        raise ValueError(_JOINED)


def _escaped(text: str, quote: str, *, backslashes: bool = False) -> str:
    return (text.replace("\\", "\\\\") if backslashes else text).replace(quote, quote * 2)


def _end_of_comment(text: str, start: int) -> int:
    depth = 0
    for edge in _COMMENT_EDGE.finditer(text, start):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    raise ValueError("the /* that begins here is never closed")


def _tokens(**patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in patterns.items()), re.S | re.A)


_LETTER = r"A-Za-z_\x80-\U0010ffff"
_ESCAPING = r"'(?:[^'\\]|\\.|'')*+'"

POSTGRES = Syntax(
    Dialect.POSTGRES,
    _tokens(
        space=r"\s+",
        comment=r"--[^\r\n]*",
        nested_comment=r"/\*",
        value=MARK,
        # A string that follows on another line continues the one before, with its escapes.
        escape_string=rf"[eE]{_ESCAPING}(?:(?:\s|--[^\r\n]*+)++{_ESCAPING})*+",
        string=r"'(?:[^']|'')*+'",
        name=r'"(?:[^"]|"")*+"',
        dollars=rf"\$(?:[{_LETTER}][{_LETTER}\d]*+)?\$",
        unclosed="[eE]?'|\"",
        word=rf"[{_LETTER}][{_LETTER}\d$]*+|\d+",
        sign=".",
    ),
    name_quote='"',
    longest_name=63,
)

MYSQL = Syntax(
    Dialect.MYSQL,
    _tokens(
        space=r"\s+",
        versioned=r"/\*M?!.*?\*/",
        comment=r"(?:--(?=\s|\Z)|\#)[^\n]*|/\*.*?\*/",
        value=MARK,
        escape_string=_ESCAPING + "|" + _ESCAPING.replace("'", '"'),
        name=r"`(?:[^`]|``)*+`",
        unclosed="['\"`]|/\\*",
        # A `$` is left out, because it often begins the delimiter, as in `END$$`.
        word=rf"[{_LETTER}\d]+",
        sign=".",
    ),
    name_quote="`",
    longest_name=None,
)

SYNTAX = {syntax.dialect: syntax for syntax in (POSTGRES, MYSQL)}
