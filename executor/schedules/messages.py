"""Builds the Celery messages of schedules. The script that records an attempt also sends its message."""

from collections.abc import Callable

from celery import Celery
from pydantic_core import to_jsonable_python

from executor.broker.calls import AppCall
from executor.broker.wire import queue_entry, wakeup
from executor.domain.events import Millis
from executor.domain.schedule.attempts import AttemptResult
from executor.domain.schedule.execution import Execution, Work
from executor.domain.schedule.spec import TaskSpec
from executor.domain.schedule.state import Schedule
from executor.domain.spec import Priority
from executor.domain.view import moment
from executor.ledger.celery_names import RUN_SCHEDULED_PLAN, control_queue, wakeup_queue
from executor.ledger.celery_results import result_key
from executor.schedules.app_calls import ATTEMPT, REPORT, Attempt, Report

# Celery's lowest priority, which the task's own retries inherit. Every firing goes to the queue's plain list,
# so that it reaches a worker with any `sep` and `priority_steps`. `urgent` and `high` go to its front.
_LOW = 9


class Messages:
    def __init__(self, app: Celery, namespace: str, check_task_name: Callable[[str], object]) -> None:
        self._app, self._check_task_name = app, check_task_name
        self._control, self._wakeups = control_queue(namespace), wakeup_queue(namespace)

    def of(self, schedule: Schedule, execution: Execution) -> dict[str, object]:
        """Returns the message that begins the execution's attempt, as `schedules/save` takes it."""
        message: dict[str, object] = {
            "result_key": result_key(execution.attempt_id),
            "ahead": schedule.spec.priority in (Priority.URGENT, Priority.HIGH),
        }
        if execution.work is Work.PLAN or schedule.spec.task is None:
            return message | self._plan_request(schedule, execution)
        task, refusal = schedule.spec.task, None
        try:
            self._check_task_name(task.name)
        except ValueError as error:
            message["refusal"] = refusal = str(error)
        if task.app:
            return _app_call(schedule, execution, task, refusal)
        return message | self._task_call(schedule, execution, task)

    def _plan_request(self, schedule: Schedule, execution: Execution) -> dict[str, object]:
        id = execution.attempt_id
        kwargs = {"execution_id": execution.execution_id, "retry_count": execution.retry_count}
        request = self._app.amqp.as_task_v2(id, RUN_SCHEDULED_PLAN, (), kwargs, **_shown_as(schedule))
        # The script puts the request straight into the inbox, so only a wake-up is queued.
        return wakeup(self._wakeups) | {
            "request": {"id": id, "body": queue_entry(request, self._control)["body"]}
        }

    def _task_call(self, schedule: Schedule, execution: Execution, task: TaskSpec) -> dict[str, object]:
        expires_at = _expiry(execution)
        call = self._app.amqp.as_task_v2(
            execution.attempt_id,
            task.name,
            task.args,
            task.kwargs,
            expires=expires_at and moment(expires_at),
            # This has no default, because Celery would then ignore the task's own time limit.
            time_limit=schedule.spec.timeout,
            **_shown_as(schedule),
        )
        call.headers.update(_headers(schedule, execution))
        return queue_entry(call, str(task.queue), _LOW if schedule.spec.priority is Priority.LOW else 0)


def _app_call(
    schedule: Schedule, execution: Execution, task: TaskSpec, refusal: str | None
) -> dict[str, object]:
    """Returns the call that a relay will send. One that is refused has ended from the start."""
    began_at, deadline = execution.attempt_at or 0, execution.deadline or 0
    call = AppCall(
        execution.attempt_id,
        task.name,
        task.args,
        task.kwargs,
        task.queue,
        _headers(schedule, execution),
        _shown_as(schedule)["argsrepr"],
        task.wait,
        _expiry(execution),
        schedule.spec.timeout,
    )
    ended = AttemptResult(began_at, error=f"NotSent: {refusal}", final=True) if refusal else None
    return {
        "app": task.app,
        "id": call.id,
        "attempt": ATTEMPT.encode(Attempt(call, began_at, deadline)),
        "report": REPORT.encode(Report(began_at, ended=ended)),
        "ended": ended is not None,
        "timeout": deadline - began_at,
    }


def _expiry(execution: Execution) -> Millis | None:
    # Nobody would learn that a task which is not awaited had expired.
    return execution.deadline if execution.waits else None


def _headers(schedule: Schedule, execution: Execution) -> dict[str, object]:
    return {
        "idempotency_key": execution.execution_id,
        "schedule_id": schedule.id,
        "scheduled_for": to_jsonable_python(moment(execution.scheduled_for)),
        "payload": schedule.spec.payload,
    }


def _shown_as(schedule: Schedule) -> dict[str, str]:
    """Returns what Flower and the logs show in place of the arguments."""
    return {"argsrepr": f"schedule {schedule.spec.name}", "kwargsrepr": "{}"}
