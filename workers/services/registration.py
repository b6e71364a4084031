"""Tells the ledger that this worker is running, which queues it takes, and what capabilities it has."""

import os
import time
from collections.abc import Callable, Collection
from secrets import token_hex

from executor.client.system import System
from executor.engine.upkeep.service import Service
from executor.local.worker import ON_DEMAND_VARIABLE
from executor.templates.secrets import Secrets

_CAPABILITIES_SECONDS = 10


class Registration:
    def __init__(
        self,
        system: System,
        hostname: str,
        queues: Callable[[], Collection[str]],
        capacity: Callable[[], int],
    ) -> None:
        self._system, self._queues, self._capacity = system, queues, capacity
        # Two workers on one machine have the same hostname, unless they are given their own.
        self._name = f"{hostname}#{token_hex(2)}"
        self._capabilities_registered_at: float | None = None

    def service(self) -> Service:
        return Service("registration", 0.5, self._register, on_stop=self._leave)

    def _register(self) -> None:
        # The capabilities go first, because a submitter that sees a worker checks its plan against them.
        try:
            self._register_capabilities()
        finally:
            self._system.backlog.register(self._name, self._queues(), self._capacity())

    def _register_capabilities(self) -> None:
        last = self._capabilities_registered_at
        if last is None or time.monotonic() - last > _CAPABILITIES_SECONDS:
            # A worker replaces the stored entries only as it starts, so the newest worker's schemas apply.
            self._system.register_capabilities(replace=last is None)
            # An on-demand worker leaves a Task to others if it lacks a secret, so its names prove nothing.
            if ON_DEMAND_VARIABLE not in os.environ:
                names = {**self._system.settings.names, "secret": Secrets(os.environ).names}
                self._system.catalog.register_names(self._name, names)
            self._capabilities_registered_at = time.monotonic()

    def _leave(self) -> None:
        self._system.backlog.register(self._name, self._queues(), 0)
