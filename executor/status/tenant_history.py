"""What callers see of a tenant's history."""

from datetime import datetime

from executor.domain.states import TaskStatus
from executor.domain.view import View


class TenantHistoryView(View):
    """What one plan has done to one tenant. It stays until the retention ends, even if archived."""

    task_id: str
    plan_id: str
    plan_name: str
    version: str
    # It is null if an earlier release archived the plan.
    status: TaskStatus | None
    skipped: bool
    superseded: bool
    dropped: bool
    # Whether the Task has something in its `not_undone`.
    leaves_effects: bool
    # When it last changed the tenant or rolled it back. If it has done neither, this is when it last moved.
    at: datetime
    archived: bool
    # The file to restore. It is null for a caller with limits.
    archive_file: str | None
