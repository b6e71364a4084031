"""Keeps each `executor.submit_plan` request in Redis while a worker has it, in case that worker dies."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from celery import Celery

from executor.domain.errors import Refused, Unreachable
from executor.domain.task import POISON_LOSSES
from executor.infrastructure.celery.broker import broker_errors
from executor.infrastructure.celery.names import SUBMIT_PLAN, control_queue
from executor.infrastructure.ledger.codec import FORMAT
from executor.infrastructure.ledger.connection import Connection


class Inbox:
    def __init__(self, connection: Connection, app: Celery) -> None:
        self._connection, self._app = connection, app
        self._queue = control_queue(connection.namespace)

    @contextmanager
    def holding(self, request_id: str, arguments: dict[str, Any]) -> Iterator[None]:
        """The request is kept until it has an answer. A Redis that cannot be reached is no answer."""
        stored = json.dumps({"format": FORMAT, "value": arguments}, default=str)
        try:
            if self._connection.run("keep_request", id=request_id, arguments=stored) > POISON_LOSSES:
                raise Refused(f"The request lost its worker {POISON_LOSSES} times running.")
            yield
        except Unreachable:
            raise
        except Exception:
            self._connection.run("forget_request", id=request_id)
            raise
        self._connection.run("forget_request", id=request_id)

    def resend(self) -> None:
        for request_id, arguments in self._connection.run("overdue_requests", queue=self._queue):
            kwargs = json.loads(arguments)["value"]
            with broker_errors():
                self._app.send_task(SUBMIT_PLAN, kwargs=kwargs, task_id=request_id, queue=self._queue)
