"""One step's access to its tenant's database: its settings, the tenant's lock, and the receipt."""

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from executor.databases.pool import Pool
from executor.databases.script import Script
from executor.databases.session import Busy, Result, Scope, Session, SqlError, no_such_schema
from executor.databases.statement import Statement
from executor.domain.failure import OUTCOME_UNKNOWN
from executor.domain.outcomes import Fault, StepError, Terminated
from executor.ledger.claims import LeaseLost
from executor.settings.databases import DatabaseSettings
from executor.steps.context import RunContext
from executor.steps.sql.receipts import Receipt, Receipts, has_applied

# The time for tidying up after a statement, which must be possible even once the stage has to stop.
_TIDYING_SECONDS = 5


@dataclass(frozen=True)
class Locked:
    """A session that has the tenant's lock, so no other session of Executor can be at work on the tenant."""

    session: Session
    receipt: Receipt
    # False if the table has no row for the step.
    has_receipt: bool
    # Stores the receipt, and commits.
    commit: Callable[[Receipt], None]


@dataclass(frozen=True)
class TenantDatabase:
    pool: Pool
    namespace: str
    settings: DatabaseSettings
    context: RunContext
    dbname: str | None
    schema: str | None = None
    search_path: Sequence[str] = ()
    lock_timeout: float = 2
    # While tidying up, the time at which statements are cancelled. Otherwise the stage decides that.
    deadline: float | None = None

    def tidying(self) -> Self:
        return replace(self, deadline=time.monotonic() + _TIDYING_SECONDS)

    def check(self) -> None:
        """Raises if the step must not go on."""
        self.context.guard.check()
        if self.context.guard.time_left() <= 0:
            raise StepError("the statement was cancelled on the server", transient=True, code="STAGE_TIMEOUT")

    @contextmanager
    def reading(self, script: Script) -> Iterator[Session]:
        with self._session() as session:
            session.begin(self._scope(), _texts(script.opening), (), read_only=True)
            yield session
            session.commit()

    def has_applied(self, key: str) -> bool:
        """Tells whether a receipt says that the step is applied. It takes no lock, and creates no table."""
        with self._session() as session:
            session.begin(self._scope(), (), (), read_only=True)
            self.require_schema(session)
            applied = has_applied(session, self.settings.receipts_schema, key)
            session.commit()
        return applied

    @contextmanager
    def locked(
        self, key: str, *, detached: bool = False, patient: bool = False, opening: Sequence[Statement] = ()
    ) -> Iterator[Locked]:
        """Yields a session in a transaction, which the block must commit, or else a `detached` one.

        Raises Busy while another session has the tenant. If that is an earlier one of this Task, it is ended,
        except that a `patient` caller lets its statement finish.
        """
        with self._session() as session:
            receipts, scope = Receipts(session, self.settings.receipts_schema, self.context), self._scope()
            own = self._lock("task", self.context.guard.task.id)
            locks = (own, self._lock("tenant", self.context.tenant["id"]))
            if detached:
                free = session.detach(scope, locks)
            else:
                free = session.begin(scope, _texts(opening), locks, read_only=False)
            # A worker that has been replaced must not end its successor's session.
            self.context.guard.lease_left()
            if not free:
                session.end_holder(own, only_idle=patient)
                raise Busy("an earlier session in the tenant's database to end")
            receipt = receipts.read(key)
            try:
                yield Locked(
                    session, receipt or Receipt(), receipt is not None, partial(receipts.commit, key)
                )
            except (SqlError, SystemExit) as error:
                if not (isinstance(error, SqlError) and error.answered):
                    # The statement may still be running, or its commit may have succeeded.
                    self.context.guard.watch()
                raise

    def take_over(self, key: str, work: Callable[[Locked], object], *, detached: bool = False) -> None:
        """Ends the Task's earlier sessions, and calls `work`. Raises Busy if they do not end at once."""
        tidying = self.tidying()
        for _ in range(10):
            with suppress(Busy), tidying.locked(key, detached=detached) as locked:
                work(locked)
                return
            time.sleep(0.1)
        raise Busy

    def ask_first(self, locked: Locked, receipt: Receipt, doubt: str) -> None:
        """Fails the step, unless a person has seen that failure and asked for a retry."""
        if receipt.reported_in in (0, run := self.context.guard.stage_run):
            locked.commit(replace(receipt, reported_in=run))
            raise Fault(
                f"{doubt}; look at the database before you retry, which runs it again", code=OUTCOME_UNKNOWN
            )

    def require_schema(self, session: Session) -> None:
        if not session.has_schema:
            raise Fault(no_such_schema(self.schema), code="3F000")

    def run(self, session: Session, statements: Sequence[Statement], keep: int = 0) -> Result:
        """Runs statements of the plan's own."""
        self.require_schema(session)
        try:
            return session.run(_texts(statements), keep)
        except SqlError as error:
            if error.answered and (line := statements[error.at].line) > 1:
                error.args = (f"line {line}: {error}",)
            raise

    @contextmanager
    def _session(self) -> Iterator[Session]:
        with self.pool.session(self.settings, self.dbname) as session:
            session.must_stop, session.on_notice = self._must_stop, self.context.log
            yield session

    def _must_stop(self) -> bool:
        if self.deadline is not None:
            return time.monotonic() > self.deadline
        try:
            self.check()
        except (StepError, Terminated, LeaseLost):
            return True
        return False

    def _scope(self) -> Scope:
        guard = self.context.guard
        seconds = max(guard.time_left(), 0) + _TIDYING_SECONDS
        return Scope(self.schema, self.search_path, self.lock_timeout, seconds, f"executor {guard.task.id}")

    def _lock(self, kind: str, name: str) -> int:
        return int.from_bytes(hashlib.sha256(f"{self.namespace}:{kind}:{name}".encode()).digest()[:8]) >> 1


def _texts(statements: Sequence[Statement]) -> list[str]:
    return [statement.text for statement in statements]
