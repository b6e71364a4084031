"""Waits for conditions, and for the end of an outage."""

import time
from collections.abc import Callable
from typing import TypeVar

from executor import Overloaded, Unreachable

T = TypeVar("T")
_OUTAGE_SECONDS = 90


def within(seconds: float, condition: Callable[[], object], every: float = 0.05) -> bool:
    """Waits for the condition, and returns whether it came true in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(every)
    return True


def patiently(call: Callable[[], T]) -> T:
    """Repeats a call of the client while the ledger is down or full."""
    deadline = time.monotonic() + _OUTAGE_SECONDS
    while True:
        try:
            return call()
        except (Unreachable, Overloaded):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
