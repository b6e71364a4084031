"""The map on a plan's page, with a cell for each tenant. A refresh sends only one letter for each cell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from markupsafe import Markup, escape

from executor.api.dashboard.words import kind, label, shown_as
from executor.domain.plan import Plan
from executor.domain.states import TaskStatus
from executor.ledger.task_record import Brief
from executor.schedules.engine import ScheduleEngine
from executor.status.plans import shown_status

# A larger map is split into sheets of this many cells, and a page shows one sheet.
SHEET = 10_000
_SHOWN = (*TaskStatus, "SKIPPED", "SUPERSEDED", "PARTLY_UNDONE")
_LETTERS = {status: chr(ord("a") + at) for at, status in enumerate(_SHOWN)}
_APPEARANCES = {status: (kind(status), label(status)) for status in _SHOWN}


@dataclass(frozen=True)
class TenantMap:
    plan: Plan
    cells: list[tuple[Brief, str]]
    sheet: int
    # The first and last tenant's number on each sheet.
    sheets: list[tuple[int, int]]

    @classmethod
    def of(cls, engine: ScheduleEngine, plan: Plan, positions: Sequence[int], sheet: int) -> Self:
        total = len(positions)
        sheets = [(start + 1, min(start + SHEET, total)) for start in range(0, total, SHEET)]
        sheet = max(0, min(sheet, len(sheets) - 1))
        briefs = engine.tasks.briefs(plan.id, positions[sheet * SHEET :][:SHEET])
        return cls(plan, [(brief, _shown(plan, brief)) for brief in briefs], sheet, sheets)

    @property
    def letters(self) -> str:
        return "".join(_LETTERS[status] for _, status in self.cells)

    @property
    def legend(self) -> dict[str, tuple[str, str]]:
        return {letter: _APPEARANCES[status] for status, letter in _LETTERS.items()}

    @property
    def size(self) -> str:
        if len(self.cells) <= 500:
            return "large"
        return "medium" if len(self.cells) <= 2500 else "small"

    def groups(self, tasks_url: str) -> Iterator[tuple[str | None, Markup]]:
        """Yields each wave's name and its cells as HTML. A template's loop is several times slower."""
        start = f'<a tabindex="-1" href="{escape(tasks_url)}{self.plan.id}-'
        for wave, cells in groupby(self.cells, lambda cell: cell[0].wave):
            links = (
                f'{start}{brief.position}" class="{kind}" title="{escape(brief.tenant)}: {label}"></a>'
                for brief, status in cells
                for kind, label in [_APPEARANCES[status]]
            )
            yield self.plan.waves[wave].name, Markup("".join(links))


def _shown(plan: Plan, brief: Brief) -> str:
    return shown_as(
        shown_status(plan, brief.status, brief.wave, brief.held),
        skipped=f"skipped:{brief.wave}" in brief.counters,
        superseded="superseded" in brief.counters,
        not_undone=f"not_undone:{brief.wave}" in brief.counters,
    )
