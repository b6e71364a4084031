"""Tells a passing fault of Redis from an answer to a request, and waits for it to pass."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

import redis
from kombu.exceptions import OperationalError

from executor.domain.errors import Rejected, Unreachable

log = logging.getLogger(__name__)
T = TypeVar("T")

# After this the request is left to its lease, so that a lasting fault holds no pool slot and no shutdown.
_WAIT_SECONDS = 10
_PAUSE_SECONDS = 0.25


def is_outage(error: object) -> bool:
    """Redis is down or full. A plan that back-pressure refuses has a real answer, so it is not one."""
    if isinstance(error, Rejected):
        return False
    cause = getattr(error, "__cause__", None)
    return isinstance(error, Unreachable | OperationalError) or isinstance(
        cause, redis.OutOfMemoryError | redis.ConnectionError
    )


def through_outage(work: Callable[[], T], what: str) -> T:
    """Repeats the work while Redis is down or full, for a short while."""
    deadline = None
    while True:
        try:
            return work()
        except Exception as error:
            if not is_outage(error) or (deadline and time.monotonic() > deadline):
                raise
            if deadline is None:
                deadline = time.monotonic() + _WAIT_SECONDS
                log.warning("%s waits: %s", what, error)
        time.sleep(_PAUSE_SECONDS)
