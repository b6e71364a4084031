"""Finds the schedules that a command is about."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from executor.domain.errors import BadInput, NotFound
from executor.domain.events import Millis
from executor.domain.limits import SHORTEST_PREFIX
from executor.domain.schedule.state import Schedule
from executor.domain.states import ScheduleStatus
from executor.domain.values import nearest
from executor.ledger.connection import IndexEntry
from executor.schedules.engine import ScheduleEngine

log = logging.getLogger(__name__)
_NAMED = 5
_ID_START = "sch-"


def matching(
    engine: ScheduleEngine, wanted: Mapping[str, object], due_by: Millis | None = None
) -> Iterator[Schedule]:
    return (schedule for _, schedule in marked(engine, wanted, due_by))


def marked(
    engine: ScheduleEngine,
    wanted: Mapping[str, object],
    due_by: Millis | None = None,
    after: IndexEntry | None = None,
) -> Iterator[tuple[IndexEntry, Schedule]]:
    """Yields the schedules that have all the `wanted` labels, each with its cursor. None matches any value.

    The newest comes first. With `due_by`, only those due by then are yielded, the soonest first.
    """
    labels = {name: str(value) for name, value in wanted.items() if value is not None}
    if "status" in labels:
        status = labels["status"] = labels["status"].upper()
        if status not in ScheduleStatus.__members__:
            raise BadInput(f"{status!r} is not a schedule's status; {nearest(status, ScheduleStatus)}")
    for found in engine.schedules.pages(labels, due_by, after):
        for schedule_id, error in found.unreadable.items():
            log.warning("Schedule %s is left out: %s", schedule_id, error)
        yield from (
            (found.index_entries[schedule.id], schedule)
            for schedule in found.schedules
            if labels.items() <= set(schedule.labels)
        )


@dataclass(frozen=True)
class ScheduleSelection:
    """Chooses the schedules of one source entity.

    A part of the source that is None matches any value. With `exact`, it matches only schedules that lack
    that part.
    """

    source: Mapping[str, object]
    exact: bool = False

    def __post_init__(self) -> None:
        # A missing part must not widen the choice to every entity.
        lacks_part = any(
            self.source.get(part) in (None, "") for part in ("source_module", "source_entity_id")
        )
        if lacks_part and not self.exact:
            raise BadInput(
                "To choose schedules by their source, give both source_module and source_entity_id."
            )

    def __str__(self) -> str:
        parts = ", ".join(
            f"{name} {str(value)!r}" for name, value in self.source.items() if value is not None
        )
        return f"just {parts}" if self.exact else parts

    def ids(self, engine: ScheduleEngine) -> list[str]:
        absent = [name for name, value in self.source.items() if self.exact and value is None]
        return [
            schedule.id
            for schedule in matching(engine, self.source)
            if not any(map(schedule.spec.source.get, absent))
        ]


def find(engine: ScheduleEngine, reference: object) -> str:
    """Returns the id of the one schedule that has this id, this name, or an id with this prefix."""
    if not isinstance(reference, str):
        raise BadInput(f"Name a schedule by its id or name, not by a {type(reference).__name__}.")
    too_short = len(reference) < len(_ID_START) + SHORTEST_PREFIX
    ids = [] if too_short else engine.schedules.starting_with(reference)
    if reference not in ids:
        named = islice(matching(engine, {"name": reference}), _NAMED)
        ids = [schedule.id for schedule in named] or ids
    if not ids:
        message = f"There is no schedule {reference!r}."
        if too_short and reference.startswith(_ID_START):
            message += f" Of an id, give at least {SHORTEST_PREFIX} characters after {_ID_START!r}."
        raise NotFound(message)
    if len(ids) > 1:
        raise BadInput(
            f"{reference!r} fits several schedules, such as {', '.join(ids)}. "
            "Give the id of one; `executor schedule list` tells them apart."
        )
    return ids[0]
