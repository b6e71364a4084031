"""Renews the leases of this worker's requests, and wakes a worker when a request waits."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress

from celery.worker import state

from executor.broker.inbox import RequestLease
from executor.client.system import System
from executor.engine.upkeep.service import Service

# The longest delay before a request of a lower priority, or a postponed one that is due, is noticed.
_POLL_SECONDS = 0.1
_FIRST_PAUSE_SECONDS = 0.002


class RequestWatcher:
    def __init__(self, system: System, queues: Callable[[], Collection[str]]) -> None:
        self._inbox, self._queues = system.own_inbox(), queues
        self._renew_every, self._renewed_at = system.settings.lease_seconds / 4, time.monotonic()
        self._pause = _FIRST_PAUSE_SECONDS

    def service(self) -> Service:
        return Service(
            "request-watcher",
            _POLL_SECONDS,
            self._watch,
            has_own_connections=True,
            runs_through_shutdown=True,
        )

    def _watch(self) -> float:
        """Returns the seconds to pause before the next round."""
        self._renew_leases()
        if self._inbox.queue in self._queues() and not self._inbox.wake():
            self._inbox.wait_for_message(_POLL_SECONDS)
            self._pause = _FIRST_PAUSE_SECONDS
            return 0
        # A wait in Redis would end at once while the queue has a message, so pause here, longer each time.
        pause, self._pause = self._pause, min(self._pause * 2, _POLL_SECONDS)
        return pause

    def _renew_leases(self) -> None:
        if (now := time.monotonic()) - self._renewed_at >= self._renew_every:
            if ids := _leased_ids():
                self._inbox.renew(ids)
            self._renewed_at = now


def _leased_ids() -> list[str]:
    """Returns the requests that Celery says the pool has. So a request that Celery drops loses its lease."""
    while True:
        with suppress(RuntimeError):  # Another thread has changed one of the sets.
            requests = {*state.reserved_requests, *state.active_requests}
            return [lease.id for request in requests if (lease := RequestLease.of(request.message))]
