"""One script takes each request off the control queue and keeps it, until it has its result.

kombu's BRPOP would lose a message with the worker that it was handed to. So workers consume wake-ups instead,
which carry nothing and may be lost, and take one request for each.
"""

import json
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import cycle
from secrets import token_hex
from typing import Any

from celery import Celery, states
from redis.client import NEVER_DECODE

from executor.broker.outage import is_outage
from executor.broker.wire import lists_of, queue_entry, wakeup
from executor.domain.errors import ExecutorError
from executor.domain.events import Millis
from executor.domain.task import POISON_LOSSES
from executor.ledger.celery_names import control_queue, wakeup_queue
from executor.ledger.celery_results import result_key
from executor.ledger.connection import Connection, millis

POISONED = f"The request lost its worker {POISON_LOSSES} times running."
# The property of a Celery message that holds its lease.
LEASE = "executor_lease"
# Fields at a request's `applied` key.
_CHOSEN, _PLAN = "chosen", "plan"
_REFUND_AGAIN_SECONDS = 0.25


@dataclass(frozen=True)
class Kept:
    """A request as a worker takes it."""

    id: str
    # As kombu keeps it in Redis, if the sender is sound.
    message: bytes
    tries: int
    first_try: Millis


@dataclass(frozen=True)
class RequestLease:
    """What goes with a request to the pool."""

    id: str
    tries: int
    wants_result: bool = True
    # The key of what the request has done. Messages with the same Celery id, task and arguments share it.
    applied: str | None = None

    @classmethod
    def of(cls, request: Any) -> "RequestLease | None":
        """`request` is Celery's context of a task, or its message."""
        fields = (getattr(request, "properties", None) or {}).get(LEASE)
        return cls(**fields) if fields else None

    @property
    def poisoned(self) -> bool:
        return self.tries > POISON_LOSSES


class Inbox:
    def __init__(self, connection: Connection, app: Celery) -> None:
        self._connection, self._app = connection, app
        self.queue, self.wakeups = control_queue(connection.namespace), wakeup_queue(connection.namespace)
        self._lists = lists_of(self.queue)
        # New messages and kept requests take turns, so that neither starves the other.
        self._new_first = cycle([False, True])

    def wake(self) -> bool:
        """Wakes a worker if a request waits, and returns whether one does."""
        return bool(self._connection.run("broker/wake", lists=self._lists, wakeup=wakeup(self.wakeups)))

    def wait_for_message(self, seconds: float) -> None:
        """Returns early for a message of the default priority, and leaves it where it is."""
        with self._connection.redis() as client:
            move = "BLMOVE", self.queue, self.queue, "RIGHT", "RIGHT", seconds
            client.execute_command(*move, **{NEVER_DECODE: True})

    def take(self) -> Kept | None:
        id: str | None = self._connection.run(
            "broker/take",
            lists=self._lists,
            wakeup=wakeup(self.wakeups),
            id=token_hex(8),
            new_first=next(self._new_first),
        )
        return self._read(id) if id else None

    def renew(self, ids: Sequence[str]) -> None:
        self._connection.run("broker/renew", ids=ids)

    def postpone(self, id: str, delay: timedelta) -> None:
        self._connection.run("broker/postpone", id=id, delay=millis(delay.total_seconds()) + 1)

    def line_up(self, id: str, *, has_room: bool) -> bool:
        """Whether a request that fetches tenants may start. If not, it has been postponed."""
        return bool(self._connection.run("broker/line_up", id=id, has_room=has_room))

    def excuse(self, id: str) -> None:
        """An outage has ended this try, so it is no lost worker. Redis is told once it is back."""
        nonce = token_hex(8)

        def send_until_stored() -> None:
            while True:
                try:
                    self._connection.run("broker/excuse", id=id, nonce=nonce)
                    return
                except ExecutorError as error:
                    if not is_outage(error):
                        return
                time.sleep(_REFUND_AGAIN_SECONDS)

        threading.Thread(target=send_until_stored, name="refund-try", daemon=True).start()

    def is_revoked(self, celery_id: str) -> bool:
        """A worker knows only of the revokes that it has heard, but each leaves this result."""
        # The sender chose the id, so anything may be stored under it.
        with self._connection.redis() as client, suppress(ValueError, LookupError, TypeError):
            return bool(json.loads(client.get(result_key(celery_id)))["status"] == states.REVOKED)
        return False

    def answer(self, lease: RequestLease, celery_id: str, result: str, *, succeeded: bool) -> str | None:
        """A failure is not stored for a request that has made a plan. Then that plan's id is returned."""
        plan_id: str | None = self._connection.run(
            "broker/answer",
            id=lease.id,
            applied=lease.applied,
            succeeded=succeeded,
            result_key=result_key(celery_id),
            result=result if lease.wants_result else None,
        )
        return plan_id

    def discard(self, id: str) -> None:
        """Forgets a message that has no Celery id to answer."""
        self.answer(RequestLease(id, tries=0, wants_result=False), celery_id="", result="", succeeded=False)

    def applied_key(self, digest: str) -> str:
        return self._connection.key("applied", digest)

    def applied(self, lease: RequestLease) -> dict[str, str]:
        """The ids of the schedules that the request has changed, by their identities; or that of its plan."""
        with self._connection.redis() as client:
            return {name: id for name, id in client.hgetall(lease.applied).items() if name != _CHOSEN}

    def plan_of(self, lease: RequestLease) -> str | None:
        """The id of the plan that an earlier try made."""
        return self.applied(lease).get(_PLAN)

    def chosen(self, lease: RequestLease) -> list[str] | None:
        """The ids of the schedules that an earlier try chose."""
        with self._connection.redis() as client:
            stored = client.hget(lease.applied, _CHOSEN)
        return None if stored is None else list(json.loads(stored))

    def choose(self, lease: RequestLease, ids: list[str]) -> list[str]:
        """Returns the choice that stands, which is the first."""
        stored = self._connection.run(
            "broker/choose", id=lease.id, applied=lease.applied, chosen=json.dumps(ids)
        )
        return list(json.loads(stored))

    def _read(self, id: str) -> Kept | None:
        with self._connection.redis() as client:
            # As bytes, because a sender may have pushed anything.
            stored = client.execute_command(
                "HGETALL", self._connection.key("request", id), **{NEVER_DECODE: True}
            )
        if not stored:  # The worker that had it before has just answered.
            return None
        message = self._message_of_call(id, stored) if b"task" in stored else stored.get(b"message", b"")
        return Kept(id, message, int(stored.get(b"tries", 1)), int(stored.get(b"first_try", 0)))

    def _message_of_call(self, celery_id: str, stored: dict[bytes, bytes]) -> Any:
        """An earlier release kept a request under its Celery id, as a task's name and keyword arguments."""
        kwargs = json.loads(stored[b"arguments"])["value"]
        task = self._app.amqp.as_task_v2(celery_id, stored[b"task"].decode(), (), kwargs)
        return queue_entry(task, self.queue)["body"]
