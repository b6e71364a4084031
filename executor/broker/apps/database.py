"""Reads the table of a Celery result backend in a database.

Celery's own backend would create and alter the user's tables, and keeps their names for the whole process.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from executor.broker.apps.errors import CALL_SECONDS, AppError

T = TypeVar("T")

_TIME_OUTS = {
    "psycopg": ("connect_timeout",),
    "psycopg2": ("connect_timeout",),
    "pymysql": ("connect_timeout", "read_timeout", "write_timeout"),
    "mysqldb": ("connect_timeout", "read_timeout", "write_timeout"),
    "pysqlite": ("timeout",),
}


class ResultTable:
    def __init__(self, url: str, conf: Any) -> None:
        try:
            import sqlalchemy
        except ImportError:
            raise AppError("a db+ backend needs SQLAlchemy; install it", transient=False) from None
        self._sql = sqlalchemy
        time_outs = dict.fromkeys(
            _TIME_OUTS.get(sqlalchemy.make_url(url).get_driver_name(), ()), CALL_SECONDS
        )
        given = (conf.database_engine_options or {}).get("connect_args", {})
        # Without a pool, threads and forked processes share no connection.
        self._engine = sqlalchemy.create_engine(
            url, poolclass=sqlalchemy.NullPool, connect_args=time_outs | given
        )
        self._table = sqlalchemy.table(
            (conf.database_table_names or {}).get("task", "celery_taskmeta"),
            *map(sqlalchemy.column, ("task_id", "status", "result", "date_done")),
            schema=(conf.database_table_schemas or {}).get("task"),
        )

    def exists(self) -> bool:
        inspect, table = self._sql.inspect, self._table
        return bool(self._query(lambda connection: inspect(connection).has_table(table.name, table.schema)))

    def row(self, celery_id: str) -> dict[str, Any] | None:
        query = self._table.select().where(self._table.c.task_id == celery_id)
        try:
            row = self._query(lambda connection: connection.execute(query).mappings().first())
        except self._sql.exc.DBAPIError as error:
            # The app's first worker makes the table. An error in connecting has no statement.
            if error.statement is None or self.exists():
                raise
            return None
        return row and {**row, "date_done": str(row["date_done"])}

    def _query(self, read: Callable[[Any], T]) -> T:
        """Runs `read` on a thread, because some drivers have no time-out for a server that has frozen."""
        answer: Future[T] = Future()

        def run() -> None:
            try:
                with self._engine.connect() as connection:
                    if self._engine.name == "postgresql":
                        connection.exec_driver_sql(f"SET LOCAL statement_timeout = '{CALL_SECONDS}s'")
                    answer.set_result(read(connection))
            except Exception as error:
                if not answer.done():
                    answer.set_exception(error)

        threading.Thread(target=run, name="result-table", daemon=True).start()
        return answer.result(2 * CALL_SECONDS)
