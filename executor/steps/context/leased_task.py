"""A Task that a worker has claimed: its lease, the ledger's clock, and its commits."""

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
    Gate,
    JournalEntry,
    JournalTopic,
    KeepAlive,
    Lease,
    LeaseLost,
    Receipt,
    Unclaimed,
)
from executor.ledger.errors import Outdated
from executor.ledger.logs import Piece
from executor.ledger.queue_state import QueueState
from executor.ledger.tasks import Tasks
from executor.telemetry.metrics import Measures, Timed

T = TypeVar("T")
_RECONNECT_SECONDS = 0.2


class WriteRejected(LeaseLost):
    """Redis has rejected a commit or a read. As after a lost lease, no step may go on."""


@dataclass(frozen=True)
class Journal:
    """The records of one step's tries, the oldest first."""

    own: Sequence[Mapping[str, Any]] = ()
    # Reads the records of all the Task's writes to a key, given as (connection, key).
    on_key: Callable[[tuple[str | None, str]], Sequence[Mapping[str, Any]]] = lambda _: ()


class LeasedTask:
    """A Task under this worker's lease. Steps know it as `context.guard`.

    Each method that commits raises LeaseLost once the lease has expired. It raises Outdated if a person has
    changed the Task in a way that needs a new claim.
    """

    def __init__(self, tasks: Tasks, lease: Lease, claim: Claim, asked_at: float, undo_failure: bool) -> None:
        """`asked_at` is the monotonic time at which the claim was sent."""
        self.task, self.workspace = claim.task, claim.workspace
        self.receipt: Receipt | None = None
        # Steps pass this on with whatever they send.
        self.trace: Trace | None = None
        # The next commit stores these.
        self.measures = Measures()
        self.waited = claim.waited or 0
        if claim.waited is not None:
            self.measures.time(Timed.QUEUE_WAIT, claim.waited)
        # `undo_failure`: if the Task fails, it is rolled back. `needs_confirming`: see `Commit`.
        self.undo_failure, self.needs_confirming = undo_failure, False
        self._tasks, self._lease, self._claim = tasks, lease, claim
        # Describes the latest step that has run.
        self.step = ""
        # A copy of the Task, if its lease expired while a step was running.
        self.outlived: Task | None = None
        self._outputs_changed = False
        self._subjects: Collection[Subject] | None = None
        self._secret_keys: Collection[Subject] = ()
        self._in_stage = claim.task.progress is not None
        # A first try need not read the journal.
        self._may_repeat = bool(self._in_stage or claim.task.retry or claim.task.undo)
        # Redis read its clock at some moment between `_asked_at` and `_answered_at`.
        self._claimed_at, self._asked_at, self._answered_at = claim.now, asked_at, time.monotonic()
        lease.extend(claim.lease_end)

    @property
    def undoing(self) -> bool:
        """True if the step is part of an undo, so that nothing it does will be undone."""
        return self.task.undo is not None

    @property
    def force(self) -> bool:
        """True if a person gave `--force` to the rollback, or outside an undo to the latest retry."""
        request = self.task.undo.request if self.task.undo else self.task.retry
        return request is not None and request.force

    @property
    def lost_workers(self) -> int:
        """How many workers in a row were lost in this stage."""
        return self._claim.losses

    @property
    def stage_run(self) -> int:
        """A number that tells this run of the stage from those before and after a `retry`."""
        return self.task.current.deadline

    @property
    def fencing_token(self) -> int:
        """A number that is higher for each later claim of the Task, so a target can refuse a late worker."""
        return self._claimed_at

    @property
    def pausing(self) -> bool:
        """True if the Task or its plan was being paused or stopped when this worker last heard of it."""
        return not self.undoing and (self.task.request is not None or self._claim.gate is Gate.PAUSED)

    def now(self) -> Millis:
        """Returns the ledger's time. It errs early, so that no event is dated after the next worker's."""
        return self._claimed_at + int((time.monotonic() - self._answered_at) * 1000)

    def _latest_now(self) -> Millis:
        """Returns the ledger's time. It errs late, so that a lease never seems longer than it is."""
        return self._claimed_at + round((time.monotonic() - self._asked_at) * 1000)

    def check(self) -> None:
        """Raises Terminated if the stage is to end at once. A step calls this while it waits."""
        if self._lease.terminated:
            raise Terminated

    def lease_left(self) -> float:
        """Returns the seconds until another worker may take over, or raises LeaseLost."""
        if (left := self._lease.end - self._latest_now()) <= 0:
            raise LeaseLost
        return left / 1000

    def time_left(self) -> float:
        """Returns the seconds until the stage's time-out, or raises LeaseLost."""
        self.lease_left()
        return (self.task.current.deadline - self._latest_now()) / 1000

    def keep_outputs(self, outputs: dict[str, Any]) -> None:
        """Replaces the Task's outputs. The next commit stores them."""
        self.workspace.outputs = outputs
        self._outputs_changed = True

    def append_log(self, pieces: Sequence[Piece], nonce: str) -> None:
        """Adds to the Task's log. This needs no commit, and any thread may call it."""
        self._tasks.logs.append(self.task.id, pieces, nonce)

    def journal_of(self, stage: int, step: int) -> Journal:
        return Journal(self._read_journal(self.task.id, (stage, step)), self._writes_to)

    def _writes_to(self, key: JournalTopic) -> list[dict[str, Any]]:
        """In a hook's undo, what the plan's `finally` has written since counts as the hook's own."""
        ids = [self.task.id]
        if self.task.hook and self.task.undo:
            ids += self.through_outage(lambda: self._tasks.finally_runs(self.task.plan_id))
        return [record for id in ids for record in self._read_journal(id, key)]

    def _read_journal(self, task_id: str, topic: JournalTopic) -> list[dict[str, Any]]:
        entries = self.through_outage(lambda: self._tasks.journal_about(task_id, topic))
        return [entry.record for entry in entries]

    def journal_so_far(self) -> Journal:
        """Returns what the current step has journalled."""
        return self.journal_of(*self._position)

    def earlier_tries(self) -> Journal:
        """Returns `journal_so_far`, but skips the read if the step cannot have run before."""
        return self.journal_so_far() if self._may_repeat else Journal()

    def journal(self, record: dict[str, Any], *, amend: bool = False) -> None:
        """Saves, with a record that an undo will need. With `amend`, it replaces the step's last record."""
        self._save(entry=JournalEntry(*self._position, record), amends_journal=amend)

    @contextmanager
    def inside(self, step: str, *, fenced: bool) -> Iterator[None]:
        """Marks the time in which a step runs.

        The Task keeps its lease and its tenant until the step ends, even past the time-out. A `fenced` step
        needs no such care, because its target refuses a write that comes after the lease.
        """
        self.step, self._lease.starting = step, self.task.starting
        self._lease.step = None if fenced else f"{step} in stage {self.task.current.stage}"
        try:
            yield
        finally:
            self._lease.step, self._lease.starting = None, False
            self.outlived = self.task.copy() if self._lease.end <= self._latest_now() else None

    @property
    def in_doubt(self) -> bool:
        """True if an earlier try of this step may still take effect."""
        return self.task.idempotency_key in self.task.unsettled

    def unspent(self, key: str) -> str:
        """Returns the idempotency key to send. `key` is replaced if a target stored a failure under it."""
        return self.task.unspent(key)

    def doubt(self) -> None:
        """Records that what the step has sent may still take effect. A later try that succeeds settles it."""
        self.task.unsettle(self.step, self.now())

    def watch(self) -> None:
        """Like `doubt`, but the step's `recall` settles it before the Task leaves the stage."""
        self.task.unsettle(self.step, self.now(), watched=self.task.idempotency_key)

    def doubt_earlier_try(self) -> None:
        """Records that an earlier try may still take effect for a while, although this one has succeeded."""
        self.task.doubt_earlier_try(self.step, self.now())

    def succeed(self) -> None:
        """Settles the earlier tries of a step that has succeeded. They had the same idempotency key."""
        if self.task.unsettled:
            self.settle(self.task.idempotency_key)

    def dispatch(self, message: Message, key: str, record: dict[str, Any]) -> None:
        """Journals `record` and sends `message`, in one commit.

        The message's work is then watched under `key`, until it is settled or recalled. Raises Withdrawn,
        with nothing sent, if the Task is being stopped.
        """
        if self.task.stopping:
            raise Withdrawn
        self.task.unsettle(self.step, self.now(), watched=key)
        # If the commit is outdated, the cause may be a cancel. Catching up would send the message anyway, so
        # the runner starts again from the claim.
        commit = self.new_commit(self.task, QueueState.LEASED)
        commit.journal, commit.call = JournalEntry(*self._position, record), message
        if not self.try_commit(commit):
            raise Outdated

    def settle(self, key: str) -> None:
        """Records that the work under this key has ended."""
        self.task.settle(key, self.now())

    def keep_alive(self, terms: dict[str, Any], interval: float) -> None:
        """Saves, and has the workers renew these keys for as long as the Task holds its tenant."""
        self._save(renewal=KeepAlive(":".join(map(str, self._position)), terms, interval))

    @property
    def _position(self) -> tuple[int, int]:
        """The current stage and step, as the journal numbers them. The parts of an undo are negative."""
        task = self.task
        stage = -1 - len(task.undo.done) if task.undo else task.stage
        return stage, task.current.step

    def save(self) -> None:
        """Stores the Task and the step's `state` now, and keeps the lease."""
        self._save()

    def note_change(self, subjects: Collection[Subject] | None, secret_keys: Collection[Subject]) -> None:
        """Has the next commit record what a step is about to change. `Commit` describes the arguments."""
        self._subjects, self._secret_keys = subjects, secret_keys

    def _save(
        self,
        *,
        entry: JournalEntry | None = None,
        amends_journal: bool = False,
        renewal: KeepAlive | None = None,
    ) -> None:
        while True:
            commit = self.new_commit(self.task, QueueState.LEASED)
            commit.journal, commit.amends_journal, commit.renewal = entry, amends_journal, renewal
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
            # A stage that ends before its step's first save has changed nothing. One that waits still may.
            subjects=self._subjects if task.progress else None,
            secret_keys=self._secret_keys if task.progress else (),
            needs_confirming=self.needs_confirming and queue_state is QueueState.ENDED,
            measures=self.measures,
        )

    def try_commit(self, commit: Commit) -> bool:
        """Returns False, with nothing written, if the Task has changed in the ledger."""
        try:
            self.receipt = self.through_outage(lambda: self._tasks.commit(commit, self._lease.token))
        except Outdated:
            return False
        self._lease.extend(self.receipt.lease_end)
        self._outputs_changed, self._in_stage = False, commit.task.progress is not None
        self._subjects, self._secret_keys, self._lease.starting = None, (), False
        commit.task.unsaved.clear()
        self.measures = Measures()
        return True

    def catch_up(self) -> None:
        """Reads the Task again after an outdated commit, and applies the unsaved events to it.

        Within a stage, others can only add a stop request, so the steps that are done stay valid. Between
        stages they can change more, so this raises Outdated, and the runner starts again from the claim.
        """
        if not self._in_stage or self.task.starting:
            raise Outdated
        claim = self.through_outage(lambda: self._tasks.claim(self._claim.stage_message, self._lease.token))
        if isinstance(claim, Unclaimed):
            raise LeaseLost
        if _forced_meanwhile(self.task.undo, claim.task.undo):
            raise Outdated
        for event in self.task.unsaved:
            claim.task.record(event.type, event.at, **event.data)
        self.task = claim.task

    def through_outage(self, call: Callable[[], T]) -> T:
        """Repeats `call` for as long as Redis is down or full and the lease lasts."""
        while True:
            try:
                return call()
            except NewerFormat:
                raise
            except Rejected as error:
                raise WriteRejected(str(error)) from error
            except (Unreachable, Refused):
                # Giving up now would lose work that is done.
                time.sleep(_RECONNECT_SECONDS)
                self.lease_left()


def _forced_meanwhile(ours: Undo | None, stored: Undo | None) -> bool:
    """Tells whether a person has just forced the undo that this worker was about to fail as unsafe."""
    if not (ours and ours.failure and stored):
        return False
    return ours.failure.code in (CHANGED, SUPERSEDED) and stored.request.adds_to(ours.request)
