"""Marks the values in a template of SQL. They are quoted later, once the database's syntax is known."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from executor.domain.cells import is_number
from executor.templates.filters import Identifier, in_text
from executor.templates.urls import MARK


class Kind(StrEnum):
    """What a value is. A marked value begins with this character."""

    TEXT = "\x01"
    NAME = "\x02"
    # A number, a boolean or null, which needs no quotes.
    BARE = "\x03"


@dataclass(frozen=True)
class Value:
    kind: Kind
    text: str


def marked(value: Any) -> str:
    if isinstance(value, list | tuple):
        if not value:
            raise ValueError("an empty list cannot go into SQL; for a JSON list, add `| tojson`")
        return ", ".join(map(marked, value))
    if MARK in (text := in_text(value)):
        raise ValueError("a value in SQL cannot contain the character NUL")
    if isinstance(value, Identifier):
        kind = Kind.NAME
    else:
        kind = Kind.BARE if value is None or isinstance(value, bool) or is_number(value) else Kind.TEXT
    return MARK + kind + text + MARK


def take_values(text: str) -> tuple[str, list[Value]]:
    """Returns the text with a single MARK in place of each value, and the values."""
    parts = text.split(MARK)
    if len(parts) % 2 == 0 or not all(part[:1] in set(Kind) for part in parts[1::2]):
        raise ValueError("contains the character NUL, or a filter has cut a value in two")
    return MARK.join(parts[::2]), [Value(Kind(part[0]), part[1:]) for part in parts[1::2]]


def spellings(piece: str) -> list[str]:
    """Returns a piece of marked text as a server may quote it in an error."""
    text = piece.translate(dict.fromkeys(map(ord, [MARK, *Kind])))
    quoted = text.replace("'", "''")
    return [text, quoted, quoted.replace("\\", "\\\\")]
