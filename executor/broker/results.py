"""Reads the results of users' Celery tasks from Executor's result store."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any
from uuid import UUID

from executor.broker import lists
from executor.broker.calls import Recall, TaskOutcome
from executor.domain.events import Millis
from executor.ledger.celery_results import result_key
from executor.ledger.connection import Connection


class Results:
    """Reads the results of users' Celery tasks, and calls such tasks back."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self.address = connection, connection.address

    def outcome(self, celery_id: str) -> TaskOutcome | None:
        """Returns how the task ended, or None if it has not."""
        try:
            with self._connection.redis() as client:
                return outcome_of(parse_json(client.get(result_key(celery_id)) or "{}"))
        except ValueError:
            return TaskOutcome(None, "it has ended, but its result is not stored as JSON", final=True)

    def is_untaken(self, celery_id: str, queue: str, *, thorough: bool = False) -> bool:
        """Tells whether the task is still where Executor put it. `lists.is_untaken` explains `thorough`."""
        with self._connection.redis() as client:
            return lists.is_untaken(client, [queue], celery_id, thorough=thorough)

    def recall(self, celery_id: str, queue: str) -> Recall:
        """Keeps the task from starting, if it has not started.

        This does not wait for the workers' replies. Call it again until the answer is clear.
        """
        from executor.broker.recall import recall

        return recall(self._connection, celery_id, queue, partial(self.outcome, celery_id))


def parse_json(stored: str | bytes) -> Any:
    """Reads a result as plain data, because Celery would build whatever exception it names."""
    return json.loads(stored, object_hook=_unwrap)


def outcome_of(stored: Any) -> TaskOutcome | None:
    """Returns how a task ended, given its entry in a result store, or None if it has not."""
    match stored:
        case {"status": "SUCCESS", "result": result}:
            return TaskOutcome(result, at=_time_done(stored))
        case {"status": "REVOKED", "result": {"exc_type": "NotSent"}}:
            # There is nothing to recall.
            return TaskOutcome(None, _error_of(stored), final=True, unsent=True)
        case {"status": "FAILURE"}:
            return TaskOutcome(None, _error_of(stored) or "FAILURE", _time_done(stored))
        case {"status": "REVOKED"}:
            error = _error_of(stored) or "REVOKED"
            discarded = error in ("TaskRevokedError: expired", "TaskRevokedError: terminated")
            return TaskOutcome(None, error, _time_done(stored), final=True, revoked=True, discarded=discarded)
    return None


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
