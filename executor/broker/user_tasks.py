"""Calls users' own Celery tasks, on Executor's broker and result store or on those of a named app."""

from collections.abc import Mapping

from celery import Celery

from executor.broker.apps.app import CeleryApp
from executor.broker.apps.errors import AppError
from executor.broker.calls import Recall, TaskCall, TaskOutcome
from executor.broker.results import Results
from executor.broker.wire import queue_entry, sent_event_entry
from executor.domain.outcomes import StepError
from executor.ledger.admission import Message
from executor.ledger.connection import Connection
from executor.ledger.errors import as_step_errors
from executor.settings.celery_apps import CeleryAppSettings


class UserTasks:
    """What a `celery_task` step needs of the broker. Faults of Redis are raised as StepError."""

    def __init__(self, connection: Connection, app: Celery, apps: Mapping[str, CeleryAppSettings]) -> None:
        self._connection, self._app, self._results = connection, app, Results(connection)
        self.apps, self._built = apps, dict[str, CeleryApp]()

    def app(self, name: str) -> CeleryApp:
        """Returns the named app, or raises AppError."""
        if name not in self.apps:
            raise AppError(f"this worker's settings have no app '{name}'", transient=False)
        return self._built.get(name) or self._built.setdefault(name, CeleryApp(name, self.apps[name]))

    def message(self, call: TaskCall) -> Message:
        """Returns the message that calls the task. The commit that records the call sends it."""
        with as_step_errors(), self._connection.redis() as client:
            kind = client.type(call.queue)
        if kind not in ("list", "none"):
            raise StepError(f"the queue {call.queue} is a Redis {kind}", code="WRONG_TYPE")
        task = self._app.amqp.as_task_v2(
            call.id,
            call.name,
            call.args,
            call.kwargs,
            expires=call.seconds,
            # Flower and the logs show these in place of the arguments, which may contain secrets.
            argsrepr=call.about,
            kwargsrepr="{}",
            create_sent_event=True,
        )
        task.headers["idempotency_key"] = call.idempotency_key
        task.headers.update(call.trace.headers if call.trace else {})
        return queue_entry(task, call.queue) | sent_event_entry(
            task.sent_event, call.queue, self._connection.database
        )

    def recall(self, celery_id: str, queue: str) -> Recall:
        with as_step_errors():
            return self._results.recall(celery_id, queue)

    def is_untaken(self, celery_id: str, queue: str, *, thorough: bool) -> bool:
        with as_step_errors():
            return self._results.is_untaken(celery_id, queue, thorough=thorough)

    def outcome(self, celery_id: str) -> TaskOutcome | None:
        """Returns how the task ended, or None if it has not."""
        with as_step_errors():
            return self._results.outcome(celery_id)
