"""A plan as the ledger has it, and the terms on which one is accepted."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from executor.domain.events import Millis
from executor.domain.plan import Plan, Tally
from executor.domain.request import Request
from executor.domain.states import TaskStatus
from executor.ledger.blockers import BlockerKind, StartLimit, Throttle
from executor.ledger.codec import Codec, Stored
from executor.ledger.queue_state import QueueState


@dataclass(frozen=True)
class Cause:
    """The Tasks of a plan that ended short of COMPLETED for one reason."""

    code: str
    stage: str
    count: int
    tenant: str
    message: str


@dataclass(frozen=True)
class Scan:
    """How far a plan's cancel or rollback has been passed on. Each pass counts positions down."""

    directive: Request
    # No Task from this position on has ever had its tenant.
    reach: int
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
    """A plan's Tasks that go the same way to the workers."""

    queue: str
    # What the plan's `queue` gave for them.
    queue_name: str
    undo: bool
    workers: int
    # Those that need only a slot, and those that have one.
    startable: int
    runnable: int
    # Why the startable ones wait. With none, they wait only for admission to reach them.
    throttle: Throttle | None


@dataclass(frozen=True)
class Confirmation:
    """A look at whether the named connections still have a plan's writes."""

    # The plan's `stamp` as the look was asked for, or as it began.
    stamp: str = ""
    done: bool = False
    # Why a connection could not be read.
    error: str | None = None

    def covers(self, moves: int) -> bool:
        """It has found every write, and no Task has moved since."""
        return self.done and self.stamp.endswith(f":{moves}")


@dataclass(frozen=True)
class PlanRecord:
    plan: Plan
    tally: Tally
    # These rise when the tally changes, and when the plan is marked for a look. They guard decisions.
    moves: int
    dirty_marks: int
    queue_states: Mapping[tuple[QueueState, str], int]
    partitions: Sequence[Partition]
    # The first that stops a Task is that Task's reason.
    start_limits: Sequence[StartLimit]
    causes: list[Cause]
    scan: Scan | None
    # As it is stored. It guards the scan's next step.
    scan_text: str
    # The next batch to be carried out, that as it is stored, and how many there are.
    batch: Batch | None
    batch_text: str
    batches: int
    # For each queue whose Tasks wrote to a named connection, the latest look at those writes.
    confirmations: Mapping[str, Confirmation]
    reach: int
    # When a Task last ended.
    last_end: Millis
    # Checkpoints saved until then have expired.
    stale_at: Millis
    now: Millis

    @cached_property
    def counts(self) -> Counter[TaskStatus]:
        return self.tally.counts(self.plan.all_waves)

    @property
    def stamp(self) -> str:
        """It changes whenever the plan does, or the status of one of its Tasks."""
        return f"{self.plan.saved_version}:{self.moves}"

    @property
    def confirming(self) -> dict[str, Confirmation]:
        """The looks at its writes that it waits for now."""
        return {
            queue_name: it
            for queue_name, it in self.confirmations.items()
            if it.stamp == self.stamp and not it.done
        }

    @property
    def startable(self) -> int:
        """The Tasks that need only a slot."""
        return sum(partition.startable for partition in self.partitions)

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
        """No forward stage of it is under way or to come, as it stands."""
        undoing = self.counts[TaskStatus.ROLLING_BACK]
        waiting = self.startable + self.in_flight + self.at(QueueState.BLOCKED)
        return self.plan.rolled_back or 0 < waiting <= undoing

    @property
    def workers(self) -> int:
        """Those that can do what the plan needs."""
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
    """A request on the control queue. `applied` is the key of what it has done."""

    id: str
    applied: str | None


@dataclass(frozen=True)
class AcceptanceTerms:
    """The terms on which a plan is accepted."""

    weight: int
    # The most that each of the sums over unfinished Tasks may be.
    ceilings: Mapping[str, int]
    attempt: str


class NoRoom(Exception):
    """One of the sums over unfinished Tasks is above a plan's ceiling."""

    def __init__(self, sums: Mapping[str, int]) -> None:
        self.sums = sums


SCAN = Codec(Stored[Scan])
BATCH = Codec(Stored[Batch])
CONFIRMATION = Codec(Stored[Confirmation])
