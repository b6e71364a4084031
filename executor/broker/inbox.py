"""The inbox of requests: the Celery messages on the control queue, such as one that submits a plan.

kombu's BRPOP would lose a message if its worker died. So one script takes a request off the queue and leases
it, and the ledger keeps the request until it has a result. Workers' consumers receive only wake-ups, which
carry nothing and are safe to lose. A worker takes one request for each wake-up.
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

POISONED = f"The request lost its worker {POISON_LOSSES} times in a row."
# The name of the Celery message property that contains the request's lease.
LEASE = "executor_lease"
# Two fields of the hash at a request's `applied` key. The others are identities of schedules.
_CHOSEN, _PLAN = "chosen", "plan"
_REFUND_AGAIN_SECONDS = 0.25


@dataclass(frozen=True)
class Kept:
    """A request that the ledger keeps, as a worker takes it."""

    id: str
    # The message in kombu's format, unless its sender pushed something else.
    message: bytes
    tries: int
    first_try: Millis


@dataclass(frozen=True)
class RequestLease:
    """What the worker's pool needs to know about a request that it runs."""

    id: str
    tries: int
    wants_result: bool = True
    # The key that records what the request has done. Messages with the same Celery id, task and arguments
    # share it, so that a duplicate does nothing twice.
    applied: str | None = None

    @classmethod
    def of(cls, request: Any) -> "RequestLease | None":
        """Returns the lease in a Celery task's context or message, or None if that is not a request."""
        fields = (getattr(request, "properties", None) or {}).get(LEASE)
        return cls(**fields) if fields else None

    @property
    def poisoned(self) -> bool:
        """Whether the request has lost its worker so often that it may be what kills them."""
        return self.tries > POISON_LOSSES


class Inbox:
    def __init__(self, connection: Connection, app: Celery) -> None:
        self._connection, self._app = connection, app
        self.queue, self.wakeups = control_queue(connection.namespace), wakeup_queue(connection.namespace)
        self._lists = lists_of(self.queue)
        # New messages and kept requests take turns, so that neither starves the other.
        self._new_first = cycle([False, True])

    def wake(self) -> bool:
        """Wakes a worker if a request is waiting. Returns whether one is."""
        return bool(self._connection.run("broker/wake", lists=self._lists, wakeup=wakeup(self.wakeups)))

    def wait_for_message(self, seconds: float) -> None:
        """Waits until a message of the default priority is queued, and leaves that in the queue."""
        with self._connection.redis() as client:
            move = "BLMOVE", self.queue, self.queue, "RIGHT", "RIGHT", seconds
            client.execute_command(*move, **{NEVER_DECODE: True})

    def take(self) -> Kept | None:
        """Leases the next request, if there is one."""
        id: str | None = self._connection.run(
            "broker/take",
            lists=self._lists,
            wakeup=wakeup(self.wakeups),
            id=token_hex(8),
            new_first=next(self._new_first),
        )
        return self._read(id) if id else None

    def renew(self, ids: Sequence[str]) -> None:
        """Renews the leases of these requests."""
        self._connection.run("broker/renew", ids=ids)

    def postpone(self, id: str, delay: timedelta) -> None:
        """Gives a request back until `delay` has passed, and forgets its tries."""
        self._connection.run("broker/postpone", id=id, delay=millis(delay.total_seconds()) + 1)

    def line_up(self, id: str, *, has_room: bool) -> bool:
        """Returns whether a request that fetches tenants may start now. If not, it is postponed.

        Such requests start in the order in which they came.
        """
        return bool(self._connection.run("broker/may_start_fetch", id=id, has_room=has_room))

    def excuse(self, id: str) -> None:
        """Takes back the count of a try that an outage ended, because no worker was lost in it.

        This returns at once. A thread tells Redis when that is back.
        """
        nonce = token_hex(8)

        def send_until_stored() -> None:
            while True:
                try:
                    self._connection.run("broker/refund_try", id=id, nonce=nonce)
                    return
                except ExecutorError as error:
                    if not is_outage(error):
                        return
                time.sleep(_REFUND_AGAIN_SECONDS)

        threading.Thread(target=send_until_stored, name="refund-try", daemon=True).start()

    def is_revoked(self, celery_id: str) -> bool:
        """Looks for a REVOKED result. A worker remembers only the revokes that it has heard itself."""
        # The sender chose the id, so anything may be stored under it.
        with self._connection.redis() as client, suppress(ValueError, LookupError, TypeError):
            return bool(json.loads(client.get(result_key(celery_id)))["status"] == states.REVOKED)
        return False

    def answer(self, lease: RequestLease, celery_id: str, result: str, *, succeeded: bool) -> str | None:
        """Stores a request's result, and forgets the request.

        If the request failed after it had made a plan, this does neither, and returns the plan's id.
        """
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
        """Forgets a message that has no Celery id to store a result under."""
        self.answer(RequestLease(id, tries=0, wants_result=False), celery_id="", result="", succeeded=False)

    def applied_key(self, digest: str) -> str:
        return self._connection.key("applied", digest)

    def applied(self, lease: RequestLease) -> dict[str, str]:
        """Returns what the request has done: the ids of schedules by identity, or the id of its plan."""
        with self._connection.redis() as client:
            return {name: id for name, id in client.hgetall(lease.applied).items() if name != _CHOSEN}

    def plan_of(self, lease: RequestLease) -> str | None:
        """Returns the id of the plan that an earlier try made."""
        return self.applied(lease).get(_PLAN)

    def chosen(self, lease: RequestLease) -> list[str] | None:
        """Returns the ids of the schedules that an earlier try chose."""
        with self._connection.redis() as client:
            stored = client.hget(lease.applied, _CHOSEN)
        return None if stored is None else list(json.loads(stored))

    def choose(self, lease: RequestLease, ids: list[str]) -> list[str]:
        """Records which schedules the request is about. Returns the first choice that any try has made."""
        stored = self._connection.run(
            "broker/choose", id=lease.id, applied=lease.applied, chosen=json.dumps(ids)
        )
        return list(json.loads(stored))

    def _read(self, id: str) -> Kept | None:
        with self._connection.redis() as client:
            # Read as bytes, because a sender may have pushed something that is not text.
            stored = client.execute_command(
                "HGETALL", self._connection.key("request", id), **{NEVER_DECODE: True}
            )
        if not stored:  # The worker that had the request before has just answered it.
            return None
        message = self._message_of_call(id, stored) if b"task" in stored else stored.get(b"message", b"")
        return Kept(id, message, int(stored.get(b"tries", 1)), int(stored.get(b"first_try", 0)))

    def _message_of_call(self, celery_id: str, stored: dict[bytes, bytes]) -> Any:
        """Builds the message of a request that an earlier release stored as a task's name and arguments."""
        kwargs = json.loads(stored[b"arguments"])["value"]
        task = self._app.amqp.as_task_v2(celery_id, stored[b"task"].decode(), (), kwargs)
        return queue_entry(task, self.queue)["body"]
