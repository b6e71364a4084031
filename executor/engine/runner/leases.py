"""Renews the leases of the stages that this process runs."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from executor.ledger.claims import Lease
from executor.ledger.tasks import Tasks

log = logging.getLogger(__name__)
# A running step learns of a terminate within this time.
_RENEW_SECONDS = 0.5


class Leases:
    """One thread renews all the leases with one script, whose answer also says which stages to terminate."""

    def __init__(self, tasks: Tasks, lease_seconds: float) -> None:
        self._tasks, self._interval = tasks, min(lease_seconds / 3, _RENEW_SECONDS)
        self._held: dict[str, Lease] = {}
        self._lock = threading.Lock()
        self._renewing_pid: int | None = None

    @contextmanager
    def leased(self, task_id: str) -> Iterator[Lease]:
        """Yields a new lease, which is renewed until the block ends."""
        lease = Lease(task_id)
        with self._lock:
            # A thread does not survive a fork, so each pool process starts its own.
            if self._renewing_pid != os.getpid():
                threading.Thread(target=self._renew_until_idle, name="leases", daemon=True).start()
                self._renewing_pid = os.getpid()
            self._held[lease.token] = lease
        try:
            yield lease
        finally:
            del self._held[lease.token]

    def _renew_until_idle(self) -> None:
        failing = False
        while True:
            time.sleep(self._interval)
            with self._lock:
                # The thread ends when it is idle, so that a closed client leaves none behind.
                if not (held := self._held.copy()):
                    self._renewing_pid = None
                    return
            try:
                ends = self._tasks.renew(held.values())
            except Exception as error:  # The thread must outlive any fault; the next round may succeed.
                if not failing:
                    log.warning("Leases are not being renewed: %s", error)
                failing = True
                continue
            failing = False
            for token, renewed in ends.items():
                # A forced cancel or rollback brings the end forward.
                held[token].end = renewed.end
                held[token].terminated |= renewed.terminated
                held[token].forced |= renewed.forced
