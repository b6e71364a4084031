"""Reads events after a cursor that the caller keeps. The cursor is exact, even in the middle of an entry."""

from collections.abc import Iterator
from itertools import chain
from typing import Annotated, NamedTuple

from pydantic import Field

from executor.domain.errors import NotFound
from executor.events.describe import missed
from executor.events.history import History
from executor.events.streams import FEED, START, StreamEntry, stream_of
from executor.events.views import EventView
from executor.ledger.connection import Connection, time_of

_EntryId = Annotated[str, Field(pattern=r"^[0-9]{1,15}-[0-9]{1,15}$")]
_Count = Annotated[int, Field(ge=0, le=2**53)]
# More events than any entry contains.
_ALL_READ = 2**53


class TailPosition(NamedTuple):
    """The cursor. The HTTP API gives it to its clients, so its values are validated."""

    # The id of an entry of the plan's history or of the feed, and how many of its events have been read.
    entry: _EntryId = START
    read: _Count = 0
    # Only on the feed: the entry's number. If the entry points at a plan's history, `within` is the entry
    # there that `read` counts in.
    number: _Count = 0
    within: _EntryId = START


Placed = Iterator[tuple[TailPosition, EventView]]


class Tail:
    def __init__(self, connection: Connection, history: History) -> None:
        self._connection, self._history = connection, history

    def of_plan(self, plan_id: str, after: TailPosition, until: str = "+") -> Placed:
        for entry in self._entries_from(stream_of(plan_id), after.entry, until):
            for read, event in enumerate(self._history.plan_views(plan_id, entry), 1):
                if entry.id != after.entry or read > after.read:
                    yield TailPosition(entry.id, read), event
        self._history.require_kept(plan_id)

    def of_all(self, after: TailPosition) -> Placed:
        """Yields the feed's events. `EventsMissed` stands for those that the feed no longer has."""
        last = after.number - 1 if after.number else None
        for entry in self._entries_from(FEED, after.entry):
            id, number = entry.id, int(entry.fields["number"])
            here = after if id == after.entry else TailPosition(id, 0, number)
            if last is not None and number > last + 1:
                yield here, missed(last, number - last - 1, time_of(after.entry), time_of(id))
            yield from self._of_entry(entry, here)
            last = number

    def end_of_feed(self) -> TailPosition:
        with self._connection.redis() as client:
            for id, fields in client.xrevrange(self._connection.key(FEED), count=1):
                return TailPosition(id, _ALL_READ, int(fields["number"]), fields.get("until", START))
        return TailPosition()

    def _of_entry(self, entry: StreamEntry, after: TailPosition) -> Placed:
        id, fields = entry
        if not entry.is_pointer:
            for read, event in enumerate(self._history.views(entry)[after.read :], after.read + 1):
                yield after._replace(read=read), event
            return
        try:
            for position, event in self.of_plan(
                fields["plan"], TailPosition(after.within, after.read), fields["until"]
            ):
                yield after._replace(read=position.read, within=position.entry), event
        except NotFound:  # The plan has been archived, or its retention has ended.
            if after.within != fields["until"]:
                notice = missed(after.number, 1, None, time_of(id), fields["plan"])
                yield after._replace(read=_ALL_READ, within=fields["until"]), notice

    def _entries_from(self, stream: str, first: str, until: str = "+") -> Iterator[StreamEntry]:
        """Returns the entries from `first` on, including that one."""
        with self._connection.redis() as client:
            first_entry = [
                StreamEntry(*entry) for entry in client.xrange(self._connection.key(stream), first, first)
            ]
        return chain(first_entry, self._history.entries(stream, first, until))
