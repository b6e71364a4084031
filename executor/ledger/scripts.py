"""Sends the ledger's Lua scripts to Redis. Every stage needs them, so this must be fast."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import hiredis
import redis
from redis.exceptions import NoScriptError

from executor.ledger.assembly import Script, assemble


@cache
def script_named(name: str) -> Script:
    """Returns a subject's script: `ledger/task/claim` is executor/ledger/lua/task/claim.lua."""
    subject, _, path = name.partition("/")
    return assemble(f"{subject}/lua/{path}.lua")


class Scripts:
    """Runs scripts on connections of its own, because the client's pool costs more than a round trip."""

    def __init__(self, pool: redis.ConnectionPool) -> None:
        self._pool = pool
        # Idle connections are kept by process id, because a forked process must not use its parent's.
        self._idle: dict[int, list[Any]] = {}

    def run(self, name: str, *arguments: bytes) -> Any:
        return self._with_connection(lambda connection: _call(connection, name, arguments))

    def pipeline(self, commands: Sequence[tuple[Any, ...]]) -> Any:
        """Returns the replies as Redis gives them. That of a command which has failed is its error."""

        def send(connection: Any) -> list[Any]:
            connection.send_packed_command([b"".join(map(hiredis.pack_command, commands))])
            return [_reply(connection) for _ in commands]

        return self._with_connection(send)

    def _with_connection(self, use: Callable[[Any], Any]) -> Any:
        idle = self._idle.setdefault(os.getpid(), [])
        try:
            connection = idle.pop()
        except IndexError:
            connection = self._pool.make_connection()
        try:
            return connection.retry.call_with_retry(lambda: use(connection), connection.disconnect)
        except BaseException:
            # An answer may still come, and must not be taken for the next script's.
            connection.disconnect()
            raise
        finally:
            idle.append(connection)

    def close(self) -> None:
        for connection in self._idle.pop(os.getpid(), []):
            connection.disconnect()


def _reply(connection: Any) -> Any:
    try:
        return connection.read_response()
    except redis.ResponseError as error:
        return error


def _call(connection: Any, name: str, arguments: tuple[bytes, ...]) -> Any:
    script = script_named(name)
    command: Any = ("EVALSHA", script.digest, 0, *arguments)
    connection.send_packed_command([hiredis.pack_command(command)])
    try:
        return connection.read_response()
    except NoScriptError:
        connection.send_command("EVAL", script.text, 0, *arguments)
        return connection.read_response()
