"""Reads the feed for a subscription, a page at a time."""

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
# An entry with a new plan's Tasks contains many events, so only a few are read at once.
_PLAN_ENTRIES = 3
# The events with which a plan is submitted. The feed points at them, and does not contain them.
_SUBMITTED = {
    EventType.PLAN_CREATED,
    EventType.PLAN_VALIDATION_STARTED,
    EventType.TASK_CREATED,
    EventType.PLAN_READY,
    EventType.PLAN_STARTED,
}


@dataclass(frozen=True)
class Position:
    """How far a subscription has read. The subscription stores it under these field names."""

    # The id and the number of the last entry that was read in full. Entries are numbered without gaps.
    entry: str
    number: int
    # If the next entry points at a plan's history: the id of the last entry that was read there.
    within: str
    # The id of the last entry that was read on the progress stream.
    heard: str


@dataclass
class Page:
    """One read of the feed. `read` collects the events of the wanted types, and advances the position."""

    history: History
    types: Collection[str]
    position: Position
    events: list[EventView] = field(default_factory=list)
    missed: int = 0
    # Whether the read has reached the end of the feed.
    is_last: bool = False

    def read(self, fed: int, now: int) -> None:
        """`fed` is how many entries had ever been added to the feed before this read."""
        entries = self.history.page(FEED, self.position.entry, _PAGE_ENTRIES)
        if not entries and fed > self.position.number:
            self._note_missed(fed - self.position.number, now)
            self.position = replace(self.position, number=fed, within=START)
        wants_heartbeats = EventType.TASK_PROGRESS in self.types
        heartbeats = (
            self.history.page(PROGRESS, self.position.heard, _PAGE_ENTRIES) if wants_heartbeats else []
        )
        # A full page may have more entries behind it. Reading stops at its end, or later entries of the other
        # stream would overtake them.
        ends = [time_of(page[-1].id) for page in (entries, heartbeats) if len(page) == _PAGE_ENTRIES]
        for entry in merge(heartbeats, entries, key=lambda entry: time_of(entry.id)):
            if len(self.events) >= _PAGE_EVENTS or any(time_of(entry.id) > end for end in ends):
                return
            if "number" not in entry.fields:  # Only heartbeats have no number.
                self._add(self.history.views(entry))
                self.position = replace(self.position, heard=entry.id)
            elif not self._read_entry(entry):
                return
        self.is_last = not ends

    def _read_entry(self, entry: StreamEntry) -> bool:
        """Returns False if some of the entry's events are left for the next page."""
        id, fields = entry
        number = int(fields["number"])
        if (gap := number - self.position.number - 1) > 0:
            self._note_missed(gap, time_of(id))
            self.position = replace(self.position, number=number - 1, within=START)
        if not entry.is_pointer:
            # Decoding costs far more than this search, and a subscription may want few of the entries.
            if any(type in fields["events"] for type in self.types):
                self._add(self.history.views(entry))
        elif not _SUBMITTED.isdisjoint(self.types) and not self._read_pointer(entry):
            return False
        self.position = replace(self.position, entry=id, number=number, within=START)
        return True

    def _read_pointer(self, pointer: StreamEntry) -> bool:
        """Reads on in the history that the entry points at. Returns whether that has reached its end."""
        plan_id, until = pointer.fields["plan"], pointer.fields["until"]
        entries = self.history.page(stream_of(plan_id), self.position.within, _PLAN_ENTRIES, until)
        if not entries:  # The plan has been archived, or its retention has ended.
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
