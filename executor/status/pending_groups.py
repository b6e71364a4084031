"""Counts the tenants that have yet to start, by their wave, their window and the freezes that cover them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from executor.domain.events import Millis
from executor.domain.freeze import Freeze
from executor.domain.plan import Tally
from executor.domain.states import TaskStatus
from executor.ledger.plan_record import PlanRecord
from executor.ledger.task_record import Brief
from executor.ledger.tasks import Tasks

# A running plan is polled. Its count of 100,000 covered tenants may be 10 s old, and that of a few is exact.
_TENANTS_PER_STALE_MILLI = 10


class Group(NamedTuple):
    wave: int
    # The number of their window.
    window: int | None
    freezes: tuple[Freeze, ...]


class _Reading(NamedTuple):
    """The tenants of a plan that some freezes' patterns cover, and the groups that they were last in."""

    positions: Sequence[int]
    groups: Counter[Group]
    moves: int
    at: Millis


@dataclass
class _Latest:
    reading: _Reading | None = None


def groups_in(tally: Tally, waves: Iterable[int], freezes: tuple[Freeze, ...]) -> Counter[Group]:
    """Counts tenants that are all under the same freezes."""
    return Counter({Group(*key, freezes): count for key, count in tally.pending_by_window(waves).items()})


def groups_of(briefs: Iterable[Brief], freezes: Sequence[Freeze]) -> Counter[Group]:
    alike = Counter(
        (brief.wave, tuple(brief.counters), tuple(freeze.covers(brief.tenant) for freeze in freezes))
        for brief in briefs
        if brief.status is TaskStatus.PENDING
    )
    groups = Counter[Group]()
    for (wave, counters, covered), count in alike.items():
        own = tuple(freeze for freeze, covers in zip(freezes, covered, strict=True) if covers)
        groups.update(groups_in(Tally(dict.fromkeys(counters, count)), [wave], own))
    return groups


def read_groups(tasks: Tasks, record: PlanRecord) -> Counter[Group]:
    """Counts the tenants of a plan under freezes with patterns. No counter has those, so it reads Tasks."""
    freezes = tuple(record.closures.freezes)
    of_all = tuple(freeze for freeze in freezes if not freeze.tenants)
    rest, covered = groups_in(record.tally, record.plan.all_waves, of_all), Counter[Group]()
    for group, count in _read_covered(tasks, record, freezes).items():
        uncovered = group._replace(freezes=of_all)
        covered[group] = min(count, rest[uncovered])
        rest[uncovered] -= covered[group]
    return covered + rest


def _read_covered(tasks: Tasks, record: PlanRecord, freezes: tuple[Freeze, ...]) -> Counter[Group]:
    latest = _latest(record.plan.id, freezes)
    if last := latest.reading:
        is_recent = 0 <= record.now - last.at < len(last.positions) // _TENANTS_PER_STALE_MILLI
        if last.moves == record.moves or is_recent:
            return last.groups
    narrow = [freeze for freeze in freezes if freeze.tenants]
    briefs = [
        brief
        for brief in tasks.briefs(record.plan.id, last.positions if last else range(record.plan.total))
        if any(freeze.covers(brief.tenant) for freeze in narrow)
    ]
    groups = groups_of(briefs, freezes)
    latest.reading = _Reading([brief.position for brief in briefs], groups, record.moves, record.now)
    return groups


@lru_cache(maxsize=128)
def _latest(plan_id: str, freezes: tuple[Freeze, ...]) -> _Latest:
    return _Latest()
