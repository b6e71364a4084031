"""What callers see of schedules. `--json` prints these objects."""

from datetime import datetime
from typing import Any

from executor.domain.schedule.execution import Work
from executor.domain.schedule.spec import Missed, Overlap, ScheduleRetry, TaskSpec
from executor.domain.schedule.state import PlanCopy
from executor.domain.spec import Priority
from executor.domain.states import ExecutionStatus, ScheduleStatus
from executor.domain.view import View


class ScheduleView(View):
    id: str
    name: str
    account: str | None
    source_module: str | None
    source_entity_id: str | None
    status: ScheduleStatus
    # Why the schedule is not ACTIVE.
    reason: str | None
    waiting_for: str | None
    description: str | None
    tags: list[str]
    cron: str
    cron_in_words: str
    timezone: str
    start_date: datetime | None
    end_date: datetime | None
    next_run_at: datetime | None
    # The next five firings.
    next_runs: list[datetime]
    work: Work
    plan: PlanCopy | None
    task: TaskSpec | None
    payload: Any
    priority: Priority | None
    timeout: float | None
    retry: ScheduleRetry
    overlap: Overlap
    missed: Missed
    catch_up: float
    max_executions: int | None
    max_consecutive_failures: int | None
    # How many executions have started, and how many have not ended.
    execution_count: int
    open_executions: int
    # How the ended executions ended. The statistics add these up.
    executions: dict[ExecutionStatus, int]
    consecutive_failures: int
    last_run_at: datetime | None
    last_status: ExecutionStatus | None
    last_duration_ms: int | None
    created_at: datetime
    updated_at: datetime


class ExecutionView(View):
    id: str
    schedule_id: str
    status: ExecutionStatus
    scheduled_for: datetime
    manual: bool
    # Consecutive firings that were skipped share one execution. These are the last of them, and how many
    # there were: null if too many to count.
    scheduled_until: datetime | None
    firings: int | None
    started_at: datetime | None
    duration_ms: int | None
    retry_count: int
    next_retry_at: datetime | None
    result: Any
    # Why the execution failed, or was skipped.
    error: str | None
    plan_id: str | None
    celery_id: str | None


class ScheduleStatsView(View):
    schedules: dict[ScheduleStatus, int]
    # Firings that are skipped one after another count once.
    executions: dict[ExecutionStatus, int]
    # These two cover the executions that have ended and were not skipped.
    success_rate: float | None
    mean_duration_ms: float | None
    # Only the statistics of all schedules have these two.
    accounts: dict[str, "ScheduleStatsView"] | None = None
    source_modules: dict[str, "ScheduleStatsView"] | None = None
