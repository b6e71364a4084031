"""Ends a worker whose shutdown takes longer than the setting `shutdown_seconds`."""

import logging
import os
import threading
import time
from typing import Any

from celery import bootsteps
from celery.worker import state

from workers.processes import Forks
from workers.system import system

log = logging.getLogger(__name__)
_POLL_SECONDS = 0.2


class Deadline(bootsteps.StartStopStep):  # type: ignore[misc]
    """Watches from a thread, because the main thread may be what is stuck."""

    requires = (Forks,)
    _closing = False

    def start(self, worker: Any) -> None:
        threading.Thread(target=self._watch, name="shutdown-deadline", daemon=True).start()

    def close(self, worker: Any) -> None:
        self._closing = True

    def _watch(self) -> None:
        while not self._closing and state.should_stop is None and state.should_terminate is None:
            time.sleep(_POLL_SECONDS)
        time.sleep(system.settings.shutdown_seconds)
        log.warning(
            "The shutdown has taken %gs, so the worker ends now. Its %d running tasks will be repeated.",
            system.settings.shutdown_seconds,
            len(state.active_requests),
        )
        # The worker's other processes end with this one.
        os._exit(1)
