"""What a service is, and the thread that runs one."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TypeVar

from executor.engine.upkeep.faults import FaultLog
from executor.engine.upkeep.leader import LeaderLease

T = TypeVar("T")


@dataclass(frozen=True)
class Service:
    """A job that a worker repeats in the background. It must be safe when several workers run it at once."""

    name: str
    # The seconds between the end of one round and the start of the next.
    interval: float
    # Runs one round. It may return the seconds until there is more to do, to run again before the interval.
    run: Callable[[], float | None]
    # Called once, after the last round.
    on_stop: Callable[[], object] | None = None
    # One worker is enough. Set this only if the job can wait some seconds after that worker dies.
    leader_only: bool = False
    # It uses none of the worker's connections, so the pool may fork in the middle of a round.
    has_own_connections: bool = False
    # It goes on during a shutdown, because the last stages and requests need it.
    runs_through_shutdown: bool = False


class ServiceThread(threading.Thread):
    """Runs one service. Each service has its own thread, so that one that is slow delays no other."""

    def __init__(
        self,
        service: Service,
        lease: LeaderLease | None = None,
        guard: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        """With a `lease`, only its holder runs the service. Each round runs inside `guard()`."""
        super().__init__(name=service.name, daemon=True)
        self.service, self._lease, self._guard = service, lease, guard
        self._stopping = threading.Event()
        self._faults = FaultLog(f"The service {service.name}")

    def run(self) -> None:
        interval, pause = self.service.interval, 0.0
        while not self._stopping.wait(pause):
            next_in = self._attempt(self._run_round)
            pause = interval if next_in is None else min(next_in, interval)
        if self._lease:
            self._attempt(self._lease.release)
        if self.service.on_stop:
            self._attempt(self.service.on_stop)

    def stop(self) -> None:
        """Asks the thread to end after its current round. `join` waits for that."""
        self._stopping.set()

    def _run_round(self) -> float | None:
        return self._lease.run_if_leader(self.service.run) if self._lease else self.service.run()

    def _attempt(self, work: Callable[[], T]) -> T | None:
        with self._guard():
            return self._faults.attempt(work)
