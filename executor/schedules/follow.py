"""Brings a schedule's executions up to date with the plans and tasks that they started."""

from collections.abc import Callable
from contextlib import suppress

from executor.domain import limits
from executor.domain.errors import NotFound, Refused
from executor.domain.events import Millis
from executor.domain.failure import OUTCOME_UNKNOWN, REQUIRES
from executor.domain.hook import Hook
from executor.domain.plan.control import control
from executor.domain.request import BY_SCHEDULE, Action, Request
from executor.domain.schedule.attempts import AttemptResult, conclude, settle
from executor.domain.schedule.execution import Execution, Work, schedule_id_of
from executor.domain.schedule.state import Schedule
from executor.domain.states import ExecutionStatus, PlanStatus
from executor.domain.text import abridged
from executor.engine.actions import on_plan
from executor.ledger.plan_record import PlanRecord
from executor.schedules.engine import ScheduleEngine
from executor.schedules.task_results import task_result
from executor.status.plans import shown_counts

# A schedule retries no Task that failed with one of these codes. Each needs a person.
NOT_RETRIED = (OUTCOME_UNKNOWN, REQUIRES)


def follow(engine: ScheduleEngine, schedule: Schedule, now: Millis) -> None:
    """Records how the running executions have ended, and starts the retries and queued ones that are due."""
    observe(engine, schedule, now, ExecutionStatus.RUNNING, ExecutionStatus.RETRYING)
    settle(schedule, now)


def observe(engine: ScheduleEngine, schedule: Schedule, now: Millis, *statuses: ExecutionStatus) -> None:
    """Records the outcome of each execution that has one of these statuses, if it has an outcome."""
    for execution_id in [
        execution.execution_id for execution in schedule.open if execution.status in statuses
    ]:
        # An earlier outcome may have failed the schedule, and ended this execution with it.
        if execution := schedule.execution(execution_id):
            if execution.work is Work.TASK:
                outcome = task_result(engine, schedule.spec.task, execution, now)
            else:
                outcome = _plan_outcome(engine, execution, now)
            if outcome:
                conclude(schedule, execution, outcome, now)


def requester_of(execution_id: str) -> str:
    """Returns the name under which an execution acts in the events of its plan."""
    return BY_SCHEDULE + schedule_id_of(execution_id)


def ask_plan(
    engine: ScheduleEngine, plan_id: str, request: Request, is_still_wanted: Callable[[], bool] = lambda: True
) -> None:
    """Stores a request on the plan, if its state allows that. The workers carry it out.

    `is_still_wanted` is called after the plan has been read, and can withdraw the request.
    """

    def decide(record: PlanRecord) -> None:
        if is_still_wanted():
            control(record.plan, record.tally, request)

    with suppress(Refused, NotFound):
        on_plan(engine, plan_id, decide)


def stored(engine: ScheduleEngine, execution_id: str) -> Execution | None:
    """Returns the execution as the ledger has it now, or None if it is not open."""
    found = engine.schedules.read([schedule_id_of(execution_id)]).schedules
    return found[0].execution(execution_id) if found else None


def can_retry(record: PlanRecord) -> bool:
    """Tells whether a schedule has something to retry. A failed gate or an unknown outcome needs a person."""
    plan, hook_failures = record.plan, (task.failure for task in record.tally.hooks.values())
    if plan.rolled_back or plan.was_cancelled or plan.hooks.failure_of(Hook.GATES):
        return False
    if plan.hooks.failure:
        return not any(failure and failure.code == OUTCOME_UNKNOWN for failure in hook_failures)
    left_out = sum(cause.count for cause in record.causes if cause.code in NOT_RETRIED)
    return record.tally.to_retry > left_out


def _timeout_result(execution: Execution, now: Millis, why: str) -> AttemptResult | None:
    if not execution.is_overdue(now):
        return None
    return AttemptResult(execution.deadline or now, execution.result, why)


def _plan_outcome(engine: ScheduleEngine, execution: Execution, now: Millis) -> AttemptResult | None:
    overdue, by = (
        _timeout_result(execution, now, "no worker took up its plan"),
        requester_of(execution.execution_id),
    )
    if execution.plan_id is None:
        return overdue
    try:
        record = engine.plans.get(execution.plan_id)
    except NotFound:
        return AttemptResult(now, error=f"plan {execution.plan_id} is no longer kept", final=True)
    plan = record.plan
    if plan.ended_at is None:
        if overdue:
            reason = f"execution {execution.execution_id} timed out"
            cancel = Request(Action.CANCEL, by, now, reason, terminate=True)
            # A later attempt may have reopened the plan since this execution was read.
            ask_plan(engine, plan.id, cancel, lambda: stored(engine, execution.execution_id) == execution)
        elif plan.status is PlanStatus.READY:
            ask_plan(engine, plan.id, Request(Action.START, by, now))
        return None
    # An end after `now` is left to the next poll, or the next attempt would seem to begin before it.
    if execution.reopening or plan.ended_at > now:
        return None
    if execution.awaits_worker and plan.ended_at <= (execution.attempt_at or 0) and can_retry(record):
        # The plan's end is still that of the previous attempt.
        return overdue
    result = {"status": plan.status, "counts": shown_counts(record, plan.all_waves)}
    error = None if plan.status is PlanStatus.COMPLETED else _failure_summary(record)
    return AttemptResult(plan.ended_at, result, error, final=not can_retry(record))


def _failure_summary(record: PlanRecord) -> str:
    causes = [f"; {cause.count:,} x {cause.code}: {cause.message}" for cause in record.causes[:1]]
    causes += [f"; {failure}"] if (failure := record.plan.hooks.failure) else []
    return abridged(f"plan {record.plan.id} is {record.plan.status}{''.join(causes)}", limits.REASON_LENGTH)
