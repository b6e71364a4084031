"""Lists a plan's changed tenants and its controls, cheaply enough to do so at every look."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from executor.domain.errors import NotFound
from executor.domain.events import Millis
from executor.ledger.connection import Connection

# One script reads this many Tasks, which takes Redis a few milliseconds.
_CHUNK = 500
# A tenant's state, as lua/read_tenants.lua gives it. A higher one is the time of its change.
_NOT_STARTED = 0


@dataclass(frozen=True)
class Roster:
    """A plan's first tenants, by position."""

    ids: Sequence[str]
    states: Sequence[int]

    def changed(self) -> Iterator[tuple[int, Millis]]:
        """Yields the position of each tenant whose Task has run a stage and completed, and when it did."""
        return ((position, state) for position, state in enumerate(self.states) if state > _NOT_STARTED)

    def not_started(self) -> Iterator[int]:
        return (position for position, state in enumerate(self.states) if state == _NOT_STARTED)


def read_roster(connection: Connection, plan_id: str, size: int) -> Roster:
    """Reads the first `size` tenants. Raises NotFound if the plan has gone."""
    ids, states = list[str](), list[int]()
    for start in range(0, size, _CHUNK):
        stop = min(start + _CHUNK, size)
        if not (rows := json.loads(connection.run("gates/read_tenants", id=plan_id, start=start, stop=stop))):
            raise NotFound(f"There is no plan {plan_id}.")
        ids += rows[::2]
        states += rows[1::2]
    return Roster(ids, states)
