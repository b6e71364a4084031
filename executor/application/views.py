"""What callers see. `--json` prints these objects."""

from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict

from executor.domain.events import Millis
from executor.domain.failure import Failure
from executor.domain.spec import Priority, Tenant
from executor.domain.states import PlanStatus, TaskStatus


def moment(millis: Millis) -> datetime:
    return datetime.fromtimestamp(millis / 1000, UTC)


class _View(BaseModel):
    model_config = ConfigDict(frozen=True)


class CauseView(_View):
    """The Tasks that failed or were skipped for one reason. `tenant` and `message` are the first one's."""

    code: str
    stage: str
    count: int
    tenant: str
    message: str


class PlanView(_View):
    id: str
    name: str
    version: str
    status: PlanStatus
    total: int
    counts: dict[TaskStatus, int]
    waiting_for: str | None
    needs_person: bool
    # The ids of some of the plans that hold tenants which this one waits for.
    blocked_by: list[str]
    in_flight: int
    max_concurrency: int
    priority: Priority
    failures: list[CauseView]
    seconds_left: float | None
    created_at: datetime
    updated_at: datetime
    ended_at: datetime | None


class TaskView(_View):
    id: str
    plan_id: str
    plan_name: str
    tenant: str
    wave: str | None = None
    status: TaskStatus
    stages: list[str]
    completed_stages: list[str]
    skipped_stages: list[str]
    current_stage: str | None
    has_checkpoint: bool
    pause_requested: bool
    waiting_for: str | None
    not_undone: list[str] = []
    failure: Failure | None
    reason: str | None
    created_at: datetime
    updated_at: datetime


class TenantView(_View):
    id: str
    # The id of the plan whose Task holds the tenant's lock.
    held_by: str | None
    # Newest first.
    tasks: list[TaskView]


class EventView(_View):
    id: str
    type: str
    plan_id: str
    task_id: str | None
    tenant: str | None
    sequence: int | None
    caused_by: str | None
    trace_id: str
    occurred_at: datetime
    recorded_at: datetime
    data: dict[str, Any]


class ValidationView(_View):
    name: str
    version: str
    stages: list[str]
    tenants: list[Tenant]
