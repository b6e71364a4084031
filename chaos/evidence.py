"""All that the checker is given. Times are seconds since 1970, on the one machine's clock."""

import math
from dataclasses import dataclass, field
from enum import StrEnum

from executor import EventView, ExecutionView, PlanView, ReplayView, TaskView

# The victims of faults, beside workers and beats.
LEDGER, TARGET, STORE, CACHE, COMMAND = "ledger", "target", "store", "cache", "command"
# The user's own Celery worker, and its queue.
JOBS = "jobs"


class Kind(StrEnum):
    KILL_WORKER = "kill a worker"
    KILL_CHILD = "kill a pool process"
    FREEZE_WORKER = "freeze a worker"
    RESTART_WORKER = "restart a worker"
    KILL_AMID_SUBMITS = "kill a worker amid submits"
    DEPLOY = "deploy other step code"
    KILL_COMMAND = "kill a command"
    KILL_BEAT = "kill a beat"
    FREEZE_BEAT = "freeze a beat"
    RESTART_BEAT = "restart a beat"
    DROP_LEDGER = "drop connections to Redis"
    DROP_STORE = "drop connections to the store"
    DELETE_MESSAGES = "delete messages"
    DUPLICATE_MESSAGES = "duplicate messages"
    KILL_REDIS = "kill Redis"
    FILL_REDIS = "fill Redis"
    LOSE_WRITES = "restart the cache from a snapshot"
    SLOW_TARGET = "slow target"
    FLAKY_TARGET = "flaky target"
    LATE_REQUEST = "a request lands late"
    LATE_STEP = "a custom step lands late"
    LATE_JOB = "a Celery task lands late"

    @property
    def stops_a_worker(self) -> bool:
        return self in (Kind.KILL_WORKER, Kind.KILL_AMID_SUBMITS, Kind.KILL_CHILD, Kind.FREEZE_WORKER)

    @property
    def stops_the_ledger(self) -> bool:
        return self in (Kind.KILL_REDIS, Kind.FILL_REDIS)

    @property
    def silences(self) -> bool:
        return self.stops_a_worker or self.stops_the_ledger


@dataclass(frozen=True)
class Fault:
    kind: Kind
    victim: str
    began: float
    ended: float

    def during(self, start: float, end: float) -> bool:
        return self.began <= end and start <= self.ended


@dataclass(frozen=True, kw_only=True)
class Hit:
    """A line of a target's log."""

    at: float
    plan: str
    tenant: str
    # As the ledger names it: a stage, or "undo STAGE".
    unit: str
    # Its index in the stage; in an undo, "own" (a custom step's), "restore" or "request".
    step: str
    # A restore and an `ack` do not say who sent it.
    worker: str | None

    @property
    def undoes(self) -> bool:
        return self.unit.startswith("undo ")

    @property
    def stage(self) -> str:
        return self.unit.removeprefix("undo ")

    @property
    def succeeded(self) -> bool:
        return True

    @property
    def lands(self) -> float:
        """When it took effect, or infinity."""
        return self.at

    def __str__(self) -> str:
        return f"{self.unit}/{self.step} of plan {self.plan} on {self.tenant} at {self.at:.3f}"


@dataclass(frozen=True, kw_only=True)
class Request(Hit):
    key: str
    # The plan's name and version, which only one plan may have.
    label: str
    # 0 if the target hung up.
    status: int = 200
    # It was answered only after the step's time-out.
    stalled: bool = False
    # When it took effect; for a repeat, when the first with its key did. None if it was turned away.
    landed: float | None = None

    @property
    def lands(self) -> float:
        return math.inf if self.landed is None else self.landed

    @property
    def succeeded(self) -> bool:
        return self.status == 200


@dataclass(frozen=True, kw_only=True)
class Write(Hit):
    # A key, or "KEY FIELD".
    location: str
    # None deletes.
    value: str | None


@dataclass(frozen=True)
class Adoption:
    """The gateway began to serve this value."""

    at: float
    location: str
    value: str | None


@dataclass(frozen=True)
class Sent:
    """A `send_task` request that the broker took, and its result."""

    id: str
    label: str
    plan: str | None = None
    error: str | None = None

    @property
    def answered(self) -> bool:
        return self.plan is not None or self.error is not None


@dataclass(frozen=True)
class Command:
    """A command that was to be killed. Its `reason` is in the events that it causes, and in no others."""

    action: str
    plan: str
    reason: str
    tenants: list[str]
    # Some of its Tasks had been reached when it died, and some not.
    part_done: bool


@dataclass(frozen=True)
class Loss:
    """The tenants whose writes the cache lost in mid-plan, and those that it had at the plan's end."""

    plan: str
    lost: list[str]
    kept: list[str]


@dataclass
class Submission:
    # The plan's name and version.
    key: str
    tenants: list[str]
    # What each call with the key returned, and how many raised.
    plan_ids: list[str] = field(default_factory=list)
    errors: int = 0


@dataclass(frozen=True)
class Act:
    """What the operator asked. One that ended in an error may have taken effect all the same."""

    name: str
    plan: str
    at: float
    confirmed: bool


@dataclass
class Diary:
    """The operator's own record."""

    submissions: list[Submission] = field(default_factory=list)
    acts: list[Act] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    losses: list[Loss] = field(default_factory=list)
    # The plans that were seen to wait for another's tenant.
    blocked: set[str] = field(default_factory=set)


@dataclass
class PlanRecord:
    view: PlanView
    tasks: list[TaskView]
    events: list[EventView]
    replay: ReplayView


@dataclass
class ScheduleRecord:
    name: str
    # When it was to fire, by the harness's own arithmetic.
    due: list[int]
    may_skip: bool
    executions: list[ExecutionView]


@dataclass
class Evidence:
    requests: list[Request]
    writes: list[Write]
    # The store's contents, by place.
    values_before: dict[str, str]
    values_after: dict[str, str]
    faults: list[Fault]
    diary: Diary
    # In the order in which they were accepted.
    plans: list[PlanRecord]
    schedules: list[ScheduleRecord]
    # The ledger's keys at the end, and whether each expires.
    keys: dict[str, bool]
    # Processes that died or stopped working by themselves, and errors that the client should not raise.
    mishaps: list[str]
    adoptions: list[Adoption]
    sent: list[Sent]
