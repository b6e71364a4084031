"""The evidence of a run is the checker's only input. Times are Unix seconds on this machine's clock."""

import math
from dataclasses import dataclass, field
from enum import StrEnum

from executor import EventView, ExecutionView, PlanView, ReplayView, TaskView

# The victims of faults, other than workers and beats.
LEDGER, TARGET, STORE, CACHE, COMMAND = "ledger", "target", "store", "cache", "command"
# The name of the user's own Celery worker, and of its queue.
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
    LATE_REQUEST = "a request takes effect late"
    LATE_STEP = "a custom step takes effect late"
    LATE_JOB = "a Celery task takes effect late"

    @property
    def stops_a_worker(self) -> bool:
        return self in (Kind.KILL_WORKER, Kind.KILL_AMID_SUBMITS, Kind.KILL_CHILD, Kind.FREEZE_WORKER)

    @property
    def stops_the_ledger(self) -> bool:
        return self in (Kind.KILL_REDIS, Kind.FILL_REDIS)

    @property
    def silences(self) -> bool:
        """Returns whether the fault can keep a worker from reporting to the ledger."""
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
    """A hit is one entry in a target's log: a request or a write."""

    at: float
    plan: str
    tenant: str
    # The work unit, as the ledger names it: "STAGE" or "undo STAGE".
    unit: str
    # The step's index in its stage. In an undo it is "own" (a custom step's `undo`), "restore" or "request".
    step: str
    # The worker that sent it. None for a restore or an `ack`, which do not name their worker.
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
    def effective_at(self) -> float:
        """Returns when the hit took effect, or infinity if it never did."""
        return self.at

    def __str__(self) -> str:
        return f"{self.unit}/{self.step} of plan {self.plan} on {self.tenant} at {self.at:.3f}"


@dataclass(frozen=True, kw_only=True)
class Request(Hit):
    key: str
    # The plan's name and version, which only one plan may have.
    label: str
    # The HTTP status, or 0 if the target hung up.
    status: int = 200
    # Whether the answer came only after the step's time-out.
    stalled: bool = False
    # When the request took effect, or None if it was rejected. A repeat has the time of the first request
    # with its key.
    took_effect: float | None = None

    @property
    def effective_at(self) -> float:
        return math.inf if self.took_effect is None else self.took_effect

    @property
    def succeeded(self) -> bool:
        return self.status == 200


@dataclass(frozen=True, kw_only=True)
class Write(Hit):
    # "KEY" for a string, or "KEY FIELD" for a field of a hash.
    location: str
    # None means that the value was deleted.
    value: str | None


@dataclass(frozen=True)
class Adoption:
    """An adoption is the moment at which the gateway began to serve a value."""

    at: float
    location: str
    value: str | None


@dataclass(frozen=True)
class Sent:
    """Records a `send_task` request that the broker accepted, and its result."""

    id: str
    label: str
    plan: str | None = None
    error: str | None = None

    @property
    def answered(self) -> bool:
        return self.plan is not None or self.error is not None


@dataclass(frozen=True)
class Command:
    """Records a command that was to be killed. Its `reason` appears only in the events that it caused."""

    action: str
    plan: str
    reason: str
    tenants: list[str]
    # Whether it died after reaching some of its Tasks, but not all.
    part_done: bool


@dataclass(frozen=True)
class Loss:
    """Records which tenants' writes the cache lost during a plan, and which it had when the plan ended."""

    plan: str
    lost: list[str]
    kept: list[str]


@dataclass(frozen=True)
class Effect:
    """Records one thing that an `sql` or `command` step has done to a tenant."""

    plan: str
    tenant: str
    stage: str
    # "up" or "down". A command also logs "begin-up", "begin-down" and "overlap". An index can be "invalid".
    what: str


@dataclass(frozen=True)
class GuardCall:
    """Records a request of a hook, such as "before", "undo after" or "finally COMPLETED"."""

    plan: str
    what: str
    key: str


@dataclass(frozen=True)
class Freeze:
    """Records a time in which a freeze certainly held."""

    began: float
    ended: float


@dataclass
class Submission:
    # The plan's name and version.
    key: str
    tenants: list[str]
    # The id that each submit with this key returned, and the number of submits that raised.
    plan_ids: list[str] = field(default_factory=list)
    errors: int = 0


@dataclass(frozen=True)
class Act:
    """Records an action of the operator. One that raised is not `confirmed`, but may have taken effect."""

    name: str
    plan: str
    at: float
    confirmed: bool


@dataclass
class Diary:
    """The diary records what the operator and the faults did, independently of the ledger."""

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
    # The times at which it had to fire, as the chaos test calculates them.
    due: list[int]
    may_skip: bool
    executions: list[ExecutionView]


@dataclass
class Evidence:
    requests: list[Request]
    writes: list[Write]
    # The store's contents, by location.
    values_before: dict[str, str]
    values_after: dict[str, str]
    faults: list[Fault]
    diary: Diary
    # The plans, in the order in which Executor accepted them.
    plans: list[PlanRecord]
    schedules: list[ScheduleRecord]
    # The ledger's keys at the end, and whether each expires.
    keys: dict[str, bool]
    # Processes that died or stopped working by themselves, and errors that the client should not raise.
    mishaps: list[str]
    adoptions: list[Adoption]
    sent: list[Sent]
    # The plans with `sql` and `command` steps, which `plans` leaves out, and what they did.
    migrations: list[PlanRecord] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    # The plans with hooks, gates and windows, which `plans` leaves out too, and what happened around them.
    guarded: list[PlanRecord] = field(default_factory=list)
    guard_calls: list[GuardCall] = field(default_factory=list)
    freezes: list[Freeze] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
