"""Puts the ledger's Lua scripts together, and sends them. A stage takes three, so both are done with care."""

import hashlib
import os
import re
from functools import cache
from importlib.resources import files
from typing import Any

import hiredis
import redis
from redis.exceptions import NoScriptError

_COMMENT = re.compile(r"^ *--.*\n", re.MULTILINE)
_FUNCTION = re.compile(r"^(local function \w+.*?^end)$", re.MULTILINE | re.DOTALL)
_NAME = re.compile(r"(?<![\w.'])\w+|(?<=\.\.)\w+")


@cache
def source(name: str) -> str:
    """All of `shared/` comes first, then the `shared.lua` of the script's own folder.

    Shared functions that the script has no use for are left out: Lua would build each of them at every call.
    """
    subject, _, name = name.partition("/")
    root, (folder, _, _) = files("executor") / subject / "lua", name.rpartition("/")
    shared = sorted((files(__package__) / "lua" / "lib").iterdir(), key=lambda file: file.name)
    own = [] if subject == "ledger" else [root / folder / "shared.lua"]
    library = _FUNCTION.split("\n".join(file.read_text("utf-8") for file in [*shared, *own]))
    kept, used = list[str](), set[str]()
    for part in reversed([*library, (root / f"{name}.lua").read_text("utf-8")]):
        defined = re.match(r"local function (\w+)", part)
        if not kept or not defined or defined[1] in used:
            kept.append(_COMMENT.sub("", part))
            used.update(_NAME.findall(kept[-1]))
    return "".join(reversed(kept))


@cache
def _digest(name: str) -> str:
    return hashlib.sha1(source(name).encode(), usedforsecurity=False).hexdigest()


class Scripts:
    """Keeps connections of its own: the client's pool and bookkeeping cost more than the round trip does."""

    def __init__(self, pool: redis.ConnectionPool) -> None:
        self._pool = pool
        # By process, because one that is forked must leave its parent's alone.
        self._idle: dict[int, list[Any]] = {}

    def run(self, name: str, *arguments: bytes) -> Any:
        idle = self._idle.setdefault(os.getpid(), [])
        try:
            line = idle.pop()
        except IndexError:
            line = self._pool.make_connection()
        try:
            return line.retry.call_with_retry(lambda: _call(line, name, arguments), line.disconnect)
        except BaseException:
            # An answer may still come, and must not be taken for the next script's.
            line.disconnect()
            raise
        finally:
            idle.append(line)

    def close(self) -> None:
        for line in self._idle.pop(os.getpid(), []):
            line.disconnect()


def _call(line: Any, name: str, arguments: tuple[bytes, ...]) -> Any:
    command: Any = ("EVALSHA", _digest(name), 0, *arguments)
    line.send_packed_command([hiredis.pack_command(command)])
    try:
        return line.read_response()
    except NoScriptError:
        line.send_command("EVAL", source(name), 0, *arguments)
        return line.read_response()
