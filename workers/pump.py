"""A thread in each worker that sends what is due and recovers what is lost."""

import os
import threading
import time
from collections.abc import Callable, Collection
from functools import partial
from secrets import token_hex
from typing import TypeVar

from executor.client.system import System
from executor.engine import upkeep
from executor.engine.admit import admit
from executor.replay.replay import check_a_sample
from executor.schedules.tick import tick
from workers.attempts import Attempts

T = TypeVar("T")

_ADMIT_SECONDS = 0.05
_CHORES_SECONDS = 0.5
_REGISTER_SECONDS = 10

# A pool process that is forked in mid-round would inherit whatever locks the round held, for ever.
_round = threading.Lock()
os.register_at_fork(before=_round.acquire, after_in_parent=_round.release, after_in_child=_round.release)


class Pump(threading.Thread):
    def __init__(
        self, system: System, hostname: str, queues: Collection[str], capacity: Callable[[], int]
    ) -> None:
        super().__init__(name="pump", daemon=True)
        self._system, self._stopping = system, threading.Event()
        # Two workers on one machine have the same name unless they are given their own.
        self._register = partial(system.backlog.register, f"{hostname}#{token_hex(2)}", queues)
        self._attempts = Attempts("Upkeep")
        self._registered_at: float | None = None
        chores = (upkeep.recover, upkeep.heartbeat, upkeep.advance_plans, upkeep.sweep)
        self._chores: list[Callable[[], object]] = [
            self._register_capabilities,
            lambda: self._register(capacity()),
            *(partial(chore, system.engine) for chore in chores),
            partial(tick, system.engine, firing=False),
            partial(check_a_sample, system.engine, system.stored_plans, system.settings.drift_check_seconds),
        ]

    def run(self) -> None:
        chores_due, pause = 0.0, 0.0
        while not self._stopping.wait(pause):
            if time.monotonic() >= chores_due:
                for chore in self._chores:
                    self._attempt(chore)
                chores_due = time.monotonic() + _CHORES_SECONDS
            next_in = self._attempt(partial(admit, self._system.engine, as_worker=True))
            pause = _ADMIT_SECONDS if next_in is None else min(next_in, _ADMIT_SECONDS)
        self._attempt(partial(self._register, 0))

    def stop(self) -> None:
        self._stopping.set()
        self.join(timeout=5)

    def _register_capabilities(self) -> None:
        if self._registered_at is None or time.monotonic() - self._registered_at > _REGISTER_SECONDS:
            self._system.register_capabilities(replace=self._registered_at is None)
            self._registered_at = time.monotonic()

    def _attempt(self, work: Callable[[], T]) -> T | None:
        with _round:
            return self._attempts(work)
