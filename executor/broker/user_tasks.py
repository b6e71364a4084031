"""Calls users' own Celery tasks, on Executor's broker and result store."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any
from uuid import UUID

from celery import Celery

from executor.broker.calls import Recall, TaskCall, TaskOutcome
from executor.broker.recall import recall
from executor.broker.wire import queue_entry, sent_event_entry
from executor.domain.events import Millis
from executor.domain.outcomes import StepError
from executor.ledger.admission import Message
from executor.ledger.celery_results import result_key
from executor.ledger.connection import Connection
from executor.ledger.errors import as_step_errors


class UserTasks:
    """What a `celery_task` step needs of the broker. Faults of Redis are raised as StepError."""

    def __init__(self, connection: Connection, app: Celery) -> None:
        self._connection, self._app, self._results = connection, app, Results(connection)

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

    def outcome(self, celery_id: str) -> TaskOutcome | None:
        """Returns how the task ended, or None if it has not."""
        with as_step_errors():
            return self._results.outcome(celery_id)


class Results:
    """Reads the results of users' Celery tasks, and calls such tasks back."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def outcome(self, celery_id: str) -> TaskOutcome | None:
        """Returns how the task ended, or None if it has not."""
        try:
            # The result is read as plain JSON, because Celery would build whatever exception it names.
            with self._connection.redis() as client:
                stored = json.loads(client.get(result_key(celery_id)) or "{}", object_hook=_unwrap)
        except ValueError:
            return TaskOutcome(None, "it has ended, but its result is not stored as JSON", final=True)
        match stored:
            case {"status": "SUCCESS", "result": result}:
                return TaskOutcome(result, at=_time_done(stored))
            case {"status": "REVOKED", "result": {"exc_type": "NotSent"}}:
                # A schedule could not queue the task, so there is nothing to recall.
                return TaskOutcome(None, _error_of(stored), final=True)
            case {"status": "FAILURE" | "REVOKED" as status}:
                error, revoked = _error_of(stored) or status, status == "REVOKED"
                return TaskOutcome(None, error, at=_time_done(stored), final=revoked, revoked=revoked)
        return None

    def recall(self, celery_id: str, queue: str) -> Recall:
        """Keeps the task from starting, if it has not started.

        This does not wait for the workers' replies. Call it again until the answer is clear.
        """
        return recall(self._connection, celery_id, queue, partial(self.outcome, celery_id))


def _unwrap(fields: dict[str, Any]) -> Any:
    """Returns the JSON form of a value that Celery has wrapped with its type, such as a time or a Decimal."""
    match fields:
        case {"__type__": "uuid", "__value__": {"hex": str(digits)}} if len(fields) == 2:
            return str(UUID(digits))
        case {"__type__": _, "__value__": value} if len(fields) == 2:
            return value
    return fields


def _error_of(stored: dict[str, Any]) -> str | None:
    match stored:
        case {"result": {"exc_type": kind, "exc_message": message}}:
            parts = message if isinstance(message, list) else [message]
            return (
                f"{kind}: {', '.join(part if isinstance(part, str) else json.dumps(part) for part in parts)}"
            )
    return None


def _time_done(stored: dict[str, Any]) -> Millis | None:
    with suppress(KeyError, TypeError, ValueError):
        done = datetime.fromisoformat(stored["date_done"])
        return round(done.replace(tzinfo=done.tzinfo or UTC).timestamp() * 1000)
    return None
