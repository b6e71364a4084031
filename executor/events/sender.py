"""The threads on which a worker sends webhooks and notifications."""

import logging
import threading
import time
from collections.abc import Callable

from executor.events.subscription import Subscription
from executor.events.views import EventView

log = logging.getLogger(__name__)
_RESTART_SECONDS = 5
_DRAIN_SECONDS = 3


class Sender(threading.Thread):
    """A thread outside the worker's pool, so that a receiver which hangs takes no slot from the stages."""

    def __init__(
        self, name: str, subscribe: Callable[[], Subscription], send: Callable[[EventView], None]
    ) -> None:
        super().__init__(name=name, daemon=True)
        self._subscribe, self._send, self._stopping = subscribe, send, threading.Event()
        self._subscription: Subscription | None = None

    def run(self) -> None:
        while True:
            try:
                self._subscription = self._subscribe()
                if self._stopping.is_set():
                    self.stop()
                self._subscription.run(self._send)
            except Exception as error:  # The thread must outlive any fault, as the next try may succeed.
                log.warning("%s is not being delivered: %s", self.name, error)
            if self._stopping.wait(_RESTART_SECONDS):
                return

    def stop(self) -> None:
        self._stopping.set()
        if self._subscription:
            self._subscription.stop(drain=True)


def drain(senders: list[Sender]) -> None:
    """Stops the senders, after a short time to send what is ready.

    A worker that was started for one plan stops when that plan ends, and the plan's last events are still
    unsent.
    """
    deadline = time.monotonic() + _DRAIN_SECONDS
    for sender in senders:
        sender.stop()
    for sender in senders:
        sender.join(max(0, deadline - time.monotonic()))
