"""Tells a temporary fault of Redis from a real answer to a request, and waits for such a fault to end."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

import redis
from kombu.exceptions import OperationalError

from executor.domain.errors import Rejected, Unreachable

log = logging.getLogger(__name__)
T = TypeVar("T")

# After this long the request is left to its lease, so that a lasting fault blocks no pool slot or shutdown.
_WAIT_SECONDS = 10
_PAUSE_SECONDS = 0.25


def is_outage(error: object) -> bool:
    """Returns whether the error means that Redis is down or full. A refusal by back-pressure does not."""
    if isinstance(error, Rejected):
        return False
    cause = getattr(error, "__cause__", None)
    return isinstance(error, Unreachable | OperationalError) or isinstance(
        cause, redis.OutOfMemoryError | redis.ConnectionError
    )


def through_outage(work: Callable[[], T], what: str) -> T:
    """Calls `work`, and repeats it for a short while if Redis is down or full. `what` names it in the log."""
    deadline = None
    while True:
        try:
            return work()
        except Exception as error:
            if not is_outage(error) or (deadline and time.monotonic() > deadline):
                raise
            if deadline is None:
                deadline = time.monotonic() + _WAIT_SECONDS
                log.warning("%s waits for Redis: %s", what, error)
        time.sleep(_PAUSE_SECONDS)
