"""Keeps each request on the control queue in Redis while a worker has it, in case that worker dies."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from celery import Celery

from executor.domain.errors import Refused, Unreachable
from executor.domain.task import POISON_LOSSES
from executor.infrastructure.celery.broker import broker_errors
from executor.infrastructure.celery.names import control_queue
from executor.infrastructure.ledger.codec import FORMAT
from executor.infrastructure.ledger.connection import Connection

POISONED = f"The request lost its worker {POISON_LOSSES} times running."


def stored_arguments(arguments: dict[str, Any]) -> str:
    return json.dumps({"format": FORMAT, "value": arguments}, default=str)


class Inbox:
    def __init__(self, connection: Connection, app: Celery) -> None:
        self._connection, self._app = connection, app
        self._queue = control_queue(connection.namespace)

    def keep(self, request_id: str, task: str, arguments: dict[str, Any]) -> bool:
        """False for poison."""
        tries = self._connection.run(
            "keep_request", id=request_id, task=task, arguments=stored_arguments(arguments)
        )
        return bool(tries <= POISON_LOSSES)

    def forget(self, request_id: str) -> None:
        self._connection.run("forget_request", id=request_id)

    @contextmanager
    def holding(self, request_id: str, task: str, arguments: dict[str, Any]) -> Iterator[None]:
        """The request is kept until it has an answer. A Redis that cannot be reached is no answer."""
        try:
            if not self.keep(request_id, task, arguments):
                raise Refused(POISONED)
            yield
        except Unreachable:
            raise
        except Exception:
            self.forget(request_id)
            raise
        self.forget(request_id)

    def resend(self) -> None:
        for request_id, task, arguments in self._connection.run("overdue_requests", queue=self._queue):
            kwargs = json.loads(arguments)["value"]
            with broker_errors():
                self._app.send_task(task, kwargs=kwargs, task_id=request_id, queue=self._queue)
