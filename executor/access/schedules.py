"""Filters the schedule store for a limited caller.

Schedules are filtered as they are read, and a change is saved only if the version is still the one that was
read. So a schedule cannot leave the caller's limits between the check and the change. A visible schedule's
whole history is visible, even from a time when it had another plan.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from executor.access.memo import Memo
from executor.access.permissions import Permissions
from executor.domain.errors import Denied
from executor.domain.events import Millis
from executor.domain.schedule.state import Schedule
from executor.ledger.connection import IndexEntry
from executor.ledger.errors import Outdated
from executor.schedules.counts import counts_of
from executor.schedules.store import Found, ScheduleStore

# The store's methods that need no filter, because they show no schedule, or take one that was read here.
# A limited caller cannot use a new method until it is listed.
_UNFILTERED = frozenset({"has_beat", "history", "plan", "recount", "save"})


@dataclass(frozen=True)
class PermittedSchedules:
    """Stands in for a `ScheduleStore`."""

    store: ScheduleStore
    permissions: Permissions
    memo: Memo

    def __getattr__(self, name: str) -> Any:
        if name not in _UNFILTERED:
            raise AttributeError(f"A limited caller cannot use {name}: filter it here, or list it as safe.")
        return getattr(self.store, name)

    def read(self, ids: Sequence[str]) -> Found:
        return self._filtered(self.store.read(ids))

    def identified(self, identities: Sequence[str]) -> Found:
        found = self.store.identified(identities)
        if other := next(
            (schedule for schedule in found.schedules if not self._is_permitted(schedule)), None
        ):
            raise Denied(f"A schedule named {other.spec.name} exists, with a plan outside your limits.")
        return found

    def starting_with(self, prefix: str) -> list[str]:
        return [schedule.id for schedule in self.read(self.store.starting_with(prefix)).schedules]

    def pages(
        self, labels: Mapping[str, str], due_by: Millis | None, after: IndexEntry | None = None
    ) -> Iterator[Found]:
        own = {} if self.permissions.account is None else {"account": self.permissions.account}
        return map(self._filtered, self.store.pages({**own, **labels}, due_by, after))

    def stats(self, owner: tuple[str, str] | None) -> dict[str, int]:
        return self._sums().get(owner, {})

    def owners_stats(self) -> dict[tuple[str, str], dict[str, int]]:
        return {owner: sums for owner, sums in self._sums().items() if owner}

    def _sums(self) -> dict[tuple[str, str] | None, dict[str, int]]:
        """Adds up the permitted schedules by owner. The stored sums include other callers' schedules."""
        sums: dict[tuple[str, str] | None, Counter[str]] = {}
        for found in self.pages({}, None):
            for schedule in found.schedules:
                owners = [
                    (label, value)
                    for label, value in schedule.labels
                    if label in ("account", "source_module")
                ]
                for owner in [None, *owners]:
                    sums.setdefault(owner, Counter()).update(counts_of(schedule))
        return dict(sums)

    def _filtered(self, found: Found) -> Found:
        return replace(found, schedules=list(filter(self._is_permitted, found.schedules)), unreadable={})

    def _is_permitted(self, schedule: Schedule) -> bool:
        try:
            self.permissions.require_schedule(schedule.spec, has_plan=schedule.plan is not None)
            if schedule.plan is None or not self.permissions.on_tasks:
                return True
            return self.memo.get(
                (self.permissions, schedule.plan.digest), lambda: self._is_plan_permitted(schedule)
            )
        except (Denied, Outdated):
            return False

    def _is_plan_permitted(self, schedule: Schedule) -> bool:
        plan = self.store.plan(schedule.id)
        # The answer is remembered by the plan's digest, so this must still be the plan that has that digest.
        if plan is None or [now.plan for now in self.store.read([schedule.id]).schedules] != [schedule.plan]:
            raise Outdated
        try:
            self.permissions.require_scheduled_plan(plan)
        except Denied:
            return False
        return True
