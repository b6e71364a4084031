"""Sends the worker's task events, which Flower reads, in batches.

So Flower hears of a stage up to 50 ms late, and misses the last 50 ms of a worker that is killed.
"""

from typing import Any

from celery import bootsteps

_BATCH_SECONDS = 0.05
_BATCH_EVENTS = 500


class BatchedEvents(bootsteps.StartStopStep):  # type: ignore[misc]
    """Replaces Celery's round trip to Redis for nearly every event. Each stage has three events."""

    requires = ("celery.worker.consumer.events:Events",)
    _timer: Any = None

    def start(self, consumer: Any) -> None:
        events = consumer.event_dispatcher
        if consumer.hub and events:
            events.on_send_buffered, events.buffer_limit = None, _BATCH_EVENTS
            self._timer = consumer.timer.call_repeatedly(_BATCH_SECONDS, events.flush)

    def stop(self, consumer: Any) -> None:
        """Ends the batching, because no timer would send the events of stages that end during a shutdown."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if events := consumer.event_dispatcher:
            events.buffer_group = frozenset()
            events.flush()

    shutdown = stop
