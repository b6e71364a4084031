"""Keeps alive the leases of the stages that this process runs."""

import logging
import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from executor.application.ports import Tasks
from executor.domain.events import Millis

log = logging.getLogger(__name__)
_HEAR_SECONDS = 0.5


@dataclass
class Lease:
    task_id: str
    token: str = field(default_factory=lambda: secrets.token_hex(8))
    end: Millis = 0
    terminated: bool = False

    def extend(self, end: Millis) -> None:
        self.end = max(self.end, end)


class Leases:
    """One thread renews them all, in one script, and so hears of a stage that is to be terminated."""

    def __init__(self, tasks: Tasks, lease_seconds: float) -> None:
        self._tasks, self._interval = tasks, min(lease_seconds / 3, _HEAR_SECONDS)
        self._held: dict[str, Lease] = {}
        self._lock = threading.Lock()
        self._renewing_in: int | None = None

    @contextmanager
    def hold(self, task_id: str) -> Iterator[Lease]:
        lease = Lease(task_id)
        with self._lock:
            # A thread does not survive the fork of a pool process.
            if self._renewing_in != os.getpid():
                self._renewing_in = os.getpid()
                threading.Thread(target=self._renew_for_ever, name="leases", daemon=True).start()
        self._held[lease.token] = lease
        try:
            yield lease
        finally:
            del self._held[lease.token]

    def _renew_for_ever(self) -> None:
        failing = False
        while True:
            time.sleep(self._interval)
            if not (held := self._held.copy()):
                continue
            try:
                ends = self._tasks.renew({token: lease.task_id for token, lease in held.items()})
            except Exception as error:  # The thread must outlive any fault; the next round may succeed.
                if not failing:
                    log.warning("Leases are not being renewed: %s", error)
                failing = True
                continue
            failing = False
            for token, end in ends.items():
                held[token].terminated |= end is None
                held[token].extend(end or 0)
