"""Says what has become of each tenant of a plan, and when."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from executor.domain.events import EventType, Millis
from executor.domain.plan import Plan
from executor.domain.request import POLICY
from executor.domain.states import StageStatus, TaskStatus
from executor.domain.task import Task, plan_id_of
from executor.domain.task.stages import stage_statuses
from executor.domain.view import moment
from executor.ledger.connection import Connection
from executor.reports.history import HistoryScan
from executor.reports.views import TenantResult, TenantResultView
from executor.status.plans import shown_status

_TIME_OF = {
    EventType.PREFLIGHT_STARTED: "started",
    EventType.TASK_STARTED: "started",
    EventType.TASK_COMPLETED: "ran_until",
    EventType.TASK_FAILED: "ran_until",
    EventType.TASK_CANCELLED: "cancelled",
    EventType.TASK_ROLLED_BACK: "undone",
    EventType.TASK_ROLLBACK_FAILED: "undone",
}


@dataclass(slots=True)
class Times:
    """A Task's first start, and its latest end of each kind. What has not happened is 0."""

    started: Millis = 0
    ran_until: Millis = 0
    cancelled: Millis = 0
    undone: Millis = 0


def read_times(connection: Connection, plan_id: str) -> defaultdict[str | None, Times]:
    """Returns each Task's times, by its id."""
    times = defaultdict[str | None, Times](Times)
    for event in HistoryScan(connection, plan_id, _TIME_OF).read():
        own, name = times[event.task_id], _TIME_OF[event.type]
        if name != "started" or not own.started:
            setattr(own, name, event.at)
    return times


def moment_if(time: Millis) -> datetime | None:
    return moment(time) if time else None


def describe_result(
    plan: Plan, stages: list[str], task: Task, times: Times, caught_up: bool
) -> TenantResultView:
    result, statuses = _result(plan, task), stage_statuses(task, stages)
    ended = max(times.ran_until, times.cancelled, times.undone) if task.status.ended else 0
    stopped = result in (TenantResult.FAILED, TenantResult.CANCELLED_PART_WAY, TenantResult.SUPERSEDED)
    since = f"the tenant has version {plan.change_version} now" if caught_up else ""
    return TenantResultView(
        tenant=task.tenant_id,
        task_id=task.id,
        wave=plan.waves[task.wave].name,
        result=result,
        status=shown_status(plan, task.status, task.wave, task.held),
        detail="; ".join(filter(None, [_detail(task, result), since])),
        started_at=moment_if(times.started),
        ended_at=moment_if(ended),
        completed_stages=[name for name in stages if statuses[name] is StageStatus.COMPLETED],
        skipped_stages=list(task.checkpoint.skipped_stages) if task.checkpoint else [],
        failure=task.latest_failure,
        original_failure=task.failure if task.undo and task.undo.failure else None,
        not_undone=task.not_undone,
        half_changed=(stopped and task.touched and not caught_up) or result is TenantResult.ROLLBACK_FAILED,
    )


def _result(plan: Plan, task: Task) -> TenantResult:
    if task.dropped:
        return TenantResult.FIXED_BY_HAND
    match task.status:
        case TaskStatus.COMPLETED if plan.rolled_back or task.stopping:
            return TenantResult.UNFINISHED
        case TaskStatus.COMPLETED:
            return TenantResult.SKIPPED if task.skipped else TenantResult.COMPLETED
        case TaskStatus.FAILED | TaskStatus.VALIDATION_FAILED:
            return TenantResult.FAILED
        case TaskStatus.ROLLED_BACK:
            return TenantResult.PARTLY_UNDONE if task.not_undone else TenantResult.ROLLED_BACK
        case TaskStatus.ROLLBACK_FAILED:
            return TenantResult.ROLLBACK_FAILED
        case TaskStatus.CANCELLED if task.superseded_by:
            return TenantResult.SUPERSEDED
        case TaskStatus.CANCELLED:
            touched = task.touched or task.not_undone
            return TenantResult.CANCELLED_PART_WAY if touched else TenantResult.CANCELLED_UNTOUCHED
    has_begun = task.begun or task.touched or task.undo
    return TenantResult.UNFINISHED if has_begun else TenantResult.NOT_STARTED


def _detail(task: Task, result: TenantResult) -> str:
    if result is TenantResult.SKIPPED:
        return "every stage was skipped"
    if result is TenantResult.UNFINISHED:
        is_due = task.status is TaskStatus.COMPLETED
        return "completed, and waits for its rollback" if is_due else task.status.lower().replace("_", " ")
    if task.superseded_by:
        return f"the later plan {plan_id_of(task.superseded_by)} had changed the tenant"
    if task.undo and not task.dropped:
        request = task.undo.request
        is_on_failure = request.by == POLICY and request.reason == "on_failure"
        return "undone by on_failure" if is_on_failure else request.reason or ""
    return task.reason or ""
