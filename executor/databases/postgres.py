"""A session with PostgreSQL, directly or through a pooler such as PgBouncer.

It uses libpq's pipeline mode, for two reasons. Several statements share a round trip. And a pooler in
transaction mode takes back its server connection only after a Sync message. A detached session sends none
until it has reset its settings and locks. If it ends sooner, the pooler closes that server connection.
"""

import math
import re
import select
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import Transformer
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq.abc import PGresult

from executor.databases.session import (
    CONNECT_SECONDS,
    POLL_SECONDS,
    Result,
    Scope,
    Session,
    SqlError,
    connection_lost,
)
from executor.databases.syntax import POSTGRES
from executor.domain.values import number_as_typed

_DEFAULTS = {
    "connect_timeout": CONNECT_SECONDS,
    "keepalives_idle": 30,
    "fallback_application_name": "executor",
}
# Connection faults, conflicts between transactions, a lock time-out, too many connections, a server that
# is stopping or starting, and the end of an idle session.
_TRANSIENT = ("08", "40", "55P03", "53300", "57P0", "25P03")
# libpq gives no SQLSTATE for a refused login, so its message is read instead.
_REFUSALS = {"3D000": r'database ".*" does not exist|no such database', "28000": "authentication|pg_hba"}
_LONGEST_MILLIS = 2**31 - 1
# A plan's statements may leave settings, temporary tables or locks in the session, for no tenant to inherit.
_RESET = ("DISCARD ALL", "SET client_encoding = 'UTF8'")
_TYPES = psycopg.adapters.types
_NUMBERS = {_TYPES[name].oid for name in ("float4", "float8", "numeric")}
# JSON can hold these types, and arrays of them. A value of any other is given as psql prints it.
_NATIVE = {
    oid
    for name in ("bool", "int2", "int4", "int8", "text", "varchar", "name", "json", "jsonb")
    for oid in (_TYPES[name].oid, _TYPES[name].array_oid)
}
_literal = POSTGRES.literal


class PostgresSession(Session):
    syntax = POSTGRES

    def __init__(self, url: str, dbname: str | None) -> None:
        super().__init__()
        try:
            given: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url) | {"client_encoding": "UTF8"}
        except psycopg.Error as error:
            # The message may quote the URL, and with it the password.
            option = re.search(r'query parameter: "\w+"', str(error))
            message = "its URL cannot be read" + (f"; there is no {option[0]}" if option else "")
            raise SqlError(message, "08001", transient=False, answered=True) from None
        given.update({"dbname": dbname} if dbname else {})
        try:
            self._connection = psycopg.connect(**given, autocommit=True)
        except psycopg.Error as error:
            message = " ".join(str(error).split())
            code = next((code for code, sign in _REFUSALS.items() if re.search(sign, message)), "08001")
            raise SqlError(message, code, transient=code == "08001", answered=True) from None
        self._connection.add_notice_handler(
            lambda notice: self.on_notice(f"{notice.severity}: {notice.message_primary}\n")
        )
        self._pg, self._loaders = self._connection.pgconn, Transformer(self._connection)
        self._pg.enter_pipeline_mode()
        self._detached = False

    def run(self, statements: Sequence[str], keep: int = 65_536) -> Result:
        # With no Sync, nothing else would commit a plain statement.
        after = ["BEGIN", "COMMIT"] if self._detached else []
        try:
            for statement in [*statements, *after]:
                self._pg.send_query_params(statement.encode(), None)
            if self._detached:
                self._pg.send_flush_request()
            else:
                self._pg.pipeline_sync()
            supervise, last = self._supervisor(), len(statements) - 1
            results = [
                self._read(min(at, last), keep if at == last else 0, supervise)
                for at in range(len(statements) + len(after))
            ]
            if not self._detached:
                self._next(supervise)
            return results[last]
        except psycopg.Error as error:
            raise connection_lost(error) from None
        except (SystemExit, KeyboardInterrupt):
            self._cancel()
            raise

    def begin(self, scope: Scope, opening: Sequence[str], locks: Sequence[int], *, read_only: bool) -> bool:
        settings = {"idle_in_transaction_session_timeout": _millis(scope.idle_timeout)}
        if self._pg.server_version >= 140_000:
            # The server then ends a killed worker's statement by itself. Windows refuses any value but 0.
            settings["client_connection_check_interval"] = (
                "CASE WHEN version() ~* 'windows|visual|msvc|mingw' THEN '0' ELSE '500' END"
            )
        begins = (
            [] if any(re.match("BEGIN|START", each, re.IGNORECASE) for each in opening[:1]) else ["BEGIN"]
        )
        first = [*begins, *opening, *["SET TRANSACTION READ ONLY"] * read_only]
        return self._enter(first, scope, settings, [f"pg_try_advisory_xact_lock({lock})" for lock in locks])

    def detach(self, scope: Scope, locks: Sequence[int]) -> bool:
        self._detached = True
        return self._enter([], scope, {}, [f"pg_try_advisory_lock({lock})" for lock in locks])

    def commit(self, last: Sequence[str] = ()) -> None:
        # The script may have changed its role to one that cannot write Executor's table.
        own = ["SET LOCAL role TO DEFAULT", *last] if last else []
        if self._detached:
            self.run(["BEGIN", *own, "COMMIT"])
            return
        try:
            # The reset must come before the Sync, at which a pooler takes back its server connection.
            self.run([*own, "COMMIT", *_RESET])
        except SqlError as error:
            if not error.answered or error.at <= len(own):
                raise
            self.reusable = False

    def _release(self) -> None:
        if self._detached:
            self.run(_RESET)
            self._detached = False
            self.run(["SELECT 'a Sync follows'"])

    def end_holder(self, lock: int, *, only_idle: bool) -> None:
        self.run(
            [
                "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) "
                f"WHERE locktype = 'advisory' AND classid = {lock >> 32} AND objid = {lock % 2**32} "
                "AND objsubid = 1 AND datname = current_database() AND pid <> pg_backend_pid()"
                + " AND wait_event = 'ClientRead'"
                * only_idle
            ]
        )

    def table(self, schema: str | None, name: str) -> str:
        return f"{self.syntax.name(schema or 'public')}.{name}"

    def upsert(self, table: str, row: dict[str, str]) -> str:
        key, *others = row
        return (
            f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join(row.values())}) "
            f"ON CONFLICT ({key}) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in others)}"
        )

    def close(self) -> None:
        self._connection.close()

    def _create_if_missing(self, table: str, columns: str) -> None:
        # IF NOT EXISTS alone would need the right to create tables, and two sessions could clash in it.
        if self.run([f"SELECT to_regclass({_literal(table)})"]).first is None:
            lock = f"SELECT pg_advisory_xact_lock(hashtext({_literal(table)}))"
            quiet = "SET LOCAL client_min_messages = error"
            self.run(["BEGIN", quiet, lock, f"CREATE TABLE IF NOT EXISTS {table} ({columns})", "COMMIT"])

    def _cancel(self) -> None:
        with suppress(psycopg.Error):
            self._connection.cancel_safe(timeout=2)

    def _enter(self, first: list[str], scope: Scope, more: dict[str, str], locks: list[str]) -> bool:
        settings = {
            "application_name": _literal(scope.label),
            "standard_conforming_strings": "'on'",
            "lock_timeout": _millis(scope.lock_timeout),
            "statement_timeout": _millis(scope.statement_timeout),
            **more,
        }
        if path := [*filter(None, [scope.schema]), *scope.search_path]:
            settings["search_path"] = _literal(", ".join(map(self.syntax.name, path)))
        calls = (f"set_config('{name}', {value}, {not self._detached})" for name, value in settings.items())
        # The current schema is the first on the path that exists, and that the user may use.
        check = f"SELECT current_schema()::text, {' AND '.join(locks) or 'true'}"
        schema, locked = self.run([*first, f"SELECT {', '.join(calls)}", check]).first_row
        self.has_schema = scope.schema in (None, schema)
        return bool(locked)

    def _read(self, at: int, keep: int, supervise: Callable[[], None]) -> Result:
        """Reads one statement's result a row at a time, so that a large one takes no memory."""
        result = Result()
        self._pg.set_single_row_mode()
        while (part := self._next(supervise)) is not None:
            if part.status == pq.ExecStatus.SINGLE_TUPLE:
                supervise()
                if result.rows is not None:
                    values = [part.get_value(0, column) for column in range(part.nfields)]
                    keep -= sum(len(value or b"") + 1 for value in values)
                    if keep < 0:
                        result.rows = None
                    else:
                        result.rows.append(
                            [self._load(part.ftype(n), value) for n, value in enumerate(values)]
                        )
            elif part.status in (pq.ExecStatus.TUPLES_OK, pq.ExecStatus.COMMAND_OK):
                result.columns = [_text(part.fname(column)) for column in range(part.nfields)]
                result.rowcount = part.command_tuples
            else:
                raise _error(part, at)
        return result

    def _next(self, supervise: Callable[[], None]) -> PGresult | None:
        while (unsent := self._pg.flush()) or self._pg.is_busy():
            poll = select.poll()
            poll.register(self._pg.socket, select.POLLIN | select.POLLOUT * bool(unsent))
            if poll.poll(POLL_SECONDS * 1000):
                self._pg.consume_input()
            supervise()
        return self._pg.get_result()

    def _load(self, oid: int, value: bytes | None) -> Any:
        if value is None:
            return None
        if oid in _NATIVE:
            return self._loaders.get_loader(oid, pq.Format.TEXT).load(value)
        return number_as_typed(_text(value)) if oid in _NUMBERS else _text(value)


def _error(result: PGresult, at: int) -> SqlError:
    def part(field: pq.DiagnosticField) -> str:
        return _text(result.error_field(field))

    fields = pq.DiagnosticField
    if not (code := part(fields.SQLSTATE)):
        return connection_lost(_text(result.error_message))
    more = {"Detail": part(fields.MESSAGE_DETAIL), "Hint": part(fields.MESSAGE_HINT)}
    lines = [part(fields.MESSAGE_PRIMARY), *(f"{name}: {text}" for name, text in more.items() if text)]
    answered = part(fields.SEVERITY_NONLOCALIZED) == "ERROR" and not code.startswith("08")
    return SqlError("\n".join(lines), code, transient=code.startswith(_TRANSIENT), answered=answered, at=at)


def _text(value: bytes | None) -> str:
    return bytes(value or b"").decode(errors="replace")


def _millis(seconds: float) -> str:
    """Returns a time-out as SQL. It is never 0, which would turn the time-out off."""
    return f"'{min(max(math.ceil(seconds * 1000), 1), _LONGEST_MILLIS)}'"
