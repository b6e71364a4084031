"""The writes of a restore: the parts of an archive go back into the ledger, a chunk at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from itertools import groupby
from secrets import token_hex
from typing import NamedTuple, cast

from executor.domain.errors import Refused
from executor.ledger.backlog import Backlog
from executor.ledger.codec import EVENTS
from executor.ledger.connection import Connection, chunks, chunks_by_size
from executor.ledger.fields import flat, plan_fields
from executor.ledger.journals import Journals
from executor.ledger.logs import PIECE_BYTES
from executor.replay.archive.parts import Events, Head, Marks, Part, PlanKept, TaskKept, TaskPart
from executor.replay.projection import Projection
from executor.replay.writer import ProjectionWriter, require_current

_CHUNK = 200


class _Reservation(StrEnum):
    MADE = "ok"
    PLAN_IS_LIVE = "live"
    BUSY = "busy"  # another restore has reserved the plan
    SWEEP_FIRST = "sweep"  # what is left of the plan must be deleted first


@dataclass(frozen=True)
class _NewerArchive:
    file: str


@dataclass(frozen=True)
class _EncodedEntry:
    id: str
    events: str


class _JournalEntry(NamedTuple):
    task_id: str
    position: int
    prepared: object
    size: int


class Restore:
    """One attempt to restore a plan. The plan stays hidden until `write` has ended.

    Each write renews the reservation for a lease. If the lease expires, sweeping deletes what was written,
    and the next write raises Outdated.
    """

    def __init__(self, connection: Connection, projection: Projection) -> None:
        self._connection, self._projection, self._journals = connection, projection, Journals(connection)
        self._plan_id, self._token = projection.plan.id, token_hex(8)
        self._writer = ProjectionWriter(connection, projection, restorer=self._token)

    def reserve(self, head: Head) -> bool:
        """Returns False if the plan is in the ledger already."""
        while (answer := self._begin(head)) is _Reservation.SWEEP_FIRST:
            Backlog(self._connection).sweep(self._plan_id)
        if answer is _Reservation.BUSY:
            raise Refused(
                f"Plan {self._plan_id} is being restored. "
                "If that restore was cut off, wait for `lease_seconds` and try again."
            )
        if isinstance(answer, _NewerArchive):
            raise Refused(
                f"Plan {self._plan_id} has changed since this file was written. Restore {answer.file}."
            )
        return answer is _Reservation.MADE

    def write(self, parts: Iterable[Part]) -> None:
        self._writer.write_plan()
        for kind, alike in groupby(parts, type):
            for chunk in chunks(alike, _CHUNK):
                if kind is Events:
                    self._write_events(cast(list[Events], chunk))
                elif kind is TaskPart:
                    self._write_tasks(cast(list[TaskPart], chunk))
                elif kind is Marks:
                    for part in cast(list[Marks], chunk):
                        self._write_part(entries=[], marks=part.marks)
        self._writer.write_counters()

    def abandon(self) -> None:
        """Has the next sweep delete what was written, so that another restore need not wait for the lease."""
        self._connection.run("replay/abandon_restore", id=self._plan_id, restorer=self._token)

    def _begin(self, head: Head) -> _Reservation | _NewerArchive:
        plan = self._projection.plan
        answer = self._connection.run(
            "replay/begin_restore",
            id=plan.id,
            restorer=self._token,
            entry=self._projection.last_entry,
            fields=flat(
                {**plan_fields(plan), **_present(head.kept), "name": plan.name, "stored": plan.total}
            ),
        )
        return _NewerArchive(*answer) if isinstance(answer, list) else _Reservation(answer)

    def _write_events(self, parts: Sequence[Events]) -> None:
        entries = (_EncodedEntry(part.entry, EVENTS.encode(part.events)) for part in parts)
        for chunk in chunks_by_size(entries, _CHUNK, lambda entry: len(entry.events)):
            self._write_part(entries=chunk, marks={})

    def _write_part(self, entries: Sequence[_EncodedEntry], marks: Mapping[str, str]) -> None:
        answer = self._connection.run(
            "replay/restore_part", id=self._plan_id, restorer=self._token, entries=entries, marks=marks
        )
        require_current(answer)

    def _write_tasks(self, parts: Sequence[TaskPart]) -> None:
        self._writer.write_tasks((self._projection.tasks[part.id], _present(part.kept)) for part in parts)
        # A large entry does not pass through the script. Its size still counts, so that the reservation is
        # renewed between large entries.
        for chunk in chunks_by_size(self._journal_entries(parts), _CHUNK, lambda entry: entry.size):
            answer = self._connection.run(
                "replay/restore_journals",
                id=self._plan_id,
                restorer=self._token,
                entries=[
                    {"task_id": entry.task_id, "position": entry.position, "prepared": entry.prepared}
                    for entry in chunk
                ],
            )
            require_current(answer)
        self._write_logs(parts)

    def _write_logs(self, parts: Sequence[TaskPart]) -> None:
        logs = ((part.id, [piece.for_script for piece in part.log]) for part in parts if part.log)
        for chunk in chunks_by_size(logs, _CHUNK, lambda log: len(log[1]) * PIECE_BYTES):
            answer = self._connection.run(
                "replay/restore_logs", id=self._plan_id, restorer=self._token, logs=chunk
            )
            require_current(answer)

    def _journal_entries(self, parts: Sequence[TaskPart]) -> Iterator[_JournalEntry]:
        for part in parts:
            for position, text in enumerate(part.journal):
                yield _JournalEntry(
                    part.id, position, self._journals.prepare_archived(part.id, text), len(text)
                )


def _present(kept: PlanKept | TaskKept) -> dict[str, object]:
    return {name: value for name, value in asdict(kept).items() if value is not None}
