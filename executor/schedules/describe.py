"""Builds the views of schedules, their executions and their statistics."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import islice, takewhile

from executor.domain.errors import NotFound
from executor.domain.events import Millis
from executor.domain.schedule.execution import Execution, Work, schedule_id_of
from executor.domain.schedule.state import Schedule
from executor.domain.states import ExecutionStatus, PlanStatus, ScheduleStatus
from executor.domain.view import moment
from executor.schedules.counts import DURATION
from executor.schedules.engine import ScheduleEngine
from executor.schedules.task_results import task_waits_for
from executor.schedules.views import ExecutionView, ScheduleStatsView, ScheduleView
from executor.schedules.words import in_words
from executor.status.plans import describe_plan

_NEXT_RUNS = 5


def describe_schedules(engine: ScheduleEngine, schedules: Iterable[Schedule]) -> list[ScheduleView]:
    has_beat = engine.schedules.has_beat()
    return [_describe(engine, schedule, has_beat) for schedule in schedules]


def _describe(engine: ScheduleEngine, schedule: Schedule, has_beat: bool) -> ScheduleView:
    spec, next_runs = schedule.spec, [moment(time) for time in _next_runs(schedule)]
    waits = ["no beat is running"] if next_runs and not has_beat else []
    if any(execution.awaits_worker for execution in schedule.open):
        waits.append("a worker to submit or retry its plan")
    waits += [need for execution in schedule.open if (need := needs_of(engine, execution))]
    waits += [need for execution in schedule.open if (need := task_waits_for(engine, spec.task, execution))]
    return ScheduleView(
        **dict(spec) | {"start_date": _moment(spec.starts), "end_date": _moment(spec.ends)},
        id=schedule.id,
        status=schedule.status,
        reason=schedule.reason,
        waiting_for="; ".join(dict.fromkeys(waits)) or None,
        cron_in_words=in_words(spec.firings.expression),
        next_run_at=next_runs[0] if next_runs else None,
        next_runs=next_runs,
        work=schedule.work,
        plan=schedule.plan,
        execution_count=schedule.execution_count,
        open_executions=len(schedule.open),
        executions={status: schedule.outcomes.get(status, 0) for status in ExecutionStatus if status.ended},
        consecutive_failures=schedule.consecutive_failures,
        last_run_at=_moment(schedule.last_run_at),
        last_status=schedule.last_status,
        last_duration_ms=schedule.last_duration_ms,
        created_at=moment(schedule.created_at),
        updated_at=moment(schedule.updated_at),
    )


def needs_of(engine: ScheduleEngine, execution: Execution) -> str | None:
    """Returns what the execution's plan waits for, if a person must act."""
    if execution.plan_id and not execution.status.ended:
        with suppress(NotFound):
            plan = describe_plan(engine, engine.plans.get(execution.plan_id))
            # A READY plan needs nobody. It is started as soon as its execution has recorded it.
            if plan.needs_person and plan.status is not PlanStatus.READY:
                return f"{plan.waiting_for} (plan {plan.id})"
    return None


def describe_execution(execution: Execution) -> ExecutionView:
    retrying = execution.status is ExecutionStatus.RETRYING
    return ExecutionView(
        id=execution.execution_id,
        schedule_id=schedule_id_of(execution.execution_id),
        status=execution.status,
        scheduled_for=moment(execution.scheduled_for),
        manual=execution.manual,
        scheduled_until=_moment(execution.scheduled_until),
        firings=execution.firings,
        started_at=_moment(execution.started_at),
        duration_ms=execution.duration_ms,
        retry_count=execution.retry_count,
        next_retry_at=_moment(execution.attempt_at) if retrying else None,
        result=execution.result,
        error=execution.error,
        plan_id=execution.plan_id,
        celery_id=execution.attempt_id if execution.work is Work.TASK else None,
    )


def describe_sent(schedule: Schedule) -> list[ExecutionView]:
    """Describes the executions whose plan or task has been sent, and so would outlast the schedule."""
    return [
        describe_execution(execution)
        for execution in schedule.open
        if execution.status is ExecutionStatus.RUNNING
        and (execution.reopening or not execution.awaits_worker)
    ]


def describe_stats(counts: Mapping[str, int]) -> ScheduleStatsView:
    outcomes = {status: counts.get(f"executions:{status}", 0) for status in ExecutionStatus if status.ended}
    ran = sum(outcomes.values()) - outcomes[ExecutionStatus.SKIPPED]
    return ScheduleStatsView(
        schedules={status: counts.get(f"schedules:{status}", 0) for status in ScheduleStatus},
        executions=outcomes,
        success_rate=outcomes[ExecutionStatus.SUCCESS] / ran if ran else None,
        mean_duration_ms=counts.get(DURATION, 0) / ran if ran else None,
    )


def _next_runs(schedule: Schedule) -> list[Millis]:
    spec, first = schedule.spec, schedule.next_run
    if first is None or schedule.deleted:
        return []
    left = _NEXT_RUNS if spec.max_executions is None else spec.max_executions - schedule.execution_count
    times = islice(spec.firings.all_after(first - 1), min(left, _NEXT_RUNS))
    return list(takewhile(lambda time: time <= (spec.ends or time), times))


def _moment(millis: Millis | None) -> datetime | None:
    return None if millis is None else moment(millis)
