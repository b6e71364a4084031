"""Applies a step's statements once, and undoes them once.

Whether they have been applied is never remembered. It is read from the receipt, under the tenant's lock.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from executor.databases.script import Script
from executor.databases.session import Result
from executor.domain import limits
from executor.domain.failure import OUTCOME_UNKNOWN
from executor.domain.outcomes import Fault, Suspended, Wait
from executor.steps.context import Journal, RunContext
from executor.steps.sql.detached import Detached
from executor.steps.sql.receipts import Receipt, State
from executor.steps.sql.tenant_database import Locked, TenantDatabase
from executor.templates.find import reads_outputs

Output = dict[str, Any]

# A backfill gives up its worker this often, which is when it shows its progress and learns of a pause.
_SLICE_SECONDS = 1
_NO_OUTPUT: Output = {"rows": [], "rowcount": None}


@dataclass(frozen=True)
class Change:
    database: TenantDatabase
    script: Script
    undo_script: Script | None
    done_when: Script | None
    transaction: bool
    repeat: bool
    pause: float
    strict_locks: bool
    # Turns a result into the step's output, and raises if it is not as expected. None if nothing reads it.
    output_of: Callable[[Result], Output] | None

    def apply(self) -> Output | Wait:
        if self.repeat:
            return self._backfill()
        if not self._in_transaction(self.script):
            result = self._detached(self.script).run(self._keep, first=self._start)
            self._context.state["acted"] = True
            return self._journal(result) if result else self._journalled()
        with self.database.locked(self._key, opening=self.script.opening) as locked:
            self._start(locked)
            if locked.receipt.state is State.APPLIED:
                self._commit(locked, locked.receipt)
                return self._journalled()
            # The output is journalled first, because it could not be read again after a lost reply.
            output = self._journal(self.database.run(locked.session, self.script.body, self._keep))
            self._commit(locked, Receipt(State.APPLIED))
        return output

    def undo(self, journal: Journal) -> str | None:
        """Undoes what the receipt says was applied. If something remains, returns a remark on it, or ''."""
        if reads_outputs(self._context.spec) and not (self._context.has_succeeded or self._is_in(journal)):
            # This run did not begin the change, so its `undo` may have been rendered with other outputs.
            return None
        receipt, script = self._fence(), self.undo_script
        if receipt.state is State.NOT_APPLIED:
            return None
        unsure = receipt.state is State.LEFT or (receipt.state is State.APPLYING and not self.repeat)
        if script is None and self._context.rollback_follows:
            # The stage's `rollback` steps take it back, so a retry must apply it again.
            self._store(Receipt())
        elif script is None or unsure:
            if self._context.earlier_undone and receipt.state is not State.LEFT:
                self._store(self._in_doubt())
            return self._remark_on(receipt)
        elif self._in_transaction(script):
            with self.database.locked(self._key, opening=script.opening) as locked:
                self.database.run(locked.session, script.body)
                self._commit(locked, Receipt())
        else:
            self._detached(script, undoes=True).run()
        return None

    @property
    def _context(self) -> RunContext:
        return self.database.context

    @cached_property
    def _key(self) -> str:
        return self._context.once_key()

    @property
    def _keep(self) -> int:
        return limits.OUTPUT_BYTES if self.output_of else 0

    def _in_transaction(self, script: Script) -> bool:
        return self.transaction and not script.commits_by_itself

    def _detached(self, script: Script, *, undoes: bool = False) -> Detached:
        return Detached(self.database, self._key, script, undoes, self.done_when, self.strict_locks)

    def _commit(self, locked: Locked, receipt: Receipt) -> None:
        self.database.check()
        # From here on, only the receipt can tell an undo whether there is anything to do.
        self._context.state["acted"] = True
        locked.commit(receipt)

    def _fence(self) -> Receipt:
        """Makes sure that no earlier worker can apply the step any more, and returns its receipt."""
        patient = self.undo_script is not None and not self._in_transaction(self.undo_script)
        with self.database.locked(self._key, patient=patient) as locked:
            receipt = locked.receipt if self._check_not_lost(locked) else Receipt(State.LEFT)
            locked.commit(receipt)
        if receipt.state is State.APPLYING and receipt.begun:
            with self.database.locked(self._key, detached=True) as locked:
                return self._detached(self.script).settle(locked)
        return receipt

    def _start(self, locked: Locked) -> None:
        """Checks that the step may go on from its receipt, and journals the run that begins the change."""
        context, state = self._context, locked.receipt.state
        self._check_not_lost(locked)
        if state is State.UNDOING:
            raise Fault(
                "the step's `undo` has run only in part; roll the tenant back first", code=OUTCOME_UNKNOWN
            )
        if state is State.LEFT:
            doubt = "the rollback did not undo this step, but may have removed its effect with an earlier one"
            self.database.ask_first(locked, locked.receipt, doubt)
        is_new = state in (State.NOT_APPLIED, State.LEFT)
        if reads_outputs(context.spec) and (is_new or not self._is_in(context.guard.journal_so_far())):
            context.guard.journal({"began": self._key})

    def _check_not_lost(self, locked: Locked) -> bool:
        """Raises if a step that has succeeded has no receipt. Returns False if a person has forced it on."""
        if locked.has_receipt or not self._context.has_succeeded:
            return True
        if self._context.guard.force:
            return False
        message = (
            "the step has succeeded, but the database has no receipt of it; was the database restored, or "
            "its `url` or `receipts_schema` changed? --force goes on without the receipt"
        )
        raise Fault(message, code="NO_RECEIPT")

    def _is_in(self, journal: Journal) -> bool:
        return any(record.get("began") == self._key for record in journal.own)

    def _store(self, receipt: Receipt) -> None:
        with self.database.locked(self._key) as locked:
            self._commit(locked, receipt)

    def _in_doubt(self) -> Receipt:
        """Returns the receipt that makes a retry find out whether the step's effect is still there."""
        *before, last = (block[0] for block in self.script.blocks)
        if last.index and all(statement.sets_the_session for statement in before):
            return Receipt(State.APPLYING, len(before), begun=True)
        # A backfill finds the rows that are still to do by itself.
        return Receipt() if self.repeat else Receipt(State.LEFT)

    def _remark_on(self, receipt: Receipt) -> str:
        if receipt.state is not State.APPLYING or self.repeat:
            return ""
        line = self.script.blocks[receipt.done][0].line
        if receipt.begun:
            return f"interrupted at line {line}, so its outcome is unknown"
        return f"applied in part, up to line {line}"

    def _backfill(self) -> Output | Wait:
        guard, until = self._context.guard, time.monotonic() + _SLICE_SECONDS
        if guard.pausing and not guard.in_doubt:
            raise Suspended
        while True:
            receipt = self._batch()
            # The batch had the tenant's lock, so no earlier try can still take effect.
            guard.succeed()
            if receipt.state is State.APPLIED:
                self._context.log(f"{receipt.done:,} rows in all.\n")
                return {"rows": [], "rowcount": receipt.done}
            if self.pause or time.monotonic() > until:
                self._context.log(f"{receipt.done:,} rows so far.\n")
                return Wait(self.pause, f"the next batch, after {receipt.done:,} rows,")

    def _batch(self) -> Receipt:
        with self.database.locked(self._key, opening=self.script.opening) as locked:
            self._start(locked)
            if (receipt := locked.receipt).state is not State.APPLIED:
                if (touched := self.database.run(locked.session, self.script.body).rowcount) is None:
                    message = "with `repeat`, the last statement must count its rows, as an UPDATE does"
                    raise Fault(message, code="INVALID_STEP")
                receipt = Receipt(State.APPLYING if touched else State.APPLIED, receipt.done + touched)
            self._commit(locked, receipt)
        return receipt

    def _journal(self, result: Result) -> Output:
        if result.rowcount is not None:
            self._context.log(f"{result.rowcount:,} {'row' if result.rowcount == 1 else 'rows'}\n")
        if self.output_of is None:
            return _NO_OUTPUT
        output = self.output_of(result)
        self._context.guard.journal({"receipt": self._key, "output": self._context.redactor.seal(output)})
        return output

    def _journalled(self) -> Output:
        """Returns the output of the try that was applied. No later try has journalled one."""
        self._context.log("The receipt says that this step is applied, so it is not run again.\n")
        records = self._context.guard.journal_so_far().own if self.output_of else ()
        outputs = [record["output"] for record in records if record.get("receipt") == self._key]
        return dict(self._context.redactor.unseal(outputs[-1])) if outputs else _NO_OUTPUT
