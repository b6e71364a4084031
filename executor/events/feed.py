"""Reads the feed a page at a time, from a position that a subscription keeps."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from heapq import merge

from executor.domain.events import EventType
from executor.events.describe import missed
from executor.events.history import History
from executor.events.streams import FEED, PROGRESS, START, StreamEntry, stream_of
from executor.events.views import EventView
from executor.ledger.connection import time_of

_PAGE_ENTRIES, _PAGE_EVENTS = 100, 200
_PLAN_ENTRIES = 3


@dataclass(frozen=True)
class Position:
    # The last entry that was read whole.
    entry: str
    number: int
    # If the next one points at a plan's first events: the last of those that was read.
    within: str
    # The last heartbeat.
    heard: str


@dataclass
class Page:
    history: History
    types: Collection[str]
    position: Position
    events: list[EventView] = field(default_factory=list)
    missed: int = 0

    def read(self, fed: int, now: int) -> None:
        """`fed` is how many entries the feed had been given before this read."""
        entries = self.history.page(FEED, self.position.entry, _PAGE_ENTRIES)
        if not entries and fed > self.position.number:
            self._note_missed(fed - self.position.number, now)
            self.position = replace(self.position, number=fed, within=START)
        wants_heartbeats = EventType.TASK_PROGRESS in self.types
        heartbeats = (
            self.history.page(PROGRESS, self.position.heard, _PAGE_ENTRIES) if wants_heartbeats else []
        )
        # Past the end of a full page, the other stream might overtake what that has still to give.
        ends = [time_of(page[-1].id) for page in (entries, heartbeats) if len(page) == _PAGE_ENTRIES]
        for entry in merge(heartbeats, entries, key=lambda entry: time_of(entry.id)):
            if len(self.events) >= _PAGE_EVENTS or any(time_of(entry.id) > end for end in ends):
                return
            if "number" not in entry.fields:
                self._add(self.history.views(entry))
                self.position = replace(self.position, heard=entry.id)
            elif not self._read_entry(entry):
                return

    def _read_entry(self, entry: StreamEntry) -> bool:
        """False if there is more of it."""
        id, fields = entry
        number = int(fields["number"])
        if (gap := number - self.position.number - 1) > 0:
            self._note_missed(gap, time_of(id))
            self.position = replace(self.position, number=number - 1, within=START)
        if not entry.is_pointer:
            self._add(self.history.views(entry))
        elif not self._read_pointer(entry):
            return False
        self.position = replace(self.position, entry=id, number=number, within=START)
        return True

    def _read_pointer(self, pointer: StreamEntry) -> bool:
        plan_id, until = pointer.fields["plan"], pointer.fields["until"]
        entries = self.history.page(stream_of(plan_id), self.position.within, _PLAN_ENTRIES, until)
        if not entries:  # The plan has been archived, or swept away.
            self._note_missed(1, time_of(pointer.id), plan_id)
            return True
        for id, fields in entries:
            as_on_feed = StreamEntry(id, {**fields, "plan": plan_id, "trace": pointer.fields["trace"]})
            self._add(self.history.views(as_on_feed))
            self.position = replace(self.position, within=id)
        return self.position.within == until

    def _add(self, events: list[EventView]) -> None:
        self.events += [event for event in events if event.type in self.types]

    def _note_missed(self, changes: int, at: int, plan_id: str | None = None) -> None:
        self.missed += changes
        self.events.append(
            missed(self.position.number, changes, time_of(self.position.entry) or None, at, plan_id)
        )
