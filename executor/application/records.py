"""What the use cases and the ledger hand to each other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from secrets import token_hex
from typing import Any

from executor.domain.events import Millis
from executor.domain.plan import Counts, Plan
from executor.domain.task import Task, plan_id_of


class Place(StrEnum):
    """Where a Task stands in the ledger. Each place has a due time, or something whose release wakes it."""

    READY = "ready"  # needs a slot
    BLOCKED = "blocked"  # needs its tenant
    RUNNABLE = "runnable"  # needs room in the broker's queue
    SENT = "sent"  # needs a worker
    LEASED = "leased"  # is with a worker
    WAITING = "waiting"  # needs time to pass
    ENDED = "ended"


@dataclass(frozen=True)
class Order:
    """A message's content: this Task may run this stage. Each new chain of a Task has a new ticket."""

    task_id: str
    stage: int
    ticket: int

    @property
    def plan_id(self) -> str:
        return plan_id_of(self.task_id)


@dataclass(frozen=True)
class Admission:
    # Each Task's first order, and its tenant.
    orders: list[tuple[Order, str]]
    # Seconds until there may be more to admit, if the ledger knows.
    next_in: float | None


@dataclass
class Workspace:
    """A Task's data that may hold secrets, and so stays out of its events."""

    outputs: dict[str, Any] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Claim:
    order: Order
    task: Task
    workspace: Workspace
    now: Millis
    lease_end: Millis
    plan_paused: bool
    # Leases of this stage that have passed in a row, and whether that is news.
    losses: int
    newly_lost: bool
    locked: bool
    # The Task that had the tenant when this one could not get it.
    rival: str | None


@dataclass(frozen=True)
class Duplicate:
    """The claim failed. A `twin` is a second copy of a message whose first copy won."""

    twin: bool


@dataclass(frozen=True)
class Commit:
    """A change to a Task, and where it goes next."""

    order: Order
    task: Task
    place: Place
    workspace: Workspace
    outputs_changed: bool
    needs_lock: bool
    delay: float = 0
    why: str = ""
    journal: Mapping[str, Any] | None = None
    # The Celery result of a stage that did not fail.
    result: str | None = None
    # Lets the ledger know this commit again, if its answer is lost and it is sent twice.
    nonce: str = field(default_factory=lambda: token_hex(6))


@dataclass(frozen=True)
class Receipt:
    lease_end: Millis
    can_admit: bool
    can_settle: bool


@dataclass(frozen=True)
class Cause:
    """The Tasks of a plan that ended short of COMPLETED for one reason."""

    code: str
    stage: str
    count: int
    tenant: str
    message: str


@dataclass(frozen=True)
class PlanRecord:
    plan: Plan
    counts: Counts
    # Rises whenever `counts` changes, so that a decision made on them can be guarded.
    moves: int
    places: Mapping[tuple[Place, str], int]
    in_stage: int
    causes: list[Cause]
    workers: int
    now: Millis

    def at(self, *places: Place) -> int:
        return sum(number for (place, _), number in self.places.items() if place in places)

    @property
    def in_flight(self) -> int:
        return self.at(Place.RUNNABLE, Place.SENT, Place.LEASED, Place.WAITING)


@dataclass(frozen=True)
class TaskRecord:
    task: Task
    place: Place
    why: str
    # The Task that holds the tenant, which may be this one.
    holder: str | None


class LeaseLost(Exception):
    """The lease has passed, or the tenant's lock is gone. The ledger will send the stage again."""


class Outdated(Exception):
    """Something changed after it was read. Nothing was written: read it again."""
