"""Runs statements outside a transaction, where a receipt cannot commit together with them.

The receipt says which block has begun, and then that it has ended. A block that was never seen to end is
judged by its index, or by `done_when`. If there is neither, its outcome is unknown.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from executor.databases.script import Block, Script
from executor.databases.session import Busy, Result, Session, SqlError
from executor.domain.cells import boolean_in
from executor.domain.failure import OUTCOME_UNKNOWN
from executor.domain.outcomes import Fault, StepError
from executor.domain.values import as_text
from executor.settings.databases import Dialect
from executor.steps.sql.indexes import drop_if_invalid, is_as_wanted
from executor.steps.sql.receipts import Receipt, State
from executor.steps.sql.tenant_database import Locked, TenantDatabase

_IN_PARTS_IN_MYSQL = "DROP (?:DATABASE|SCHEMA)|(?:DROP|GRANT|REVOKE|CREATE USER) .* ,|EXECUTE|LOCK TABLES?"
_SAFE_TO_REPEAT = "VACUUM|ANALYZE|ANALYSE|OPTIMIZE|SHOW|REFRESH MATERIALIZED VIEW"


@dataclass(frozen=True)
class Detached:
    database: TenantDatabase
    key: str
    script: Script
    # True if the script is the step's `undo`.
    undoes: bool
    # The query that tells whether the step, and not its undo, has taken effect.
    done_when: Script | None
    # True if the plan has set `lock_timeout`. It then applies to concurrent statements too.
    strict_locks: bool

    def run(self, keep: int = 0, first: Callable[[Locked], None] | None = None) -> Result | None:
        """Runs the blocks that have not taken effect yet. Returns the last one's result, if it ran now.

        `first` is called before anything else, once the session has the lock.
        """
        try:
            with self.database.locked(self.key, detached=True, patient=True) as locked:
                if first:
                    first(locked)
                return self._run(locked, keep)
        except _Failed as failed:
            # A session cannot be used after an error, so another records the failure.
            with suppress(Busy, StepError):
                self.database.take_over(
                    self.key, lambda locked: self.settle(locked, failed=True), detached=True
                )
            raise failed.error from None

    def settle(self, locked: Locked, *, failed: bool = False) -> Receipt:
        """Finds out what became of a block that has begun, and stores that. Returns the receipt.

        If the outcome cannot be known, the receipt still has the block as begun.
        """
        receipt, session = locked.receipt, locked.session
        for block in self.script.blocks[: receipt.done if receipt.state is self._underway else 0]:
            if block[0].sets_the_session:
                self.database.run(session, block)
        if receipt.state is not self._underway or not receipt.begun:
            return receipt
        block = self.script.blocks[receipt.done]
        if (took_effect := self._took_effect(session, block, failed)) is None:
            return receipt
        in_part = not took_effect and self._commits_in_parts(block)
        receipt = replace(receipt, begun=False) if in_part else self._after(receipt.done + took_effect)
        locked.commit(receipt)
        return receipt

    @property
    def _underway(self) -> State:
        return State.UNDOING if self.undoes else State.APPLYING

    def _after(self, done: int) -> Receipt:
        """Returns the receipt for when this many blocks have taken effect."""
        start, end = (State.APPLIED, State.NOT_APPLIED) if self.undoes else (State.NOT_APPLIED, State.APPLIED)
        if done == len(self.script.blocks):
            return Receipt(end)
        has_acted = not all(block[0].sets_the_session for block in self.script.blocks[:done])
        return Receipt(self._underway, done) if has_acted else Receipt(start)

    def _run(self, locked: Locked, keep: int) -> Result | None:
        database, blocks = self.database, self.script.blocks
        receipt, result = self.settle(locked), None
        if receipt.state is self._after(len(blocks)).state:
            return None
        if receipt.begun:
            doubt = f"line {blocks[receipt.done][0].line} may have taken effect outside a transaction"
            database.ask_first(locked, receipt, f"{doubt}, and no `done_when` tells")
        for at in range(receipt.done if receipt.state is self._underway else 0, len(blocks)):
            database.check()
            database.require_schema(locked.session)
            result = self._run_block(locked, at, keep if at == len(blocks) - 1 else 0)
            locked.commit(self._after(at + 1))
        return result

    def _run_block(self, locked: Locked, at: int, keep: int) -> Result:
        session, block, context = locked.session, self.script.blocks[at], self.database.context
        index = block[0].index
        with self._lock_waits(session, block):
            if index and index.table:
                drop_if_invalid(session, index)
            # If the index is as wanted already, it would later be no evidence that the statement has run.
            if block[0].sets_the_session or (index and is_as_wanted(session, index)):
                return self.database.run(session, block, keep)
            context.state["acted"] = True
            locked.commit(Receipt(self._underway, at, begun=True))
            try:
                return self.database.run(session, block, keep)
            except SqlError as error:
                if error.answered:
                    raise _Failed(error) from None
                raise

    @contextmanager
    def _lock_waits(self, session: Session, block: Block) -> Iterator[None]:
        """Lets a concurrent statement wait. It queues nobody, and a time-out would throw its work away."""
        if self.strict_locks or not block[0].is_concurrent or self.script.dialect is not Dialect.POSTGRES:
            yield
            return
        before = session.run(
            ["SELECT current_setting('lock_timeout'), set_config('lock_timeout', '0', false)"]
        ).first
        yield
        session.run([f"SET lock_timeout = {session.syntax.literal(before)}"])

    def _took_effect(self, session: Session, block: Block, failed: bool) -> bool | None:
        self.database.require_schema(session)
        if index := block[0].index:
            with self._lock_waits(session, block):
                drop_if_invalid(session, index)
            return is_as_wanted(session, index)
        if block[0].starts(_SAFE_TO_REPEAT) or (failed and not self._commits_in_parts(block)):
            return False
        if self.done_when is None:
            return None
        result = self.database.run(session, self.done_when.body, keep=65_536)
        if (answer := False if result.rowcount == 0 else boolean_in(as_text(result.first))) is None:
            message = (
                f"`done_when` gave {as_text(result.first)}; it must give true or false, 1 or 0, or no row"
            )
            raise Fault(message, code=OUTCOME_UNKNOWN)
        return answer != self.undoes

    def _commits_in_parts(self, block: Block) -> bool:
        ddl_in_transaction = len(block) > 1 and Script(self.script.dialect, (block,)).commits_by_itself
        in_mysql = self.script.dialect is Dialect.MYSQL and block[0].starts(_IN_PARTS_IN_MYSQL)
        return ddl_in_transaction or in_mysql or block[0].may_commit_in_parts


@dataclass
class _Failed(Exception):
    """The server has said that a block failed."""

    error: SqlError
