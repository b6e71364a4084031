"""Builds the Celery messages of schedules. The script that records an attempt also sends its message."""

from collections.abc import Callable

from celery import Celery

from executor.broker.wire import queue_entry, wakeup
from executor.domain.schedule.execution import Execution, Work
from executor.domain.schedule.spec import TaskSpec
from executor.domain.schedule.state import Schedule
from executor.domain.spec import Priority
from executor.domain.view import moment
from executor.ledger.celery_names import RUN_SCHEDULED_PLAN, control_queue, wakeup_queue
from executor.ledger.celery_results import result_key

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
        try:
            self._check_task_name(schedule.spec.task.name)
        except ValueError as error:
            message["refusal"] = str(error)
        return message | self._task_call(schedule, execution, schedule.spec.task)

    def _plan_request(self, schedule: Schedule, execution: Execution) -> dict[str, object]:
        id = execution.attempt_id
        kwargs = {"execution_id": execution.execution_id, "retry_count": execution.retry_count}
        request = self._app.amqp.as_task_v2(id, RUN_SCHEDULED_PLAN, (), kwargs, **_shown_as(schedule))
        # The script puts the request straight into the inbox, so only a wake-up is queued.
        return wakeup(self._wakeups) | {
            "request": {"id": id, "body": queue_entry(request, self._control)["body"]}
        }

    def _task_call(self, schedule: Schedule, execution: Execution, task: TaskSpec) -> dict[str, object]:
        call = self._app.amqp.as_task_v2(
            execution.attempt_id,
            task.name,
            task.args,
            task.kwargs,
            expires=moment(execution.deadline or 0),
            # This has no default, because Celery would then ignore the task's own time limit.
            time_limit=schedule.spec.timeout,
            **_shown_as(schedule),
        )
        call.headers.update(
            idempotency_key=execution.execution_id,
            schedule_id=schedule.id,
            scheduled_for=moment(execution.scheduled_for),
            payload=schedule.spec.payload,
        )
        return queue_entry(call, task.queue, _LOW if schedule.spec.priority is Priority.LOW else 0)


def _shown_as(schedule: Schedule) -> dict[str, str]:
    """Returns what Flower and the logs show in place of the arguments."""
    return {"argsrepr": f"schedule {schedule.spec.name}", "kwargsrepr": "{}"}
