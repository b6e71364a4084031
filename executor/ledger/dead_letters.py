"""Reads the index of dead letters, without the cost of decoding their Tasks."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from executor.ledger.connection import Connection

_A_CALL = 1000


class DeadBrief(NamedTuple):
    """A dead letter's id, the cause under which its plan lists it, and its Task's version."""

    id: str
    code: str
    stage: str
    version: int

    def has_cause(self, code: str | None, stage: str | None) -> bool:
        return (code is None or self.code == code.upper()) and stage in (None, self.stage)


class PlanWithDead(NamedTuple):
    id: str
    serial: int
    # This rises whenever one of the plan's Tasks changes its status, or is dropped.
    moves: int
    dead_letters: int


def read_dead(connection: Connection, plan_id: str | None, after: str = "") -> Iterator[DeadBrief]:
    """Yields the dead letters of one plan, or of all plans, sorted by their ids as text."""
    before = "+"
    if plan_id:
        after, before = max(after, f"{plan_id}-"), f"({plan_id}."
    while True:
        reply = connection.run("ledger/task/read_dead", after=f"({after}", before=before, limit=_A_CALL)
        rows = json.loads(reply)
        yield from (DeadBrief(id, *_parse_cause(cause), int(version)) for id, cause, version in rows if cause)
        if len(rows) < _A_CALL:
            return
        after = rows[-1][0]


def plans_with_dead(connection: Connection) -> Iterator[PlanWithDead]:
    after = ""
    while rows := connection.run("ledger/plan/with_dead_letters", after=after):
        yield from map(PlanWithDead._make, rows)
        after = rows[-1][0]


@lru_cache(maxsize=1024)
def _parse_cause(cause: str) -> tuple[str, str]:
    code, stage = json.loads(cause)
    return code, stage
