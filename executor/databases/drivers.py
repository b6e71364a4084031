"""Opens a session with the driver of its dialect. Each driver is an extra, so it is imported at first use."""

import threading
from collections.abc import Callable

from executor.databases.session import Session
from executor.domain.outcomes import Fault
from executor.settings.databases import DatabaseSettings, Dialect

# Two threads that import a package at once can find it half loaded.
_importing = threading.Lock()


def connect(database: DatabaseSettings, dbname: str | None = None) -> Session:
    """Raises SqlError, or a Fault if the driver is not installed."""
    return _driver(database.dialect)(database.url, dbname)


def _driver(dialect: Dialect) -> Callable[[str, str | None], Session]:
    try:
        with _importing:
            if dialect is Dialect.POSTGRES:
                from executor.databases.postgres import PostgresSession

                return PostgresSession
            from executor.databases.mysql import MysqlSession

            return MysqlSession
    except ImportError:
        message = f"the database's driver is not installed; run: pip install 'rollout-executor[{dialect}]'"
        raise Fault(message, code="NO_DRIVER") from None
