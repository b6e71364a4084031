"""Finds out how an attempt that calls a Celery task has ended, or what it waits for."""

from contextlib import suppress

from executor.broker.calls import Recall, TaskOutcome
from executor.broker.wording import OTHER_BACKEND, OTHER_BROKER, awaiting_worker
from executor.domain import limits
from executor.domain.events import Millis
from executor.domain.schedule.attempts import AttemptResult
from executor.domain.schedule.execution import Execution, Work
from executor.domain.schedule.spec import TaskSpec
from executor.domain.source import Source, TooLarge
from executor.domain.states import ExecutionStatus
from executor.domain.storable import plain_copy
from executor.schedules.engine import ScheduleEngine

# With these answers, the task is not given up yet. A result that has just come is read at the next poll.
NOT_OVER = (Recall.RUNNING, Recall.UNANSWERED, Recall.FINISHED)
# A message is not worth a word until it has waited this long.
UNTAKEN_MILLIS = 1000
# An overdue attempt on which no relay has reported for this long is given up.
_ABANDONED_MILLIS = 120_000


def task_result(
    engine: ScheduleEngine, task: TaskSpec | None, execution: Execution, now: Millis
) -> AttemptResult | None:
    """`task` is the schedule's task now, which an update may have changed since the attempt began."""
    if execution.app:
        return _reported_result(engine, execution.app, execution, now)
    ended = engine.results.outcome(execution.attempt_id)
    if not execution.waits:
        return result_of(ended, now) if ended and ended.unsent else AttemptResult(execution.attempt_at or now)
    name, queue = (task.name, task.queue or "") if task else ("the task", "")
    found, given_up = None, ended.revoked if ended else execution.is_overdue(now)
    # Neither its retry nor the next firing may start beside a task that is still running.
    if given_up and execution.status is ExecutionStatus.RUNNING:
        found = engine.results.recall(execution.attempt_id, queue)
    if found in NOT_OVER:
        return None
    if ended:
        return result_of(ended, now)
    if not given_up:
        return None
    untaken = found is Recall.NEVER_STARTED
    why = why_no_result(name, queue, engine.results.address, untaken=untaken, has_app=False)
    return AttemptResult(execution.deadline or now, execution.result, why)


def task_waits_for(engine: ScheduleEngine, task: TaskSpec | None, execution: Execution) -> str | None:
    """Says what keeps the execution's task from running. This asks only Executor's own Redis."""
    if execution.work is not Work.TASK or execution.status is not ExecutionStatus.RUNNING:
        return None
    if engine.app_calls.now() - (execution.attempt_at or 0) < UNTAKEN_MILLIS:
        return None
    if execution.app:
        if not (filed := engine.app_calls.read(execution.app, execution.attempt_id)):
            return None
        unsent = not (filed.report.sent or filed.report.ended)
        return (
            f"a beat or a worker to send its task to the app {execution.app}"
            if unsent
            else filed.report.waiting_for
        )
    if task and task.queue and engine.results.is_untaken(execution.attempt_id, task.queue):
        return awaiting_worker(task.name, task.queue, engine.results.address)
    return None


def result_of(ended: TaskOutcome, now: Millis) -> AttemptResult:
    error = ended.error and ended.error[: limits.REASON_LENGTH].encode(errors="replace").decode()
    return AttemptResult(ended.at or now, _storable(ended.result), error, ended.final)


def why_no_result(task: str, queue: str, broker: str, *, untaken: bool, has_app: bool) -> str:
    if untaken:
        why = f"no worker took {task} from the queue {queue}. Is one running on {broker}?"
        return why if has_app else f"{why} {OTHER_BROKER}"
    why = f"no result came for {task}, which was sent to the queue {queue} of {broker}"
    return why if has_app else f"{why} ({OTHER_BACKEND})"


def _reported_result(
    engine: ScheduleEngine, app: str, execution: Execution, now: Millis
) -> AttemptResult | None:
    """Returns what a relay has reported. Ends an overdue attempt that no relay looks after."""
    filed = engine.app_calls.read(app, execution.attempt_id)
    if filed and filed.report.ended:
        return filed.report.ended
    if not execution.is_overdue(now):
        return None
    deadline = execution.deadline or now
    if not filed:
        return AttemptResult(deadline, error="the record of its task is lost")
    if filed.report.sent and now - filed.report.at < _ABANDONED_MILLIS:
        return None
    what = "followed" if filed.report.sent else "sent"
    why = f"no beat or worker {what} its task. Does one have the app {app} in its settings?"
    filed.report.ended = AttemptResult(deadline, error=why)
    # The write keeps a slow relay from sending the task after all.
    return filed.report.ended if engine.app_calls.write(filed) else None


def _storable(result: object) -> object:
    with suppress(TooLarge):
        return plain_copy(result, (), Source(result), limits.RESULT_BYTES)
    return f"(not kept: it is larger than {limits.RESULT_BYTES // limits.KIB} KiB, or too deeply nested)"
