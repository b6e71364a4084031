"""What Executor needs of a connection to a database. postgres.py and mysql.py implement it."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from executor.databases.syntax import Syntax
from executor.domain.outcomes import Fault

RECEIPTS_TABLE = "executor_receipts"
CONNECT_SECONDS = 10
POLL_SECONDS = 0.1
# A cancel is sent this often, because one that arrives between two statements is ignored.
_CANCEL_SECONDS = 1
# A server that has not answered a cancel within this time counts as out of reach.
_GIVE_UP_SECONDS = 5


class SqlError(Fault):
    """An error of the server or the connection. Its code is the SQLSTATE."""

    def __init__(self, message: str, code: str, *, transient: bool, answered: bool, at: int = 0) -> None:
        super().__init__(message, code=code, transient=transient)
        # The server has said that the statement failed. Otherwise it may still run, or have succeeded.
        self.answered = answered
        # The statement's position among those that were run together.
        self.at = at


def connection_lost(why: object) -> SqlError:
    message = f"the connection to the database was lost: {' '.join(str(why).split())}"
    return SqlError(message, "08006", transient=True, answered=False)


def no_such_schema(schema: str | None) -> str:
    return f"the schema {schema!r} does not exist, or the database's user may not use it"


class Busy(Exception):
    """The database cannot be used yet. The message says what to wait for."""


@dataclass
class Result:
    """What one statement returned."""

    columns: list[str] = field(default_factory=list)
    # None if they were larger than the caller wanted to keep.
    rows: list[list[Any]] | None = field(default_factory=list)
    # How many rows it touched or returned. None for a statement that has no such count.
    rowcount: int | None = None

    @property
    def first_row(self) -> list[Any]:
        return self.rows[0] if self.rows else []

    @property
    def first(self) -> Any:
        """The first value of the first row, or None."""
        return next(iter(self.first_row), None)

    def maps(self) -> list[dict[str, Any]]:
        """Returns each row by its columns' names. Raises ValueError if that would lose data."""
        if self.rows is None:
            raise ValueError(f"the {self.rowcount:,} rows are too large to keep; select fewer")
        if twice := [name for name in self.columns if self.columns.count(name) > 1]:
            raise ValueError(f"two columns are named {twice[0]}; rename one with AS")
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


@dataclass(frozen=True)
class Scope:
    """The settings under which a step's statements run."""

    schema: str | None
    search_path: Sequence[str]
    lock_timeout: float
    # The server ends a statement after this long, even if its worker is frozen.
    statement_timeout: float
    # Names the session for whoever looks at the server.
    label: str

    @property
    def idle_timeout(self) -> float:
        """How long a frozen worker may keep its locks. Less would end the work of one that is only slow."""
        return max(self.lock_timeout, 2)


class Session(ABC):
    """A connection. After an error it must be closed, which rolls back its transaction."""

    syntax: ClassVar[Syntax]

    def __init__(self) -> None:
        # While this returns True, a statement that is running is cancelled.
        self.must_stop: Callable[[], bool] = lambda: False
        self.on_notice: Callable[[str], None] = lambda text: None
        # False once the session must not serve another step.
        self.reusable = True
        # False if the scope's schema does not exist.
        self.has_schema = True
        self._checked_tables: set[str] = set()

    @abstractmethod
    def run(self, statements: Sequence[str], keep: int = 65_536) -> Result:
        """Runs the statements, and returns the last one's result with up to `keep` bytes of rows."""

    @abstractmethod
    def begin(self, scope: Scope, opening: Sequence[str], locks: Sequence[int], *, read_only: bool) -> bool:
        """Begins a transaction, with the `opening` statements if there are any.

        Returns False if another session has one of the locks. They are held until the transaction ends.
        """

    @abstractmethod
    def detach(self, scope: Scope, locks: Sequence[int]) -> bool:
        """Like `begin`, for statements outside a transaction. The locks are held until `release`."""

    @abstractmethod
    def commit(self, last: Sequence[str] = ()) -> None:
        """Runs Executor's own `last` statements, and commits. A detached session stays detached."""

    @abstractmethod
    def end_holder(self, lock: int, *, only_idle: bool) -> None:
        """Tells the server to end any other session that has the lock."""

    @abstractmethod
    def table(self, schema: str | None, name: str) -> str:
        """Returns the full, quoted name of a table of Executor's own."""

    @abstractmethod
    def upsert(self, table: str, row: dict[str, str]) -> str:
        """Returns the statement that stores a row, given as SQL by column. The first column is the key."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _create_if_missing(self, table: str, columns: str) -> None: ...

    @abstractmethod
    def _release(self) -> None: ...

    @abstractmethod
    def _cancel(self) -> None:
        """Asks the server to cancel the running statement. It raises nothing."""

    def release(self) -> None:
        """Gives up all that outlasts a transaction, such as settings and locks, for the next step."""
        try:
            if self.reusable:
                self._release()
        except SqlError:  # The step's work stands, and closing the session gives them up too.
            self.reusable = False

    def stop_after(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self.must_stop = lambda: time.monotonic() > deadline

    def ensure_table(self, table: str, columns: str) -> None:
        if table not in self._checked_tables:
            self._create_if_missing(table, columns)
            self._checked_tables.add(table)

    def _supervisor(self) -> Callable[[], None]:
        """Returns a function to call while one `run` waits. It cancels the statement when that must stop."""
        next_cancel, give_up = time.monotonic() + POLL_SECONDS, math.inf

        def supervise() -> None:
            nonlocal next_cancel, give_up
            now = time.monotonic()
            if now > give_up:
                raise connection_lost("the server has not answered a cancel")
            if now >= next_cancel and self.must_stop():
                self._cancel()
                # The cancel may arrive late, and hit a later statement.
                self.reusable = False
                next_cancel, give_up = (
                    now + _CANCEL_SECONDS,
                    min(give_up, time.monotonic() + _GIVE_UP_SECONDS),
                )

        return supervise
