"""Works out when the tenants of one wave will all have started."""

import math
from collections.abc import Mapping
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from executor.domain.events import Millis
from executor.domain.freeze import Freeze
from executor.domain.window import Opening, Window
from executor.ledger.closures import NEVER

# After this many openings and closings, the rest is taken to go as those did. `status` must stay quick.
_CHANGES_PLAYED = 15_000


class Cohort(NamedTuple):
    """What tenants have in common that may start at the same times."""

    wave: int
    window: Window | None
    freezes: tuple[Freeze, ...] = ()

    def opening(self, since: Millis) -> Opening:
        """Returns the next stretch in which they may start, from `since` on. With none, it opens NEVER."""
        while since < NEVER:
            opens, closes = next(self.window.openings(since)) if self.window else (since, NEVER)
            opens = max(opens, since)
            if not (ends := [freeze.ends or NEVER for freeze in self.freezes if freeze.is_in_force(opens)]):
                starts = (freeze.starts for freeze in self.freezes if freeze.starts > opens)
                return Opening(opens, min([closes, *starts]))
            since = max(ends)
        return Opening(NEVER, NEVER)


class _AtWork:
    """The tenants of the open cohorts. Each cohort shrinks in proportion, so one factor serves them all."""

    def __init__(self) -> None:
        self.total, self._factor, self._shares = 0.0, 1.0, dict[int, float]()

    def add(self, cohort: int, tenants: float) -> None:
        self._shares[cohort] = tenants / self._factor
        self.total += tenants

    def remove(self, cohort: int) -> float:
        """Returns how many of the cohort's tenants are left."""
        tenants = self._shares.pop(cohort, 0) * self._factor
        self.total = max(self.total - tenants, 0) if self._shares else 0
        return tenants

    def start(self, tenants: float) -> None:
        if tenants >= self.total:
            self.total, self._factor, self._shares = 0, 1, {}
        else:
            self._factor *= 1 - tenants / self.total
            self.total -= tenants


class _Change(NamedTuple):
    """A cohort's next opening, with the tenants that wait for it; or with none, its closing."""

    time: Millis
    cohort: int
    tenants: float = 0
    closes: Millis = NEVER


def last_start(cohorts: Mapping[Cohort, int], since: Millis, pace: float) -> Millis:
    """Returns when every tenant has had its turn, at `pace` tenants a second; or NEVER."""
    listed = list(cohorts)

    def opening(cohort: int, tenants: float, time: Millis) -> _Change:
        opens, closes = listed[cohort].opening(time)
        return _Change(opens, cohort, tenants, closes)

    changes = [opening(cohort, tenants, since) for cohort, tenants in enumerate(cohorts.values())]
    heapify(changes)
    at_work, time, end, started = _AtWork(), since, since, 0.0
    for _ in range(_CHANGES_PLAYED):
        if not changes:
            return end
        change = heappop(changes)
        if at_work.total and change.time > time:
            number = min(at_work.total, pace * (change.time - time) / 1000)
            end, started = time + math.ceil(number / pace * 1000), started + number
            at_work.start(number)
        time = change.time
        if change.tenants:
            if time == NEVER:
                return NEVER
            at_work.add(change.cohort, change.tenants)
            heappush(changes, _Change(change.closes, change.cohort))
        elif left := at_work.remove(change.cohort):
            heappush(changes, opening(change.cohort, left, time))
    return min(since + round((end - since) * sum(cohorts.values()) / started), NEVER)
