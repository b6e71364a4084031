"""A worker's hold on one Task: Redis's clock, the lease, and commits under it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from executor.domain.errors import NewerFormat, Refused, Rejected, Unreachable
from executor.domain.events import Millis
from executor.domain.failure import CHANGED, SUPERSEDED
from executor.domain.outcomes import Terminated, Withdrawn
from executor.domain.states import TaskStatus
from executor.domain.task import Task, Undo
from executor.domain.task.control import obey
from executor.domain.trace import Trace
from executor.engine.runner.result import StageOutcome, StageResult
from executor.ledger.admission import Message
from executor.ledger.claims import (
    Claim,
    Commit,
    JournalEntry,
    JournalTopic,
    KeepAlive,
    Lease,
    LeaseLost,
    Receipt,
    Unclaimed,
)
from executor.ledger.errors import Outdated
from executor.ledger.queue_state import QueueState
from executor.ledger.tasks import Tasks
from executor.steps.context import Journal
from executor.telemetry.metrics import Measures, Timed

T = TypeVar("T")
_RECONNECT_SECONDS = 0.2


class WriteRejected(LeaseLost):
    """Redis will not take the turn's commit. As after a lost lease, no step may go on."""


class LeasedTask:
    def __init__(self, tasks: Tasks, lease: Lease, claim: Claim, asked_at: float, undo_failure: bool) -> None:
        self.task, self.workspace = claim.task, claim.workspace
        self.receipt: Receipt | None = None
        self.trace: Trace | None = None
        # They go with the next commit.
        self.measures = Measures()
        self.waited = claim.waited or 0
        if claim.waited is not None:
            self.measures.time(Timed.QUEUE_WAIT, claim.waited)
        # What becomes of the Task as it ends: a failure undoes it, and its writes are to be confirmed.
        self.undo_failure, self.needs_confirming = undo_failure, False
        self._tasks, self._lease, self._claim = tasks, lease, claim
        self._step = ""
        # The Task as it was in a step that was still running when the lease passed.
        self.outlived: Task | None = None
        self._outputs_changed = False
        self._in_stage = claim.task.progress is not None
        # A first try is spared the reading of the journal.
        self._may_repeat = bool(self._in_stage or claim.task.retry or claim.task.undo)
        # Redis read its clock at some moment between the question and the answer.
        self._claimed_at, self._asked_at, self._answered_at = claim.now, asked_at, time.monotonic()
        lease.extend(claim.lease_end)

    @property
    def undoing(self) -> bool:
        return self.task.undo is not None

    @property
    def stage_run(self) -> int:
        return self.task.current.deadline

    def now(self) -> Millis:
        """It errs early, so that no event is dated after the next worker's."""
        return self._claimed_at + int((time.monotonic() - self._answered_at) * 1000)

    def _latest_now(self) -> Millis:
        """It errs late, so that a lease never seems longer than it is."""
        return self._claimed_at + round((time.monotonic() - self._asked_at) * 1000)

    def check(self) -> None:
        if self._lease.terminated:
            raise Terminated

    def lease_left(self) -> float:
        if (left := self._lease.end - self._latest_now()) <= 0:
            raise LeaseLost
        return left / 1000

    def time_left(self) -> float:
        self.lease_left()
        return (self.task.current.deadline - self._latest_now()) / 1000

    def keep_outputs(self, outputs: dict[str, Any]) -> None:
        self.workspace.outputs = outputs
        self._outputs_changed = True

    def journal_of(self, stage: int, step: int) -> Journal:
        return Journal(self._records_about((stage, step)), self._records_about)

    def _records_about(self, topic: JournalTopic) -> list[dict[str, Any]]:
        return [it.record for it in self._patiently(lambda: self._tasks.journal_about(self.task.id, topic))]

    def journal_so_far(self) -> Journal:
        return self.journal_of(*self._position)

    def earlier_tries(self) -> Journal:
        return self.journal_so_far() if self._may_repeat else Journal()

    def journal(self, record: dict[str, Any], *, amend: bool = False) -> None:
        self.save(journal=JournalEntry(*self._position, record), amends_journal=amend)

    @contextmanager
    def inside(self, step: str, *, fenced: bool) -> Iterator[None]:
        """While a step runs. Unless it is `fenced` against acting late, the tenant is held until it ends."""
        self._step = step
        self._lease.step = None if fenced else f"{step} in stage {self.task.current.stage}"
        try:
            yield
        finally:
            self._lease.step = None
            self.outlived = self.task.copy() if self._lease.end <= self._latest_now() else None

    @property
    def in_doubt(self) -> bool:
        return self.task.idempotency_key in self.task.unsettled

    def unspent(self, key: str) -> str:
        return self.task.unspent(key)

    def doubt(self) -> None:
        self.task.unsettle(self._step, self.now())

    def doubt_earlier_try(self) -> None:
        self.task.doubt_earlier_try(self._step, self.now())

    def succeed(self) -> None:
        """The step has succeeded, which settles its earlier tries: they had the same idempotency key."""
        if self.task.unsettled:
            self.settle(self.task.idempotency_key)

    def dispatch(self, message: Message, key: str, record: dict[str, Any]) -> None:
        if self.task.stopping:
            raise Withdrawn
        self.task.unsettle(self._step, self.now(), watched=key)
        # What has changed may be a cancel, so the turn begins again rather than catch up.
        entry = JournalEntry(*self._position, record)
        if not self._commit(self.task, QueueState.LEASED, journal=entry, call=message):
            raise Outdated

    def settle(self, key: str) -> None:
        self.task.settle(key, self.now())

    def keep_alive(self, terms: dict[str, Any], interval: float) -> None:
        self.save(renewal=KeepAlive(":".join(map(str, self._position)), terms, interval))

    @property
    def _position(self) -> tuple[int, int]:
        task = self.task
        return -1 - len(task.undo.done) if task.undo else task.stage, task.current.step

    def save(self, **parts: Any) -> None:
        """Commit, with these parts of a Commit, and keep the lease."""
        while not self._commit(self.task, QueueState.LEASED, **parts):
            self._catch_up()

    def release(self, result: StageResult, queue_state: QueueState, **parts: Any) -> StageResult:
        """Commit, and let go of the Task. What a person has asked meanwhile overrules `place` and `parts`."""
        was_stopping = self.task.stopping
        while True:
            task = self.task.copy()
            obey(task, self.now(), undo_failure=self.undo_failure)
            if task.version > self.task.version or task.held:
                final, goes_to, terms = _overruled(result, task), _queue_state_of(task), {}
            else:
                final, goes_to, terms = result, queue_state, parts
            if task.watched and task.stopping and not was_stopping:
                goes_to, terms = QueueState.RUNNABLE, {}  # Its work is to be recalled at once.
            stored = None if final.outcome in (StageOutcome.FAILED, StageOutcome.RETRYING) else str(final)
            if self._commit(task, goes_to, result=stored, **terms):
                return StageResult(final.outcome, final.detail, committed=stored is not None)
            self._catch_up()

    def _commit(self, task: Task, queue_state: QueueState, **parts: Any) -> bool:
        """False if the Task has changed in the ledger."""
        stage_message, locked, parts["measures"] = (
            self._claim.stage_message,
            self._claim.locked,
            self.measures,
        )
        commit = Commit(
            stage_message, task, queue_state, self.workspace, self._outputs_changed, locked, **parts
        )
        commit.needs_confirming = self.needs_confirming and queue_state is QueueState.ENDED
        try:
            self.receipt = self._patiently(lambda: self._tasks.commit(commit, self._lease.token))
        except Outdated:
            return False
        self._lease.extend(self.receipt.lease_end)
        self._outputs_changed, self._in_stage = False, task.progress is not None
        task.unsaved.clear()
        self.measures = Measures()
        return True

    def _catch_up(self) -> None:
        """Within a stage, all that others can add is a request. The steps that are done still stand."""
        if not self._in_stage or self.task.starting:
            raise Outdated
        claim = self._patiently(lambda: self._tasks.claim(self._claim.stage_message, self._lease.token))
        if isinstance(claim, Unclaimed):
            raise LeaseLost
        if _overruled_guard(self.task.undo, claim.task.undo):
            raise Outdated
        for event in self.task.unsaved:
            claim.task.record(event.type, event.at, **event.data)
        self.task = claim.task

    def _patiently(self, call: Callable[[], T]) -> T:
        while True:
            try:
                return call()
            except NewerFormat:
                raise
            except Rejected as error:
                raise WriteRejected(str(error)) from error
            except (Unreachable, Refused):
                # Redis is down or full. Work that is done is worth keeping for as long as the lease lasts.
                time.sleep(_RECONNECT_SECONDS)
                self.lease_left()


def _overruled_guard(ours: Undo | None, stored: Undo | None) -> bool:
    """A guard has stopped the undo, just as a person forced it."""
    if not (ours and ours.failure and stored):
        return False
    return ours.failure.code in (CHANGED, SUPERSEDED) and stored.request.adds_to(ours.request)


def _queue_state_of(task: Task) -> QueueState:
    if task.status.ended:
        return QueueState.ENDED
    return QueueState.HELD if task.held else QueueState.RUNNABLE


def _overruled(result: StageResult, task: Task) -> StageResult:
    if result.outcome in (StageOutcome.COMPLETED, StageOutcome.SKIPPED, StageOutcome.FAILED):
        return result
    if task.status is TaskStatus.CANCELLED:
        return StageResult(StageOutcome.CANCELLED, task.reason or "")
    return (
        StageResult(StageOutcome.PAUSED)
        if task.held
        else StageResult(StageOutcome.INTERRUPTED, "it rolls back")
    )
