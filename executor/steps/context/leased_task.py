"""A worker's hold on one Task: Redis's clock, the lease, and commits under it."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from executor.domain.errors import NewerFormat, Refused, Rejected, Unreachable
from executor.domain.events import Millis
from executor.domain.failure import CHANGED, SUPERSEDED
from executor.domain.outcomes import Terminated, Withdrawn
from executor.domain.superseding import Subject
from executor.domain.task import Task, Undo
from executor.domain.trace import Trace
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
from executor.telemetry.metrics import Measures, Timed

T = TypeVar("T")
_RECONNECT_SECONDS = 0.2


class WriteRejected(LeaseLost):
    """Redis will not take the turn's commit. As after a lost lease, no step may go on."""


@dataclass(frozen=True)
class Journal:
    """The records of one step's tries. The oldest come first."""

    own: Sequence[Mapping[str, Any]] = ()
    # Reads the records of all the Task's writes to a key, given as (connection, key).
    on_key: Callable[[tuple[str | None, str]], Sequence[Mapping[str, Any]]] = lambda _: ()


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
        return Journal(self._read_journal((stage, step)), self._read_journal)

    def _read_journal(self, topic: JournalTopic) -> list[dict[str, Any]]:
        entries = self._through_outage(lambda: self._tasks.journal_about(self.task.id, topic))
        return [entry.record for entry in entries]

    def journal_so_far(self) -> Journal:
        return self.journal_of(*self._position)

    def earlier_tries(self) -> Journal:
        return self.journal_so_far() if self._may_repeat else Journal()

    def journal(self, record: dict[str, Any], *, amend: bool = False) -> None:
        self._save(entry=JournalEntry(*self._position, record), amends_journal=amend)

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
        commit = self.new_commit(self.task, QueueState.LEASED)
        commit.journal, commit.call = JournalEntry(*self._position, record), message
        if not self.try_commit(commit):
            raise Outdated

    def settle(self, key: str) -> None:
        self.task.settle(key, self.now())

    def keep_alive(self, terms: dict[str, Any], interval: float) -> None:
        self._save(renewal=KeepAlive(":".join(map(str, self._position)), terms, interval))

    @property
    def _position(self) -> tuple[int, int]:
        task = self.task
        stage = -1 - len(task.undo.done) if task.undo else task.stage
        return stage, task.current.step

    def save(self) -> None:
        """Stores the Task and the step's `state` now, and keeps the lease."""
        self._save()

    def save_before_change(
        self, subjects: Collection[Subject] | None, secret_keys: Collection[Subject]
    ) -> None:
        """Saves, and records what the next step is about to change. `Commit` describes the arguments."""
        self._save(subjects=subjects, secret_keys=secret_keys)

    def _save(
        self,
        *,
        entry: JournalEntry | None = None,
        amends_journal: bool = False,
        renewal: KeepAlive | None = None,
        subjects: Collection[Subject] | None = None,
        secret_keys: Collection[Subject] = (),
    ) -> None:
        while True:
            commit = self.new_commit(self.task, QueueState.LEASED)
            commit.journal, commit.amends_journal, commit.renewal = entry, amends_journal, renewal
            commit.subjects, commit.secret_keys = subjects, secret_keys
            if self.try_commit(commit):
                return
            self.catch_up()

    def new_commit(self, task: Task, queue_state: QueueState) -> Commit:
        """Returns a commit with the fields that every commit has. The caller adds its own."""
        return Commit(
            self._claim.stage_message,
            task,
            queue_state,
            self.workspace,
            outputs_changed=self._outputs_changed,
            needs_lock=self._claim.locked,
            needs_confirming=self.needs_confirming and queue_state is QueueState.ENDED,
            measures=self.measures,
        )

    def try_commit(self, commit: Commit) -> bool:
        """Returns False, with nothing written, if the Task has changed in the ledger."""
        try:
            self.receipt = self._through_outage(lambda: self._tasks.commit(commit, self._lease.token))
        except Outdated:
            return False
        self._lease.extend(self.receipt.lease_end)
        self._outputs_changed, self._in_stage = False, commit.task.progress is not None
        commit.task.unsaved.clear()
        self.measures = Measures()
        return True

    def catch_up(self) -> None:
        """Within a stage, all that others can add is a request. The steps that are done still stand."""
        if not self._in_stage or self.task.starting:
            raise Outdated
        claim = self._through_outage(lambda: self._tasks.claim(self._claim.stage_message, self._lease.token))
        if isinstance(claim, Unclaimed):
            raise LeaseLost
        if _forced_meanwhile(self.task.undo, claim.task.undo):
            raise Outdated
        for event in self.task.unsaved:
            claim.task.record(event.type, event.at, **event.data)
        self.task = claim.task

    def _through_outage(self, call: Callable[[], T]) -> T:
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


def _forced_meanwhile(ours: Undo | None, stored: Undo | None) -> bool:
    """A guard has stopped the undo, just as a person forced it."""
    if not (ours and ours.failure and stored):
        return False
    return ours.failure.code in (CHANGED, SUPERSEDED) and stored.request.adds_to(ours.request)
