"""Keeps a background loop going through faults."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from executor.domain.errors import ExecutorError

log = logging.getLogger(__name__)
T = TypeVar("T")

_REPEAT_WARNING_SECONDS = 30


class Attempts:
    def __init__(self, what: str) -> None:
        self._what, self._warned_at = what, -float("inf")

    def __call__(self, work: Callable[[], T]) -> T | None:
        try:
            return work()
        except Exception as error:  # One fault must not stop other work, or the next round.
            if time.monotonic() - self._warned_at > _REPEAT_WARNING_SECONDS:
                self._warned_at = time.monotonic()
                log.warning("%s failed: %s", self._what, error, exc_info=not isinstance(error, ExecutorError))
            return None
