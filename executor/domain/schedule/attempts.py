"""The lifecycle of an execution: it starts, is retried, and ends."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

from executor.domain.events import EventType, Millis
from executor.domain.request import POLICY
from executor.domain.schedule.execution import Execution, FiringData, Work
from executor.domain.schedule.skips import skip_until
from executor.domain.schedule.spec import Overlap
from executor.domain.schedule.state import Schedule
from executor.domain.states import ExecutionStatus, ScheduleStatus
from executor.domain.values import format_duration

# A task needs a default time-out, in seconds: nothing else would end its execution if its worker died.
_TASK_TIMEOUT = 3600
# A busy worker has at least this many seconds to submit a plan, however short `catch_up` is.
_LEAST_WAIT_FOR_A_WORKER = 60
# In milliseconds.
_SHORTEST_POLL, _LONGEST_POLL = 200, 5000
_TOO_LATE = "catch_up: no worker took it up in time"
_SCHEDULE_FAILED = "the schedule failed"


@dataclass(frozen=True)
class AttemptResult:
    """How an attempt ended."""

    at: Millis
    result: Any = None
    error: str | None = None
    # No retry follows, because it would be of no use or against a person's will.
    final: bool = False


def start(schedule: Schedule, execution: Execution, now: Millis, **data: Unpack[FiringData]) -> None:
    execution = replace(execution, work=schedule.work, started_at=now)
    if execution.work is Work.EVENT:
        _end(schedule, replace(execution, status=ExecutionStatus.SUCCESS, duration_ms=0), now, **data)
    else:
        _begin_attempt(schedule, execution, now, **data)


def begin_reopening(schedule: Schedule, execution: Execution, now: Millis) -> None:
    """Records that a worker is about to retry the execution's plan, so the execution must stay open."""
    schedule.record(EventType.SCHEDULE_PLAN_RETRYING, now, **replace(execution, reopening=True).data)


def is_too_late(schedule: Schedule, execution: Execution, now: Millis) -> bool:
    """Tells whether the execution's attempt has waited too long to begin."""
    waited = (now - (execution.attempt_at or now)) / 1000
    return waited > max(schedule.spec.catch_up, _LEAST_WAIT_FOR_A_WORKER)


def adopt(schedule: Schedule, execution: Execution, plan_id: str, now: Millis) -> None:
    """Records that a worker has submitted or retried the execution's plan."""
    if execution.status is ExecutionStatus.RETRYING:
        # One copy of the request failed, and another got through after all.
        execution = _retry(schedule, execution, now)
    adopted = replace(execution, plan_id=plan_id, awaits_worker=False, reopening=False)
    schedule.record(EventType.SCHEDULE_PLAN_SUBMITTED, now, **adopted.data)


def conclude(schedule: Schedule, execution: Execution, outcome: AttemptResult, now: Millis) -> None:
    """Records how an attempt ended, and then ends the execution or schedules its retry."""
    # The attempt's failure is already on record.
    if execution.status is ExecutionStatus.RETRYING and outcome.error is not None:
        return
    # The outcome's time may come from another machine's clock, so it is kept within the execution's span.
    at = min(max(outcome.at, execution.started_at or 0), now)
    status, error = _judge(execution, outcome, at)
    execution = replace(
        execution,
        status=status,
        duration_ms=at - (execution.started_at or at),
        result=outcome.result,
        error=error,
        awaits_worker=False,
        reopening=False,
        timed_out=status is ExecutionStatus.TIMEOUT,
        deadline=None,
    )
    # A time-out cancels a plan for good. A task is retried, even if the time-out has revoked it.
    final = execution.work is Work.PLAN if execution.timed_out else outcome.final
    if error is None or final or not _may_retry(schedule, execution):
        _end(schedule, execution, now)
        return
    wait = round(schedule.spec.retry.backoff(execution.retry_count, 0) * 1000)
    due = max(at, execution.attempt_at or 0) + wait
    retrying = replace(execution, status=ExecutionStatus.RETRYING, attempt_at=due)
    _record_outcome(schedule, retrying, now, schedule.consecutive_failures, {})


def _judge(execution: Execution, outcome: AttemptResult, at: Millis) -> tuple[ExecutionStatus, str | None]:
    """Returns the status and the error of an attempt that ended at that time."""
    if outcome.error is None:
        return ExecutionStatus.SUCCESS, None
    if not execution.is_overdue(at):
        return ExecutionStatus.FAILED, outcome.error
    allowed = format_duration(((execution.deadline or 0) - (execution.attempt_at or 0)) / 1000)
    return ExecutionStatus.TIMEOUT, f"timed out after {allowed}: {outcome.error}"


def settle(schedule: Schedule, now: Millis) -> None:
    """Starts the retries and queued executions that are due, and drops those that are too late.

    Then it completes the schedule if nothing is left to do.
    """
    for execution_id in [execution.execution_id for execution in schedule.open]:
        if (execution := schedule.execution(execution_id)) is None or execution.reopening:
            continue
        retrying = execution.status is ExecutionStatus.RETRYING
        if (retrying or execution.awaits_worker) and is_too_late(schedule, execution, now):
            _drop(schedule, execution, now, _TOO_LATE)
        elif retrying and execution.work is not schedule.work:
            _drop(schedule, execution, now, f"the schedule no longer has a {execution.work}")
        elif retrying and now >= (execution.attempt_at or 0):
            _retry(schedule, execution, now)
        elif execution.status is ExecutionStatus.QUEUED and _may_leave_the_queue(schedule, execution):
            start(schedule, execution, now)
    if reason := _reason_to_complete(schedule, now):
        completed = {"schedule_status": ScheduleStatus.COMPLETED, "by": POLICY, "reason": reason}
        schedule.record(EventType.SCHEDULE_COMPLETED, now, **completed)


def drop_waiting(schedule: Schedule, now: Millis, reason: str) -> None:
    """Drops the executions that have not begun their attempt. The others are followed to their end."""
    for execution in schedule.open:
        untaken = execution.awaits_worker and not execution.reopening
        if untaken or execution.status is not ExecutionStatus.RUNNING:
            _drop(schedule, execution, now, reason, may_fail=False)


def next_look(schedule: Schedule, now: Millis) -> Millis | None:
    """Returns when to check the schedule next."""
    ends = schedule.spec.ends if schedule.status is ScheduleStatus.PAUSED else None
    times = [ends] if ends and not schedule.open else []
    for execution in schedule.open:
        if execution.attempt_at is not None:
            times.append(now + poll_delay(now - execution.attempt_at))
            times += [time for time in (execution.attempt_at, execution.deadline) if time and time > now]
    return min(times, default=None)


def poll_delay(age: Millis) -> Millis:
    """Returns the time until an attempt's next check. It is checked less often the longer it takes."""
    return min(max(abs(age) // 4, _SHORTEST_POLL), _LONGEST_POLL)


def _begin_attempt(
    schedule: Schedule, execution: Execution, now: Millis, **data: Unpack[FiringData]
) -> Execution:
    timeout = schedule.spec.timeout or (_TASK_TIMEOUT if execution.work is Work.TASK else None)
    task = schedule.spec.task if execution.work is Work.TASK else None
    running = replace(
        execution,
        status=ExecutionStatus.RUNNING,
        attempt_at=now,
        deadline=now + round(timeout * 1000) if timeout else None,
        duration_ms=None,
        awaits_worker=execution.work is Work.PLAN,
        app=task.app if task else None,
        waits=task.wait if task else True,
    )
    schedule.record(EventType.SCHEDULE_STARTED, now, **running.data, **data)
    return running


def _retry(schedule: Schedule, execution: Execution, now: Millis) -> Execution:
    return _begin_attempt(schedule, replace(execution, retry_count=execution.retry_count + 1), now)


def _may_retry(schedule: Schedule, execution: Execution) -> bool:
    """Tells whether retries are left. Once a schedule has stopped, only later triggers have any."""
    wanted = schedule.status is ScheduleStatus.ACTIVE or execution.number > schedule.latest_when_stopped
    return wanted and execution.retry_count < schedule.spec.retry.max_retries


def _may_leave_the_queue(schedule: Schedule, execution: Execution) -> bool:
    if schedule.spec.overlap is Overlap.ALLOW:
        return True
    return not any(other.started_at or other.number < execution.number for other in schedule.open)


def _drop(
    schedule: Schedule, execution: Execution, now: Millis, reason: str, *, may_fail: bool = True
) -> None:
    """Ends a waiting execution: as SKIPPED, or with its last failure if it was waiting for a retry."""
    dropped = replace(execution, awaits_worker=False, deadline=None)
    if execution.error is None:
        skipped = replace(dropped, status=ExecutionStatus.SKIPPED, started_at=None, firings=1, error=reason)
        schedule.record(EventType.SCHEDULE_SKIPPED, now, **skipped.data, reason=reason)
    else:
        took = now - (execution.started_at or now) if dropped.duration_ms is None else dropped.duration_ms
        error = f"{execution.error} (not retried: {reason})"
        status = ExecutionStatus.TIMEOUT if execution.timed_out else ExecutionStatus.FAILED
        failed = replace(dropped, status=status, duration_ms=took, error=error)
        _end(schedule, failed, now, may_fail=may_fail)


def _end(
    schedule: Schedule,
    execution: Execution,
    now: Millis,
    *,
    may_fail: bool = True,
    **data: Unpack[FiringData],
) -> None:
    failures = 0 if execution.status is ExecutionStatus.SUCCESS else schedule.consecutive_failures + 1
    most = schedule.spec.max_consecutive_failures
    too_many = most is not None and failures >= most
    if not (too_many and may_fail and schedule.status is ScheduleStatus.ACTIVE):
        _record_outcome(schedule, execution, now, failures, data)
        return
    skip_until(schedule, now + 1, now, _SCHEDULE_FAILED)
    reason = f"max_consecutive_failures ({most}) was reached"
    _record_outcome(
        schedule,
        execution,
        now,
        failures,
        {**data, "schedule_status": ScheduleStatus.FAILED, "reason": reason},
    )
    drop_waiting(schedule, now, _SCHEDULE_FAILED)


def _record_outcome(
    schedule: Schedule, execution: Execution, now: Millis, failures: int, data: Mapping[str, object]
) -> None:
    succeeded = execution.status is ExecutionStatus.SUCCESS
    # An execution that only emits an event also starts with that event, so it is not counted yet.
    starts_now = 1 if execution.work is Work.EVENT else 0
    schedule.record(
        EventType.SCHEDULE_EXECUTED if succeeded else EventType.SCHEDULE_FAILED,
        now,
        **execution.data,
        payload=schedule.spec.payload,
        will_retry=execution.status is ExecutionStatus.RETRYING,
        total_executions=schedule.execution_count + starts_now,
        consecutive_failures=failures,
        **data,
    )


def _reason_to_complete(schedule: Schedule, now: Millis) -> str | None:
    if schedule.open or schedule.next_run is not None:
        return None
    spec = schedule.spec
    if schedule.status is ScheduleStatus.PAUSED:
        return "end_date has passed" if spec.ends and now >= spec.ends else None
    if schedule.status is not ScheduleStatus.ACTIVE:
        return None
    if schedule.used_up:
        return f"max_executions ({spec.max_executions}) was reached"
    return "it has no more firings before end_date" if spec.end_date else "it has no more firings"
