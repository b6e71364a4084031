"""Policies for a renewal's `ttl`, `interval` and `stop`.

Each is a function of the renewal's Status, so users can write their own.
"""

import random
import threading
import time
from collections.abc import Callable
from datetime import datetime

from executor.net.arguments import check_policy
from executor.renewal.status import Status

Seconds = float | Callable[[Status], float]
Stop = Callable[[Status], bool]


def seconds_of(policy: Seconds, status: Status) -> float:
    return policy(status) if callable(policy) else policy


def until(moment: datetime) -> Seconds:
    """Returns a TTL that ends at this moment. The renewal stops then."""
    end = _timestamp(moment)
    return lambda _: end - time.time()


def fraction(share: float) -> Seconds:
    """Returns an interval that is this share of the TTL."""
    if not 0 < share < 1:
        raise ValueError("the share must be between 0 and 1")
    return lambda status: status.ttl * share


def exponential(first: float, *, multiplier: float = 2, longest: float = float("inf")) -> Seconds:
    """Returns a time that starts at `first`, and is multiplied at each renewal, up to `longest`."""
    # The exponent's cap avoids overflow.
    return lambda status: min(first * multiplier ** min(max(status.renewals - 1, 0), 100), longest)


def jittered(interval: Seconds, *, share: float = 0.1) -> Seconds:
    """Returns the interval, shortened at random by up to this share of it."""
    return lambda status: seconds_of(interval, status) * (1 - share * random.random())


def deadline(moment: datetime) -> Stop:
    end = _timestamp(moment)
    return lambda _: time.time() >= end


def count(renewals: int) -> Stop:
    return lambda status: status.renewals >= renewals


def no_keys_left() -> Stop:
    """Stops once none of the keys exists. A key whose renewal failed counts as one that exists."""
    return lambda status: status.renewals > 0 and not (status.alive or status.failing)


def signal(event: threading.Event) -> Stop:
    return lambda _: event.is_set()


def any_of(*stops: Stop) -> Stop:
    _check(stops)
    return lambda status: any(stop(status) for stop in stops)


def all_of(*stops: Stop) -> Stop:
    _check(stops)
    return lambda status: all(stop(status) for stop in stops)


def _check(stops: tuple[Stop, ...]) -> None:
    for stop in stops:
        check_policy("stop", stop, "no_keys_left()")


def _timestamp(moment: object) -> float:
    if not isinstance(moment, datetime):
        raise TypeError(f"a moment is a datetime, not {moment!r}")
    return moment.timestamp()
