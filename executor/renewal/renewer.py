"""Runs any number of renewals on one timer thread."""

import heapq
import itertools
import logging
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple, Self

from redis import Redis

from executor.net.arguments import check_client
from executor.renewal.keys import BATCH, Keys, Pattern, listed
from executor.renewal.policies import Seconds, Stop, fraction
from executor.renewal.status import Counters, Health, State, Status
from executor.renewal.tick import Terms, run_tick

log = logging.getLogger("executor.renewal")

_A_THIRD = fraction(1 / 3)
# A tick may run this much early or late, so that several share a pipeline. That saves most of their cost.
_SLACK_SECONDS = 0.03
# The slack never makes a tick late by more than this share of its interval.
_LATE_SHARE = 0.01
_OVERDUE_SECONDS = 1
_SLOW_THREADS = 8


class Renewal:
    """One registered set of keys. If it is paused or cancelled in mid-tick, that tick still extends them."""

    __slots__ = ("_due", "_epoch", "_renewer", "_status", "_terms")

    def __init__(self, renewer: "Renewer", terms: Terms) -> None:
        self._renewer, self._terms, self._status = renewer, terms, Status()
        # Only a tick with the current epoch counts. A new epoch cancels the tick in the timer's heap.
        self._epoch, self._due = 0, time.monotonic()

    def status(self) -> Status:
        return self._status

    def pause(self) -> None:
        self._renewer._set_state(self, State.PAUSED)

    def resume(self) -> None:
        """Resumes the renewal, and renews its keys at once."""
        self._renewer._set_state(self, State.ACTIVE)

    def cancel(self) -> None:
        """Ends the renewal. Its keys are not deleted, and expire with their TTL."""
        self._renewer._set_state(self, State.CANCELLED)


class _Tick(NamedTuple):
    """An entry of the timer's heap, which is ordered by `latest`. No two entries have the same epoch."""

    latest: float
    due: float
    epoch: int
    renewal: Renewal


class Renewer:
    """Keeps registered keys alive until `close`, or until the process ends. Threads may share it."""

    def __init__(self, redis: Redis) -> None:
        check_client(redis)
        self._redis, self._closed = redis, False
        self._changed = threading.Condition()
        self._renewals: set[Renewal] = set()
        self._queue: list[_Tick] = []
        self._epochs = itertools.count(1)
        self._totals: Counter[str] = Counter()
        self._slow = ThreadPoolExecutor(_SLOW_THREADS, "renewal")
        self._timer = threading.Thread(target=self._run_timer, name="renewal", daemon=True)
        self._timer.start()

    def register(
        self, keys: Keys, *, ttl: Seconds, interval: Seconds = _A_THIRD, stop: Stop | None = None
    ) -> Renewal:
        """Starts to renew the keys. The first renewal is made before this returns. Times are in seconds."""
        named = keys if isinstance(keys, Pattern) or callable(keys) else listed(keys)
        renewal = Renewal(self, Terms(named, ttl, interval, stop))
        with self._changed:
            if self._closed:
                raise RuntimeError("The renewer is closed.")
            self._renewals.add(renewal)
        self._renew([_Tick(0, 0, 0, renewal)])
        return renewal

    def counters(self) -> Counters:
        with self._changed:
            states = Counter(renewal._status.state for renewal in self._renewals)
            totals = (self._totals[name] for name in ("turns", "renewed", "missing", "failed"))
            return Counters(states[State.ACTIVE], states[State.PAUSED], *totals)

    def health(self) -> Health:
        with self._changed:
            active = [renewal for renewal in self._renewals if renewal._status.state is State.ACTIVE]
        late = time.monotonic() - _OVERDUE_SECONDS
        troubled = {
            "overdue": sum(renewal._due < late for renewal in active),
            "failing": sum(renewal._status.failing for renewal in active),
            "without any of their keys": sum(
                bool(renewal._status.missing) and not renewal._status.alive for renewal in active
            ),
        }
        problems = [
            f"{number:,} of {len(active):,} renewals are {how}" for how, number in troubled.items() if number
        ]
        return Health(tuple(problems if self._timer.is_alive() else ["the timer has stopped"]))

    def close(self) -> None:
        """Cancels every renewal, and waits for the ticks that are running."""
        with self._changed:
            self._closed = True
            for renewal in list(self._renewals):
                renewal.cancel()
            self._changed.notify()
        self._timer.join()
        self._slow.shutdown(cancel_futures=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _set_state(self, renewal: Renewal, state: State) -> None:
        with self._changed:
            if renewal not in self._renewals or renewal._status.state is state:
                return
            renewal._status, renewal._epoch = replace(renewal._status, state=state), next(self._epochs)
            if state is State.ACTIVE:
                self._schedule(renewal, time.monotonic())
            elif state is State.CANCELLED:
                self._renewals.remove(renewal)

    def _schedule(self, renewal: Renewal, due: float, slack: float = 0) -> None:
        renewal._epoch, renewal._due = next(self._epochs), due
        heapq.heappush(self._queue, _Tick(due + slack, due, renewal._epoch, renewal))
        if self._queue[0].renewal is renewal:
            self._changed.notify()

    def _run_timer(self) -> None:
        while due := self._next_due():
            for tick in due:
                if tick.renewal._terms.slow:
                    self._slow.submit(self._renew, [tick])
            self._renew([tick for tick in due if not tick.renewal._terms.slow])

    def _next_due(self) -> list[_Tick]:
        """Waits until some ticks are due, and returns them. Returns none once the renewer is closed."""
        queue, due = self._queue, list[_Tick]()
        with self._changed:
            while not (self._closed or (queue and queue[0].latest <= time.monotonic())):
                self._changed.wait(min(queue[0].latest - time.monotonic(), 3600) if queue else None)
            soon = time.monotonic() + _SLACK_SECONDS
            while not self._closed and queue and queue[0].due <= soon and len(due) < BATCH:
                due.append(heapq.heappop(queue))
        return due

    def _renew(self, due: list[_Tick]) -> None:
        due = [tick for tick in due if tick.epoch == tick.renewal._epoch]
        outcomes = run_tick(self._redis, [(tick.renewal._terms, tick.renewal._status) for tick in due])
        faults = []
        with self._changed:
            for tick, (status, delay) in zip(due, outcomes, strict=True):
                renewal = tick.renewal
                if tick.epoch == renewal._epoch:
                    faults += _new_faults(renewal._status, status)
                    self._record(renewal, status, delay)
        if faults:
            log.warning("%s", faults[0] + (f" (and {len(faults) - 1:,} more)" if faults[1:] else ""))

    def _record(self, renewal: Renewal, status: Status, delay: float) -> None:
        if status.state is not State.STOPPED or status.renewals > renewal._status.renewals:
            self._totals.update(
                turns=1, renewed=status.alive, missing=len(status.missing), failed=len(status.failed)
            )
        renewal._status = status
        if status.state is State.STOPPED:
            self._renewals.remove(renewal)
        else:
            # The delay counts from when the tick was due, so ticks do not drift. Missed ticks are not made
            # up.
            due = max(renewal._due + delay, time.monotonic())
            self._schedule(renewal, due, min(delay * _LATE_SHARE, _SLACK_SECONDS))


def _new_faults(before: Status, after: Status) -> list[str]:
    """Returns the faults that began with this tick, so that each is logged only once."""
    if not (after.missing or after.failing):
        return []
    known = set(before.missing)
    return [
        *([f"A renewal failed: {after.error}"] if after.error and after.error != before.error else []),
        *(f"{key!r} was not renewed: {why}" for key, why in after.failed.items() if key not in before.failed),
        *(f"{key!r} does not exist" for key in after.missing if key not in known),
    ]
