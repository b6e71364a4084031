"""The sender is another service. It submits plans with Celery's `send_task`, and never resends a request."""

import json
from dataclasses import replace
from typing import Any

from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError

from chaos.evidence import Sent
from chaos.plans import Spec, label_of
from chaos.processes import RedisServer
from executor import Unreachable


class Sender:
    def __init__(self, ledger: RedisServer) -> None:
        self._ledger: Any = ledger.client
        self._app = Celery("sender", broker=ledger.url, set_as_current=False)
        self._app.conf.broker_transport_options = {"max_retries": 0}
        self._sent: dict[str, Sent] = {}

    def send(self, spec: Spec, key: str | None = None) -> str:
        """Returns the request's Celery id, once the broker has taken it."""
        try:
            # Use a connection of its own, because Celery's pool is shared by all of a process's apps and
            # outlives them.
            with self._app.connection_for_write() as connection:
                options = {"queue": "executor.control", "connection": connection, "retry": False}
                request: str = self._app.send_task("executor.submit_plan", [spec], {"key": key}, **options).id
        except (OperationalError, RedisError) as error:
            raise Unreachable(str(error)) from error
        self._sent[request] = Sent(request, label_of(spec))
        return request

    def answer(self, request: str) -> Sent:
        if not (sent := self._sent[request]).answered:
            try:
                stored = json.loads(self._ledger.get(f"celery-task-meta-{request}") or "{}")
            except RedisError as error:
                raise Unreachable(str(error)) from error
            if stored.get("status") == "SUCCESS":
                self._sent[request] = replace(sent, plan=stored["result"])
            elif stored.get("status") in ("FAILURE", "REVOKED"):
                self._sent[request] = replace(sent, error=str(stored["result"]))
        return self._sent[request]

    def answers(self) -> list[Sent]:
        return [self.answer(request) for request in list(self._sent)]
