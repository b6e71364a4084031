"""Assembles a Lua script from its file and the files that it includes.

A line such as this one stands for the text of a file, whose path begins inside the `executor` package:

    --- @include ledger/lua/lib/prelude.lua

Each file is included once, where it is first named. Lua builds every included function at each call of a
script, so the files are small.
`make lint` checks that each file includes what it uses, and nothing else.
"""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple

_PACKAGE = files("executor")
INCLUDE = re.compile(r"^--- @include (\S+)$", re.MULTILINE)
# How Redis names a line of a script in an error.
_POSITION = re.compile(r"@?user_script: ?(\d+)")


class SourceLine(NamedTuple):
    path: str
    number: int
    text: str


@dataclass(frozen=True)
class Script:
    text: str
    # The name by which EVALSHA knows the script.
    digest: str
    lines: tuple[SourceLine, ...]

    def with_sources(self, message: str) -> str:
        """Returns an error's message with each `user_script:N` replaced by a source file and line."""
        return _POSITION.sub(self._source_of, message)

    def _source_of(self, position: re.Match[str]) -> str:
        index = int(position[1]) - 1
        if not 0 <= index < len(self.lines):
            return position[0]
        return f"{self.lines[index].path}:{self.lines[index].number}"


@cache
def assemble(path: str) -> Script:
    lines = tuple(_expand(path, set()))
    text = "".join(f"{line.text}\n" for line in lines)
    return Script(text, hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest(), lines)


def _expand(path: str, included: set[str]) -> Iterator[SourceLine]:
    included.add(path)
    for line in _read(path):
        if not (include := INCLUDE.match(line.text)):
            yield line
        elif include[1] not in included:
            yield from _expand(include[1], included)


@cache
def _read(path: str) -> list[SourceLine]:
    """Returns a file's lines, without blank ones and comments: fakeredis parses a script at each call."""
    lines = enumerate(_PACKAGE.joinpath(path).read_text("utf-8").splitlines(), 1)
    return [SourceLine(path, number, text) for number, text in lines if INCLUDE.match(text) or _is_code(text)]


def _is_code(line: str) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith("--")
