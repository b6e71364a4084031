"""Lets a loop that watches something outlast a restart or a failover of Redis."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from executor.domain.errors import Rejected, Unreachable
from executor.domain.polling import Sleep

RESTART_SECONDS = 5
# By default, the sentinels wait for 30 s before they begin a failover.
FAILOVER_SECONDS = 120
_PAUSE_SECONDS = 0.1


class RetryWindow:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._failing_since: float | None = None

    def back_off(self) -> Iterator[Sleep]:
        """Sleeps briefly if the last round failed."""
        if self._failing_since:
            yield Sleep(_PAUSE_SECONDS)

    @contextmanager
    def round(self) -> Iterator[None]:
        """Skips a round that cannot reach Redis. It raises once all rounds in the window have failed."""
        try:
            yield
        except Rejected:
            raise
        except Unreachable:
            self._failing_since = self._failing_since or time.monotonic()
            if time.monotonic() - self._failing_since >= self._seconds:
                raise
        else:
            self._failing_since = None
