"""A session with MySQL or MariaDB. The driver blocks, so statements run on a thread of their own."""

import math
import re
import threading
from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from decimal import Decimal
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import pymysql
from pymysql.constants import CLIENT, FIELD_TYPE
from pymysql.converters import conversions
from pymysql.cursors import SSCursor

from executor.databases.session import (
    CONNECT_SECONDS,
    POLL_SECONDS,
    Result,
    Scope,
    Session,
    SqlError,
    connection_lost,
)
from executor.databases.syntax import MYSQL
from executor.domain.values import nearest, number_as_typed

_OPTIONS = ("unix_socket", "ssl_ca", "ssl_cert", "ssl_key", "charset")
# A lock time-out, a deadlock, too many connections (two kinds), and a server that is not ready.
_TRANSIENT = (1205, 1213, 1040, 1203, 1047)
# The server is stopping, or has ended the connection. Numbers from 2000 to 2999 are the client's own.
_ENDED = (1053, 1927, 4031, *range(2000, 3000))
_TIMES = (FIELD_TYPE.DATE, FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP, FIELD_TYPE.TIME)
# Times stay as the server prints them.
_CONVERSIONS = {kind: convert for kind, convert in conversions.items() if kind not in _TIMES}
# This stands for a command of the protocol that no statement can give.
_RESET = "reset the session"
_COUNTS_ROWS = re.compile(r"(INSERT|UPDATE|DELETE|REPLACE|WITH|LOAD)\b", re.IGNORECASE)
# Quoting relies on backslash escapes.
_SQL_MODE = "sql_mode = REPLACE(@@sql_mode, 'NO_BACKSLASH_ESCAPES', '')"


class MysqlSession(Session):
    syntax = MYSQL

    def __init__(self, url: str, dbname: str | None) -> None:
        super().__init__()
        self._options = _options_of(url)
        self._database = self._options["database"] = dbname or self._options["database"]
        try:
            self._connection = pymysql.connect(**self._options)
        except (pymysql.Error, OSError) as error:
            refused = _error(error, 0)
            if refused.answered:
                raise refused from None
            message = f"connection failed: {error.args[-1]}"
            raise SqlError(message, "08001", transient=True, answered=True) from None
        # Only the login has a time-out. The driver has no public way to change it.
        self._connection._read_timeout = None  # type: ignore[attr-defined]
        self._id = self._connection.thread_id()  # type: ignore[no-untyped-call]
        self._running: Future[Result] | None = None
        self._cancelled = False

    def run(self, statements: Sequence[str], keep: int = 65_536) -> Result:
        running = self._running = Future[Result]()
        self._cancelled, supervise = False, self._supervisor()

        def work() -> None:
            try:
                running.set_result(self._execute(statements, keep))
            except Exception as error:
                running.set_exception(error)

        threading.Thread(target=work, name="mysql", daemon=True).start()
        try:
            while not wait([running], POLL_SECONDS).done:
                supervise()
        except (SystemExit, KeyboardInterrupt):
            self._cancel()
            raise
        return running.result()

    def begin(self, scope: Scope, opening: Sequence[str], locks: Sequence[int], *, read_only: bool) -> bool:
        locked = self._enter(scope, locks)
        modes = [statement for statement in opening if statement[:3].upper() == "SET"]
        self.run([*modes, "START TRANSACTION" + " READ ONLY" * read_only])
        return locked

    def detach(self, scope: Scope, locks: Sequence[int]) -> bool:
        return self._enter(scope, locks)

    def _release(self) -> None:
        # A reset keeps the selected database, which a statement may have changed.
        if self._database is None:
            self.reusable = False
        else:
            self.run([_RESET, "SET NAMES utf8mb4, autocommit = 1", f"USE {self.syntax.name(self._database)}"])

    def commit(self, last: Sequence[str] = ()) -> None:
        self.run([*last, "COMMIT"])

    def end_holder(self, lock: int, *, only_idle: bool) -> None:
        holder = (
            f"SELECT id FROM information_schema.processlist WHERE id = IS_USED_LOCK({_lock_name(lock)}) "
            "AND id <> CONNECTION_ID()" + " AND command = 'Sleep'" * only_idle
        )
        if (id := self.run([holder]).first) is not None:
            # The session may have ended meanwhile.
            with suppress(SqlError):
                self.run([f"KILL CONNECTION {int(id)}"])

    def table(self, schema: str | None, name: str) -> str:
        if not (database := schema or self._database):
            message = "no database is selected; give `dbname`, or name one in the URL"
            raise SqlError(message, "3D000", transient=False, answered=True)
        return f"{self.syntax.name(database)}.{name}"

    def upsert(self, table: str, row: dict[str, str]) -> str:
        return f"REPLACE INTO {table} ({', '.join(row)}) VALUES ({', '.join(row.values())})"

    def close(self) -> None:
        def close(_: object) -> None:
            with suppress(pymysql.Error):
                self._connection.close()

        # Closing would block for as long as a statement's thread reads from the connection.
        if self._running:
            self._running.add_done_callback(close)
        else:
            close(None)

    def _create_if_missing(self, table: str, columns: str) -> None:
        try:
            self.run([f"SELECT 1 FROM {table} LIMIT 0"])
        except SqlError as error:
            if error.code != "42S02":
                raise
            self.run([f"CREATE TABLE IF NOT EXISTS {table} ({columns}) ENGINE=InnoDB CHARSET=utf8mb4"])

    def _cancel(self) -> None:
        self._cancelled = True
        options: dict[str, Any] = self._options | {"connect_timeout": 2, "read_timeout": 2, "database": None}
        with suppress(pymysql.Error, OSError), closing(pymysql.connect(**options)) as other:
            other.query(f"KILL QUERY {self._id}")

    def _enter(self, scope: Scope, locks: Sequence[int]) -> bool:
        waits = math.ceil(scope.lock_timeout)
        settings = [
            _SQL_MODE,
            f"lock_wait_timeout = {waits}",
            f"innodb_lock_wait_timeout = {waits}",
            f"wait_timeout = {math.ceil(scope.idle_timeout)}",
        ]
        if "MariaDB" in self._connection.get_server_info():
            settings.append(f"max_statement_time = {math.ceil(scope.statement_timeout)}")
        taken = " AND ".join(f"GET_LOCK({_lock_name(lock)}, 0)" for lock in locks) or "1"
        return bool(self.run([f"SET SESSION {', '.join(settings)}", f"SELECT {taken}"]).first)

    def _reset(self) -> None:
        """Sends COM_RESET_CONNECTION, for which the driver has no public method."""
        connection: Any = self._connection
        connection._execute_command(0x1F, b"")
        connection._read_ok_packet()

    def _execute(self, statements: Sequence[str], keep: int) -> Result:
        result = Result()
        for at, statement in enumerate(statements):
            if self._cancelled:
                raise SqlError("the statement was cancelled", "70100", transient=False, answered=True, at=at)
            try:
                if statement is _RESET:
                    self._reset()
                    continue
                with self._connection.cursor(SSCursor) as cursor:
                    result = _read(cursor, statement, keep if at == len(statements) - 1 else 0)
            except (pymysql.Error, OSError) as error:
                raise _error(error, at) from None
        return result


def _read(cursor: SSCursor, statement: str, keep: int) -> Result:
    touched = cursor.execute(statement)
    if not cursor.description:
        return Result(rowcount=touched if _COUNTS_ROWS.match(statement) else None)
    rows, count = list[list[Any]](), 0
    for row in cursor:
        count += 1
        if keep >= 0:
            rows.append(list(map(_plain, row)))
            keep -= sum(len(str(value)) + 1 for value in rows[-1])
    return Result([column[0] for column in cursor.description], rows if keep >= 0 else None, count)


def _plain(value: object) -> object:
    if isinstance(value, bytes):
        return "0x" + value.hex()
    return number_as_typed(f"{value:f}") if isinstance(value, Decimal) else value


def _error(error: Exception, at: int) -> SqlError:
    number, message = error.args if len(error.args) == 2 else (0, str(error))
    if not isinstance(error, pymysql.Error) or not number or number in _ENDED:
        return connection_lost(message or "it is closed")
    code = getattr(error, "sqlstate", None) or "HY000"
    return SqlError(f"{message} (error {number})", code, transient=number in _TRANSIENT, answered=True, at=at)


def _options_of(url: str) -> dict[str, Any]:
    parts = urlsplit(url)
    given = dict(parse_qsl(parts.query))
    for name in given.keys() - _OPTIONS:
        message = f"its URL has the unknown option {name}; {nearest(name, _OPTIONS)}"
        raise SqlError(message, "08001", transient=False, answered=True)
    verified = "ssl_ca" in given
    return {
        **given,
        "host": parts.hostname,
        "port": parts.port,
        "user": unquote(parts.username or "") or None,
        "password": unquote(parts.password or "").encode(),
        "database": unquote(parts.path.removeprefix("/")) or None,
        "ssl_verify_cert": verified or None,
        "ssl_verify_identity": verified or None,
        # In some other character sets, a byte of a character can pass for a backslash.
        "charset": "utf8mb4",
        "connect_timeout": CONNECT_SECONDS,
        "read_timeout": CONNECT_SECONDS,
        "autocommit": True,
        "program_name": "executor",
        # As in PostgreSQL, an UPDATE then counts the rows that it has matched.
        "client_flag": CLIENT.FOUND_ROWS,
        "conv": _CONVERSIONS,
    }


def _lock_name(lock: int) -> str:
    return f"'executor-{lock}'"
