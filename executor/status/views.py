"""What callers see. `--json` prints these objects."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from pydantic import Field

from executor.domain.failure import Answer, Failure, FailureType
from executor.domain.hook import Hook
from executor.domain.request import Action
from executor.domain.spec import Priority
from executor.domain.states import PlanStatus, StageStatus, TaskStatus
from executor.domain.view import View
from executor.ledger.blockers import BlockerKind
from executor.status.gate_views import GateView
from executor.status.tenant_history import TenantHistoryView
from executor.versions.views import VersionView
from executor.windows.views import ForecastView, WindowView


class BlockerView(View):
    """One thing that a plan or a Task waits for."""

    kind: BlockerKind
    # How many Tasks wait for it. It is null where the plan waits as a whole.
    count: int | None
    # When the wait ends, if only time stands in the way.
    until: datetime | None
    text: str


class CauseView(View):
    """The Tasks that failed or were skipped for one reason. `tenant` and `message` are the first one's."""

    code: str
    stage: str
    count: int
    tenant: str
    message: str
    # Whether that tenant's Task has a log.
    has_log: bool = False


class WaveState(StrEnum):
    CLOSED = "closed"
    APPROVAL = "awaits approval"
    OPEN = "open"
    BAKING = "baking"
    ENDED = "ended"
    STOPPED = "stopped"


class WaveView(View):
    name: str
    state: WaveState
    total: int
    counts: dict[TaskStatus, int]
    # These two mean the same as in PlanView.
    skipped: int
    not_undone: int
    # The tenants that count against the budget, and the wave's own budget.
    failed: int
    max_failures: int | None
    baking_until: datetime | None


class HookView(View):
    """A plan's `before`, `after` or `finally`. It is CREATED until it runs, and then shows its latest run."""

    name: Hook
    status: TaskStatus
    task_id: str | None = None
    failure: Failure | None = None
    not_undone: list[str] = Field(default_factory=list)
    has_log: bool = False
    updated_at: datetime | None = None


class PlanState(StrEnum):
    """Where a plan stands. One status can have several states: a PAUSED plan may await approval."""

    READY = "ready"
    RUNNING = "running"
    PAUSED = "paused"
    APPROVAL = "awaits approval"
    GATE = "held by a gate"
    CANCELLING = "being cancelled"
    ROLLING_BACK = "rolling back"
    COMPLETED = "completed"
    # Its budget, a gate or a hook has ended it before every tenant had run.
    STOPPED = "stopped"
    FAILED = "failed"
    PARTLY_FAILED = "partly failed"
    ROLLBACK_FAILED = "rollback failed"
    ROLLED_BACK = "rolled back"
    PARTLY_ROLLED_BACK = "partly rolled back"
    CANCELLED = "cancelled"
    PARTLY_CANCELLED = "partly cancelled"

    @property
    def failed(self) -> bool:
        return self in (
            PlanState.STOPPED,
            PlanState.FAILED,
            PlanState.PARTLY_FAILED,
            PlanState.ROLLBACK_FAILED,
        )


class PlanView(View):
    id: str
    name: str
    version: str
    status: PlanStatus
    state: PlanState
    total: int
    counts: dict[TaskStatus, int]
    # The counts of the Tasks that a command chose, if it chose some.
    chosen: dict[TaskStatus, int] | None = None
    chosen_skipped: int = 0
    chosen_not_undone: int = 0
    # Of the COMPLETED Tasks, those whose every stage was skipped.
    skipped: int
    # Of the CANCELLED Tasks, those that did not start because a later plan had changed their tenants.
    superseded: int
    waves: list[WaveView]
    hooks: list[HookView] = Field(default_factory=list)
    gates: list[GateView] = Field(default_factory=list)
    blockers: list[BlockerView] = Field(default_factory=list)
    # The blockers in one line, without those that `waves` and `over_budget` show.
    waiting_for: str | None
    needs_person: bool
    # What can be done to the whole plan now.
    actions: list[Action]
    # How many tenants each action would affect. A rollback affects those that have something to undo.
    touches: dict[Action, int]
    # Whether the caller's limits hide some of the Tasks. The figures then count only the visible ones.
    partial: bool = False
    # The whole plan's rollback has begun, so it never goes forward again.
    rollback_begun: bool
    # The ids of some of the plans that hold tenants which this one waits for.
    blocked_by: list[str]
    # The Tasks that were paused by name.
    held: int
    in_flight: int
    max_concurrency: int
    max_concurrency_per: dict[str, int]
    rate: str | None
    max_failures: int | str | None
    over_budget: str | None
    # Why a gate, or `before`, `after` or `finally`, has stopped the plan.
    stopped_by: str | None = None
    priority: Priority
    submitter: str
    # The queues that the plan needs, and that no worker serves.
    unserved: list[str]
    failures: list[CauseView]
    # The Tasks whose rollback leaves an effect behind, or that have stopped with a step's outcome unknown.
    not_undone: int
    # Whether such a Task, or a hook, has something in its `not_undone`.
    leaves_effects: bool = False
    # What the plan does that a rollback cannot take back.
    beyond_undo: list[str]
    # The failed Tasks that a person has dealt with by hand.
    dropped: int
    seconds_left: float | None
    # Once it has ended, how long it ran and rolled back, without pauses and waits for approval. It is null
    # for a plan that an earlier release stored.
    seconds_worked: float | None = None
    # The windows of the tenants still to start. There is a forecast if a window or a freeze bears on those.
    windows: list[WindowView] = Field(default_factory=list)
    forecast: ForecastView | None = None
    # The reasons that a person gave for overriding the freezes and the windows.
    override_freeze: str | None = None
    override_window: str | None = None
    created_at: datetime
    updated_at: datetime
    ended_at: datetime | None

    def waits_for(self, *kinds: BlockerKind) -> bool:
        return any(blocker.kind in kinds for blocker in self.blockers)


class TaskView(View):
    id: str
    plan_id: str
    plan_name: str
    tenant: str
    wave: str | None
    # The Celery queue to which its stages are sent.
    queue: str
    status: TaskStatus
    stages: list[str]
    completed_stages: list[str]
    skipped_stages: list[str]
    # What has become of each stage, in their order.
    stage_statuses: list[StageStatus]
    # Whether the Task is COMPLETED with every stage skipped.
    skipped: bool
    # The id of the later plan because of which it was cancelled.
    superseded_by: str | None
    current_stage: str | None
    has_checkpoint: bool
    pause_requested: bool
    # The first thing that the Task waits for, if there is one. `waiting_for` is that blocker's text.
    blockers: list[BlockerView] = Field(default_factory=list)
    waiting_for: str | None
    not_undone: list[str]
    failure: Failure | None
    # Whether some of what its steps printed is kept.
    has_log: bool = False
    dropped: bool
    reason: str | None
    created_at: datetime
    updated_at: datetime


class AttemptView(View):
    at: datetime
    code: str
    message: str


class DeadLetterView(View):
    """A failed Task that needs a person. Its id is the Task's id."""

    id: str
    plan_id: str
    plan_name: str
    tenant: str
    status: TaskStatus
    type: FailureType
    code: str
    message: str
    stage: str
    attempts: int
    # The latest failed tries, the oldest first.
    history: list[AttemptView]
    last_response: Answer | None
    # If the rollback failed, this is the failure that came before it.
    original_failure: Failure | None
    failed_at: datetime
    has_log: bool = False
    plan_version: str = ""
    # The Task failed on its way to `plan_version`, but its tenant is current at that version now.
    caught_up: bool = False


class TenantView(View):
    id: str
    # The id of the plan whose Task holds the tenant's lock.
    held_by: str | None
    # In the order of `history`, without the Tasks of archived plans.
    tasks: list[TaskView]
    versions: list[VersionView] = Field(default_factory=list)
    # What each plan has done to the tenant, the latest effect first.
    history: list[TenantHistoryView] = Field(default_factory=list)


class LogSourceView(View):
    """One try of a step."""

    # A stage, `preflight`, or a part of a rollback such as `undo STAGE`.
    stage: str
    # When this run of the stage began. A `retry` begins another.
    started_at: datetime
    # The step's number in the stage, from 1, and its type.
    step: int
    type: str
    # This starts at 1, and rises with each retry after a transient error.
    attempt: int
    # How many workers in a row had been lost in the stage.
    lost_workers: int


class LogEntryView(View):
    """A stretch of a Task's log. Its text may begin or end in the middle of a line."""

    # It is null for the marker that stands where some of the log was left out.
    source: LogSourceView | None
    text: str
    # How many bytes the marker stands for.
    omitted: int = 0


class OutputView(View):
    task_id: str
    # It is null for the output of `before`, `after` or `finally`.
    tenant: str | None
    # The step's `id`.
    step: str
    output: Any
