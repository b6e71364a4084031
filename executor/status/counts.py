"""Puts counts of Tasks into words. Skipped and superseded Tasks are counted apart from their statuses."""

from collections.abc import Iterator
from typing import NamedTuple

from executor.domain.plan import Counts
from executor.domain.states import TaskStatus
from executor.status.views import PlanView, WaveView


class ShownCount(NamedTuple):
    status: TaskStatus
    number: int
    words: str
    # SKIPPED or SUPERSEDED, if these Tasks are counted apart from their status.
    apart: str | None = None


def count_words(view: PlanView | WaveView) -> Iterator[ShownCount]:
    superseded = view.superseded if isinstance(view, PlanView) else 0
    return split_counts(view.counts, view.skipped, superseded)


def split_counts(counts: Counts, skipped: int = 0, superseded: int = 0) -> Iterator[ShownCount]:
    apart = {TaskStatus.COMPLETED: (skipped, "SKIPPED"), TaskStatus.CANCELLED: (superseded, "SUPERSEDED")}
    for status, number in counts.items():
        some, kind = apart.get(status, (0, ""))
        if number > some:
            yield ShownCount(status, number - some, status.lower().replace("_", " "))
        if some:
            yield ShownCount(status, some, kind.lower(), kind)
