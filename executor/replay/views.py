"""What callers see of replays and archives."""

from datetime import datetime
from typing import Any

from executor.domain.states import PlanStatus, TaskStatus
from executor.domain.view import View


class DifferenceView(View):
    # Null if the difference is in the plan itself.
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
    # The status and the counts are those that the events give.
    status: PlanStatus
    counts: dict[TaskStatus, int]
    events: int
    # Only with `until`: each Task as it was at that time.
    tasks: list[ReplayedTaskView] | None
    # After a repair this is true, and `differences` lists what was repaired.
    consistent: bool
    differences: list[DifferenceView]
    # How many differences there are. `differences` may list only the first of them.
    different: int
    repaired: bool


class ArchiveView(View):
    """A plan that was archived. One that had to stay in Redis has only its `id`, and an `error`."""

    id: str
    name: str | None = None
    status: PlanStatus | None = None
    total: int = 0
    dead_letters: int = 0
    file: str | None = None
    error: str | None = None
