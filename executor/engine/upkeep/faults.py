"""Keeps background work going through faults."""

import logging
import math
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from executor.domain.errors import ExecutorError, Rejected, Unreachable

log = logging.getLogger(__name__)
T = TypeVar("T")

_REPEAT_WARNING_SECONDS = 30


class FaultLog:
    """Logs the faults of one loop, at most once in 30 seconds."""

    def __init__(self, subject: str) -> None:
        self._subject, self._warned_at = subject, -math.inf

    def attempt(self, work: Callable[[], T]) -> T | None:
        """Returns the result of `work`, or None if it fails. The loop's next round may succeed."""
        try:
            return work()
        except Exception as error:
            if time.monotonic() - self._warned_at > _REPEAT_WARNING_SECONDS:
                self._warned_at = time.monotonic()
                is_bug = not isinstance(error, ExecutorError)
                log.warning("%s failed: %s", self._subject, error, exc_info=is_bug)
            return None


def for_each(items: Iterable[T], work: Callable[[T], None]) -> None:
    """Works on every item, and then raises the last error, so that one unreadable plan delays no other.

    If Redis cannot be reached, the other items would fail too, so that error is raised at once.
    """
    fault: Exception | None = None
    for item in items:
        try:
            work(item)
        except Rejected as error:
            fault = error
        except Unreachable:
            raise
        except Exception as error:
            fault = error
    if fault:
        raise fault
