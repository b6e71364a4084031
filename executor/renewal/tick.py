"""Runs one tick of several renewals. Their keys go to Redis together, and each gets its new Status."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from executor.net.arguments import check_policy, check_seconds
from executor.renewal.keys import BATCH, Keys, extend, find
from executor.renewal.policies import Seconds, Stop, seconds_of
from executor.renewal.status import Key, State, Status

_RETRY_SECONDS = 1
_SHORTEST_SECONDS = 0.01
# An interval is capped at this share of the TTL, or the keys would expire between ticks.
_LONGEST_SHARE_OF_TTL = 0.9


@dataclass(frozen=True, slots=True)
class Terms:
    """The checked arguments of `Renewer.register`."""

    keys: Keys
    ttl: Seconds
    interval: Seconds
    stop: Stop | None

    def __post_init__(self) -> None:
        for name, seconds, example in (
            ("ttl", self.ttl, "until(moment)"),
            ("interval", self.interval, "fraction(0.5)"),
        ):
            if callable(seconds):
                check_policy(name, seconds, example)
            else:
                check_seconds(name, seconds)
        if self.stop is not None:
            check_policy("stop", self.stop, "no_keys_left()")
        if not (callable(self.ttl) or callable(self.interval)) and self.interval >= self.ttl:
            raise ValueError("`interval` must be less than `ttl`")

    @property
    def slow(self) -> bool:
        """Tells whether listing or sending the keys could delay the timer thread."""
        return not isinstance(self.keys, tuple) or len(self.keys) > BATCH


def run_tick(redis: Any, due: Sequence[tuple[Terms, Status]]) -> list[tuple[Status, float]]:
    """Renews the keys. Returns each renewal's new status, and the seconds until its next tick."""
    begun = [_begin(redis, terms, status) for terms, status in due]
    answers = iter(extend(redis, [(key, status.ttl) for status, keys in begun for key in keys or ()]))
    statuses = [
        status
        if keys is None
        else _answered(status, dict(zip(keys, islice(answers, len(keys)), strict=True)))
        for status, keys in begun
    ]
    return [_end(terms, status) for (terms, _), status in zip(due, statuses, strict=True)]


def _begin(redis: Any, terms: Terms, status: Status) -> tuple[Status, tuple[Key, ...] | None]:
    try:
        if (terms.stop and terms.stop(status)) or (ttl := seconds_of(terms.ttl, status)) <= 0:
            return replace(status, state=State.STOPPED), None
        if not math.isfinite(ttl):
            raise ValueError(f"{ttl} is not a TTL")
        return replace(status, ttl=ttl), find(redis, terms.keys)
    except Exception as error:  # A user's function may raise anything.
        return replace(status, alive=0, missing=(), failed={}, error=_describe(error)), None


def _answered(status: Status, answers: dict[Key, bool | Exception]) -> Status:
    failed = {key: _describe(answer) for key, answer in answers.items() if isinstance(answer, Exception)}
    missing = tuple(key for key, answer in answers.items() if answer is False)
    all_failed = bool(failed) and len(failed) == len(answers)
    renewals = status.renewals if all_failed else status.renewals + 1
    alive = len(answers) - len(failed) - len(missing)
    return Status(status.state, renewals, status.ttl, alive, missing, failed)


def _end(terms: Terms, status: Status) -> tuple[Status, float]:
    latest = status.ttl * _LONGEST_SHARE_OF_TTL or math.inf
    try:
        if status.state is State.STOPPED or (terms.stop and terms.stop(status)):
            return replace(status, state=State.STOPPED), 0
        delay = min(latest, seconds_of(terms.interval, status) or _RETRY_SECONDS)
    except Exception as error:  # A user's function may raise anything.
        status, delay = replace(status, error=_describe(error)), latest
    if status.error or (status.failed and not status.alive):
        delay = min(delay, _RETRY_SECONDS, latest / 3)
    return status, max(delay, _SHORTEST_SECONDS)


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
