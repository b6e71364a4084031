"""A plan as the ledger stores it, and the terms on which one is accepted."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from executor.domain.events import Millis
from executor.domain.hook import FROZEN, Hook
from executor.domain.plan import Plan, Tally
from executor.domain.request import Request
from executor.domain.states import TaskStatus
from executor.ledger.blockers import BlockerKind, StartLimit, Throttle
from executor.ledger.closures import Closures
from executor.ledger.codec import Codec, Stored
from executor.ledger.queue_state import QueueState
from executor.ledger.task_record import TaskRecord


@dataclass(frozen=True)
class Cause:
    """The Tasks of a plan that ended short of COMPLETED for one reason."""

    code: str
    stage: str
    count: int
    tenant: str
    message: str
    has_log: bool


@dataclass(frozen=True)
class Scan:
    """How far a plan's cancel or rollback has been passed on. Each pass counts positions down."""

    # The stop request that is being passed on.
    directive: Request
    # No Task from this position on has ever had its tenant.
    reach: int
    # The position at which each pass goes on. scan.py describes the three passes.
    holders: int
    touched: int
    untouched: int


@dataclass(frozen=True)
class Batch:
    """A share of an action on many Tasks. It stays in the ledger until it has been carried out."""

    request: Request
    positions: list[int]
    # For a retry or a drop, the version of each Task that had ended. One that has ended anew is left alone.
    versions: dict[int, int] | None = None


@dataclass(frozen=True)
class Partition:
    """The Tasks of a plan that have one direction and one queue name."""

    queue: str
    # What the plan's `queue` gave for them.
    queue_name: str
    undo: bool
    workers: int
    # How many Tasks need only a slot, and how many have one.
    startable: int
    runnable: int
    # Why the startable ones wait. With none, they wait only for admission to reach them.
    throttle: Throttle | None


@dataclass(frozen=True)
class Confirmation:
    """A check of whether the named connections still have a plan's writes."""

    # The plan's `stamp` when the check was requested, or when it began.
    stamp: str = ""
    done: bool = False
    # Why a connection could not be read.
    error: str | None = None

    def covers(self, moves: int) -> bool:
        """Tells whether the check found every write, and no Task has moved since."""
        return self.done and self.stamp.endswith(f":{moves}")


@dataclass(frozen=True)
class PlanRecord:
    plan: Plan
    tally: Tally
    # `moves` rises when the tally changes, and `dirty_marks` when the plan is marked dirty. A write that
    # was decided from this record passes them along, and is refused if they have changed.
    moves: int
    dirty_marks: int
    queue_states: Mapping[tuple[QueueState, str], int]
    partitions: Sequence[Partition]
    # The first that stops a Task is that Task's reason.
    start_limits: Sequence[StartLimit]
    causes: list[Cause]
    scan: Scan | None
    # The scan as it is stored. Its next step is written only if this text is still there.
    scan_text: str
    # The next batch to be carried out, its stored text, and the number of batches.
    batch: Batch | None
    batch_text: str
    batches: int
    # For each queue whose Tasks wrote to a named connection, the latest check of those writes.
    confirmations: Mapping[str, Confirmation]
    reach: int
    # When a Task last ended.
    last_end: Millis
    # Checkpoints saved until then have expired.
    stale_at: Millis
    now: Millis
    # The Task of each hook's latest run. Hooks count in no other field, except a partition's `runnable`.
    hooks: Mapping[Hook, TaskRecord]
    closures: Closures

    @property
    def hooks_at_work(self) -> list[TaskRecord]:
        """Returns the unfinished Tasks of `before`, `after` and `finally`."""
        unfinished = (stored for stored in self.hooks.values() if not stored.task.status.ended)
        return [stored for stored in unfinished if stored.task.hook is not Hook.GATES]

    @cached_property
    def counts(self) -> Counter[TaskStatus]:
        return self.tally.counts(self.plan.all_waves)

    @property
    def stamp(self) -> str:
        """Returns text that changes whenever the plan does, or the status of one of its Tasks."""
        return f"{self.plan.saved_version}:{self.moves}"

    @property
    def confirming(self) -> dict[str, Confirmation]:
        """Returns the checks of the plan's writes that it is waiting for."""
        return {
            queue_name: confirmation
            for queue_name, confirmation in self.confirmations.items()
            if confirmation.stamp == self.stamp and not confirmation.done
        }

    @property
    def startable(self) -> int:
        """Counts the Tasks that need only a slot."""
        return sum(partition.startable for partition in self.partitions)

    @property
    def sleeps(self) -> bool:
        """Tells whether a window, a freeze or a required version is all that its next Tasks wait for."""
        closures, frozen = self.closures, self.closures.freeze_of_plan(self.now)
        if self.hooks_at_work:
            return bool(frozen) and all(stored.why == FROZEN for stored in self.hooks_at_work)
        is_still = not (self.in_flight or self.startable)
        is_held_up = closures.asleep and (frozen or closures.alarm > self.now)
        return bool(is_still and (is_held_up or (closures.awaited and not closures.asleep)))

    @property
    def paced(self) -> bool:
        """Tells whether some of its Tasks wait for its rate."""
        throttles = (partition.throttle for partition in self.partitions)
        return any(throttle and throttle.kind is BlockerKind.RATE for throttle in throttles)

    def partition(self, queue_name: str, *, undo: bool) -> Partition:
        return next(
            partition
            for partition in self.partitions
            if (partition.queue_name, partition.undo) == (queue_name, undo)
        )

    @property
    def only_undoes(self) -> bool:
        """Tells whether all of the plan's remaining work is undoing."""
        undoing = self.counts[TaskStatus.ROLLING_BACK]
        waiting = self.startable + self.in_flight + self.at(QueueState.BLOCKED)
        return self.plan.rolled_back or 0 < waiting <= undoing

    @property
    def workers(self) -> int:
        """Counts the workers that can run the plan's remaining work."""
        undo = self.only_undoes
        return sum(partition.workers for partition in self.partitions if partition.undo == undo)

    def at(self, *queue_states: QueueState) -> int:
        return sum(
            number for (queue_state, _), number in self.queue_states.items() if queue_state in queue_states
        )

    def reasons_in(self, queue_state: QueueState) -> dict[str, int]:
        """Counts the Tasks in a queue state by their own reasons. Empty text stands for no reason."""
        return {why: number for (state, why), number in self.queue_states.items() if state is queue_state}

    @cached_property
    def in_flight(self) -> int:
        return sum(number for (queue_state, _), number in self.queue_states.items() if queue_state.has_slot)


@dataclass(frozen=True)
class CeleryRequest:
    """A request on the control queue. The key `applied` records that it has taken effect."""

    id: str
    applied: str | None


@dataclass(frozen=True)
class AcceptanceTerms:
    """The terms on which a plan is accepted."""

    # The bytes that each Task will add to Redis.
    weight: int
    # The most that each of the sums over unfinished Tasks may be.
    ceilings: Mapping[str, int]
    # The key under which earlier refusals of this plan are kept.
    attempt: str


class NoRoom(Exception):
    """One of the sums over unfinished Tasks is above a plan's ceiling."""

    def __init__(self, sums: Mapping[str, int]) -> None:
        self.sums = sums


SCAN = Codec(Stored[Scan])
BATCH = Codec(Stored[Batch])
CONFIRMATION = Codec(Stored[Confirmation])
