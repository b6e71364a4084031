"""A thread in each worker that looks whether named connections still have their plans' writes."""

import threading
import time
from collections.abc import Collection

from executor.client.system import System
from executor.ledger.celery_names import queue_names_of
from workers.attempts import Attempts

_POLL_SECONDS = 0.25


class Confirming(threading.Thread):
    """It is apart from the pump, because a connection that hangs must not hold up admission."""

    def __init__(self, system: System, queues: Collection[str]) -> None:
        super().__init__(name="confirming", daemon=True)
        # A pool process that is forked must not find one of the worker's own connections in use.
        self._system, self._queues = System(system.settings, system.store), queues

    def run(self) -> None:
        confirmer, attempt = self._system.confirmer(), Attempts("Confirming writes")
        while True:
            attempt(
                lambda: confirmer.confirm_due(queue_names_of(self._system.settings.namespace, self._queues))
            )
            time.sleep(_POLL_SECONDS)
