"""The Celery messages of schedules, which the script that records an attempt sends."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from celery import Celery

from executor.broker.wire import queued, wakeup
from executor.domain.schedule.execution import Execution, Work
from executor.domain.schedule.state import Schedule
from executor.domain.spec import Priority
from executor.domain.view import moment
from executor.ledger.celery_names import RUN_SCHEDULED_PLAN, control_queue, wakeup_queue
from executor.ledger.celery_results import result_key

# Celery's lowest, which the task's own retries inherit. A high priority goes to the queue's head.
_LOW = 9


class Messages:
    def __init__(self, app: Celery, namespace: str, check_task_name: Callable[[str], object]) -> None:
        self._app, self._control, self._check_task_name = app, control_queue(namespace), check_task_name
        self._wakeups = wakeup_queue(namespace)

    def of(self, schedule: Schedule, execution: Execution) -> dict[str, object]:
        """As `schedules/save` takes it."""
        spec, id = schedule.spec, execution.attempt_id
        common = {"result_key": result_key(id), "ahead": spec.priority in (Priority.URGENT, Priority.HIGH)}
        about: dict[str, Any] = {"argsrepr": f"schedule {spec.name}", "kwargsrepr": "{}"}
        if execution.work is Work.PLAN or spec.task is None:
            kwargs = {"execution_id": execution.execution_id, "retry_count": execution.retry_count}
            request = self._build(id, RUN_SCHEDULED_PLAN, (), kwargs, self._control, **about)
            # It goes straight to the inbox, so only a wake-up is queued.
            return common | wakeup(self._wakeups) | {"request": {"id": id, "body": request["body"]}}
        try:
            self._check_task_name(spec.task.name)
        except ValueError as error:
            common["refusal"] = str(error)
        return common | self._build(
            id,
            spec.task.name,
            spec.task.args,
            spec.task.kwargs,
            spec.task.queue,
            priority=_LOW if spec.priority is Priority.LOW else 0,
            headers={
                "idempotency_key": execution.execution_id,
                "schedule_id": schedule.id,
                "scheduled_for": moment(execution.scheduled_for),
                "payload": spec.payload,
            },
            expires=moment(execution.deadline or 0),
            # Given one, Celery ignores the limit that the task has of its own.
            time_limit=spec.timeout,
            **about,
        )

    def _build(
        self,
        id: str,
        name: str,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        queue: str,
        priority: int = 0,
        headers: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> dict[str, object]:
        task = self._app.amqp.as_task_v2(id, name, args, kwargs, **options)
        task.headers.update(headers or {})
        return queued(task, queue, priority)
