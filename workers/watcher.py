"""A thread in each worker that renews the leases of its requests, and wakes a worker for those that wait."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from celery.worker import state

from executor.broker.inbox import Inbox, RequestLease
from workers.attempts import Attempts

# How soon a request of a lower priority, or a kept one that falls due, is noticed.
_LOOK_SECONDS = 0.1
_FIRST_PAUSE_SECONDS = 0.002


class RequestWatcher(threading.Thread):
    def __init__(self, inbox: Inbox, lease_seconds: float, takes_requests: Callable[[], bool]) -> None:
        super().__init__(name="requests", daemon=True)
        self._inbox, self._takes_requests = inbox, takes_requests
        self._renew_every, self._renewed_at = lease_seconds / 4, time.monotonic()
        self._attempts = Attempts("Watching for requests")

    def run(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            if self._attempts(self._round):
                pause = _FIRST_PAUSE_SECONDS
            else:
                time.sleep(pause)
                pause = min(pause * 2, _LOOK_SECONDS)

    def _round(self) -> bool:
        """Returns whether it has waited on Redis. It cannot while the control queue has a message."""
        self._renew()
        if not self._takes_requests() or self._inbox.wake():
            return False
        self._inbox.wait_for_message(_LOOK_SECONDS)
        return True

    def _renew(self) -> None:
        if (now := time.monotonic()) - self._renewed_at >= self._renew_every:
            if ids := _leased_ids():
                self._inbox.renew(ids)
            self._renewed_at = now


def _leased_ids() -> list[str]:
    """By Celery's own account of what the pool has, so a request that Celery drops loses its lease."""
    while True:
        with suppress(RuntimeError):  # Another thread has changed one of the sets.
            requests = {*state.reserved_requests, *state.active_requests}
            return [lease.id for request in requests if (lease := RequestLease.of(request.message))]
