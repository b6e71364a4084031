"""What callers see of replays and archives."""

from datetime import datetime
from typing import Any

from executor.domain.states import PlanStatus, TaskStatus
from executor.domain.view import View


class DifferenceView(View):
    # Null if it is the plan's own.
    task_id: str | None
    tenant: str | None
    field: str
    live: Any
    replayed: Any


class ReplayedTaskView(View):
    id: str
    tenant: str
    status: TaskStatus
    completed_stages: list[str]


class ReplayView(View):
    id: str
    name: str
    until: datetime | None
    # Of the copy.
    status: PlanStatus
    counts: dict[TaskStatus, int]
    events: int
    # With `until`: each Task as it was then.
    tasks: list[ReplayedTaskView] | None
    # After a repair, `differences` are those that it mended.
    consistent: bool
    differences: list[DifferenceView]
    # How many there are, of which `differences` has the first.
    different: int
    repaired: bool


class ArchiveView(View):
    """A plan that stays in Redis has only its `id`, and an `error` that says why."""

    id: str
    name: str | None = None
    status: PlanStatus | None = None
    total: int = 0
    dead_letters: int = 0
    file: str | None = None
    error: str | None = None
