"""What callers see of a plan's actions and of its report."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from pydantic import Field

from executor.domain.failure import Failure
from executor.domain.states import TaskStatus
from executor.domain.view import View
from executor.status.gate_views import GateView
from executor.status.views import PlanView, WaveState


class ActionView(View):
    """One thing that a person did to a plan or to some of its tenants, or that Executor did by itself."""

    at: datetime
    # It is `executor` for what no person asked for.
    by: str
    # submit, start, approve, override, update, pause, resume, cancel, retry, rollback or drop. Executor's own
    # are also open_wave, ask_approval, hook, gate_held, gate_released, gate_failed, stop and end.
    action: str
    # A sentence without its subject or its reason, such as "Approved wave canary".
    text: str
    reason: str | None = None
    wave: str | None = None
    # For an action on some of the tenants, the first few and how many there were. Otherwise empty and 0.
    tenants: list[str] = Field(default_factory=list)
    count: int = 0


class TenantResult(StrEnum):
    """What has become of a tenant. It tells apart the cases that share a Task's status."""

    COMPLETED = "completed"
    SKIPPED = "skipped"
    FAILED = "failed"
    FIXED_BY_HAND = "fixed_by_hand"
    ROLLED_BACK = "rolled_back"
    PARTLY_UNDONE = "partly_undone"
    ROLLBACK_FAILED = "rollback_failed"
    SUPERSEDED = "superseded"
    CANCELLED_UNTOUCHED = "cancelled_untouched"
    CANCELLED_PART_WAY = "cancelled_part_way"
    NOT_STARTED = "not_started"
    UNFINISHED = "unfinished"

    @property
    def words(self) -> str:
        return self.replace("_", " ")


class TenantResultView(View):
    tenant: str
    task_id: str
    wave: str | None
    result: TenantResult
    status: TaskStatus
    # The reason for a cancel, a rollback or a fix by hand, or else what the result means.
    detail: str
    # When the Task first started, and when it last ended.
    started_at: datetime | None
    ended_at: datetime | None
    completed_stages: list[str]
    skipped_stages: list[str]
    # The latest failure. If that is the rollback's, `original_failure` is the one before it.
    failure: Failure | None
    original_failure: Failure | None
    not_undone: list[str]
    # The Task has stopped with only a part of its change made, and nobody has undone or fixed that.
    half_changed: bool


class WaveTimesView(View):
    # These two are None in a plan without waves.
    name: str | None
    state: WaveState | None
    results: dict[TenantResult, int]
    opened_at: datetime | None
    # When its first tenant started, and its last one completed or failed. That is None while some still run.
    started_at: datetime | None
    ended_at: datetime | None
    # When the latest rollback of one of its tenants ended.
    undone_at: datetime | None


class ReportView(View):
    """All that a change ticket needs to know of a plan."""

    made_at: datetime
    # The plan had ended, and stayed so while the report was made.
    final: bool
    plan: PlanView
    results: dict[TenantResult, int]
    # The plan as it was submitted, without its tenants. It is None for a caller who sees only some of those.
    definition: dict[str, Any] | None
    actions: list[ActionView]
    waves: list[WaveTimesView]
    # The gates of each wave, with their latest looks.
    gates: list[GateView]
    tenants: list[TenantResultView]

    def render(self, format: str = "md") -> str:
        """Returns the report as the text of a file. `format` is `md`, `html`, `csv` or `junit`."""
        from executor.reports.formats import format_named

        return format_named(format).render(self)
