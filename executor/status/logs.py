"""Describes what a Task's steps have printed."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import NamedTuple

from executor.domain.errors import NotFound
from executor.domain.task import Phase, plan_id_of
from executor.domain.task.stages import AFTER_ROLLBACK, ANNOUNCE, undo_part
from executor.domain.values import nearest
from executor.domain.view import clock, moment
from executor.ledger.ledger import Ledger
from executor.ledger.logs import Log, Origin
from executor.status.views import LogEntryView, LogSourceView


class LogPart(NamedTuple):
    entries: list[LogEntryView]
    # The `after` with which to read what is printed later.
    end: int
    # The Task had ended before its log was read, so nothing follows, unless it is retried or rolled back.
    ended: bool


def read_log(ledger: Ledger, task_id: str, stage: str | None = None, after: int = 0) -> LogPart:
    """Returns the log from byte `after` on, with an entry for each try of a step and for each gap."""
    if stage is not None:
        _check_stage(ledger, plan_id_of(task_id), stage)
    ended = all(record.task.status.ended for record in ledger.tasks.read([task_id]))
    log = ledger.tasks.logs.read(task_id, after)
    return LogPart(list(_entries(log, stage, after)), log.end, ended)


def heading_of(source: LogSourceView) -> str:
    parts = [source.stage, f"step {source.step} ({source.type})"]
    if source.attempt > 1:
        parts.append(f"try {source.attempt}")
    if source.lost_workers:
        parts.append(f"after {source.lost_workers} lost worker{'s' * (source.lost_workers > 1)}")
    return ", ".join([*parts, f"stage began {clock(source.started_at)}"])


def _entries(log: Log, stage: str | None, position: int) -> Iterator[LogEntryView]:
    previous: Origin | None = None
    text = ""
    for piece in log.pieces:
        gap = piece.start - position
        if previous and text and (gap or piece.origin != previous):
            yield _entry(previous, text)
            text = ""
        wanted = stage in (None, piece.origin.stage)
        # Only a gap inside one try of another stage is known to hide nothing of the chosen stage.
        if gap and (wanted or piece.origin != previous):
            yield _marker(gap)
        if wanted:
            text += piece.text
        previous, position = piece.origin, piece.end
    if previous and text:
        yield _entry(previous, text)
    if log.end > position:
        yield _marker(log.end - position)


def _entry(origin: Origin, text: str) -> LogEntryView:
    source = LogSourceView(**asdict(origin) | {"started_at": moment(origin.started_at)})
    return LogEntryView(source=source, text=text)


def _marker(omitted: int) -> LogEntryView:
    return LogEntryView(source=None, text=f"[{omitted:,} bytes are left out]\n", omitted=omitted)


def _check_stage(ledger: Ledger, plan_id: str, name: str) -> None:
    definition = ledger.plans.definition(plan_id)
    stages = [*(stage.name for stage in definition.stages), *definition.hook_stages]
    known = [*stages, *map(undo_part, stages), Phase.PREFLIGHT, ANNOUNCE, AFTER_ROLLBACK]
    if name not in known:
        raise NotFound(f"Plan {plan_id} has no stage {name!r}; {nearest(name, known)}")
