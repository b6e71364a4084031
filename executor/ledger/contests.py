"""Reads what other Tasks have done to a Task's tenant since its plan was submitted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from executor.domain.superseding import PlanIdentity, TenantChange
from executor.domain.task import plan_id_of
from executor.ledger.codec import PLAN, repairable
from executor.ledger.connection import Connection, chunks
from executor.ledger.task_record import Contest

_TASKS, _CHANGES = 20, 20


class Contests:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._identity = lru_cache(maxsize=1024)(self._read_identity)

    def of(self, task_ids: Sequence[str]) -> dict[str, Contest]:
        return {
            own.task_id: Contest(own if own.first else _untouched(own), self._others(own.task_id, others))
            for ids in chunks(task_ids, _TASKS)
            for stored, others in self._connection.run("ledger/task/contests", ids=ids, limit=_CHANGES)
            if (own := self._change(*stored))
        }

    def _others(self, task_id: str, page: list[Any]) -> Iterator[TenantChange]:
        while True:
            yield from filter(None, (self._change(*stored) for stored in page))
            if len(page) < _CHANGES:
                return
            more = self._connection.run(
                "ledger/task/contests", ids=[task_id], before=str(page[-1][2]), limit=_CHANGES
            )
            page = more[0][1] if more else []

    def _change(
        self, task_id: str, first: int, last: int, subjects: str, reopened: int
    ) -> TenantChange | None:
        """None if its plan has just been swept away."""
        try:
            plan = self._identity(plan_id_of(task_id))
        except LookupError:
            return None
        # A Task that has changed its tenant has at least a space there, unless its record has been lost.
        known = frozenset(subjects.split()) if subjects else None
        return TenantChange(task_id, plan, known, first or None, last or None, reopened or None)

    def _read_identity(self, plan_id: str) -> PlanIdentity:
        with self._connection.redis() as client:
            state, stage_message = client.hmget(self._connection.key("plan", plan_id), "state", "order")
        if stage_message is None:
            raise LookupError(plan_id)
        plan = repairable(PLAN, state or "", plan_id)
        return PlanIdentity(plan.name, plan.change_version, plan.scope, int(stage_message))


def _untouched(change: TenantChange) -> TenantChange:
    return replace(change, subjects=frozenset())
