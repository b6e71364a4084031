"""Reads the events of some types from a plan's history. Redis leaves out the rest, which is most of it."""

from collections.abc import Collection, Iterator

from executor.domain.events import Event, EventType
from executor.events.streams import gone
from executor.ledger.codec import EVENTS
from executor.ledger.connection import Connection


class HistoryScan:
    """Keeps its position, so that each `read` yields only the events that are new."""

    def __init__(self, connection: Connection, plan_id: str, types: Collection[EventType]) -> None:
        self._connection, self._plan_id, self._types = connection, plan_id, dict.fromkeys(types, True)
        self._after = "0"

    def read(self) -> Iterator[Event]:
        """Raises NotFound if the history has lost the entry that was read last."""
        more = True
        while more:
            found = self._connection.run(
                "reports/scan_history", id=self._plan_id, after=self._after, types=self._types
            )
            if not found:
                raise gone(self._plan_id)
            last, more, entries = found
            events = [event for entry in entries for event in EVENTS.decode(entry)]
            yield from (event for event in events if event.type in self._types)
            self._after = last
