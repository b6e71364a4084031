"""A Celery beat scheduler that keeps no state. Each tick asks Redis which schedules are due."""

import logging

from celery import beat

from executor.engine.upkeep.faults import FaultLog
from executor.schedules.relay import Relays
from executor.schedules.tick import tick
from workers.system import system

log = logging.getLogger(__name__)
# Beat sleeps only briefly, so that a changed schedule applies at once, and a long silence means downtime.
_LONGEST_SLEEP = 0.2


class Scheduler(beat.Scheduler):  # type: ignore[misc]
    max_interval = _LONGEST_SLEEP
    _relays: Relays | None = None

    def setup_schedule(self) -> None:
        self._faults = FaultLog("The tick")
        self._relays = system.engine.relays()
        self._relays.start()
        log.info("Beat is ready.")

    def close(self) -> None:
        if self._relays:
            self._relays.stop()
        super().close()

    def tick(self, *_: object, **__: object) -> float:
        next_in = self._faults.attempt(lambda: tick(system.engine, firing=True))
        # Celery's own settings may have raised `max_interval`.
        longest = min(self.max_interval, _LONGEST_SLEEP)
        return longest if next_in is None else min(next_in, longest)

    @property
    def info(self) -> str:
        return f"    . schedules -> {system.connection.address}, namespace {system.settings.namespace}"
