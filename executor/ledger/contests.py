"""Reads what other Tasks have done to a Task's tenant since its plan was submitted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from executor.domain.superseding import PlanIdentity, TenantChange
from executor.domain.task import plan_id_of
from executor.ledger.codec import DEFINITION, PLAN, repairable
from executor.ledger.connection import Connection, chunks
from executor.ledger.task_record import Contest

_TASKS_A_CALL = 20
_CHANGES_A_PAGE = 20


class _StoredChange(NamedTuple):
    """A TenantChange as the script returns it, with 0 or "" for None."""

    task_id: str
    first: int
    last: int
    subjects: str
    reopened: int


class _Page(NamedTuple):
    own: _StoredChange
    # The latest come first.
    others: list[_StoredChange]


class Contests:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._identity = lru_cache(maxsize=1024)(self._read_identity)

    def of(self, task_ids: Sequence[str]) -> dict[str, Contest]:
        contests = {}
        for ids in chunks(task_ids, _TASKS_A_CALL):
            for page in self._read_pages(ids):
                if (own := self._change(page.own)) is None:
                    continue
                if not own.first:
                    # The Task has changed nothing yet, so its subjects are empty and not lost.
                    own = replace(own, subjects=frozenset())
                contests[own.task_id] = Contest(own, self._others(own.task_id, page.others))
        return contests

    def _read_pages(self, task_ids: list[str], before: int | None = None) -> list[_Page]:
        """Returns a page for each Task whose tenant others have changed, earlier than `before` if given."""
        answer = self._connection.run(
            "ledger/task/contests",
            ids=task_ids,
            before=None if before is None else str(before),
            limit=_CHANGES_A_PAGE,
        )
        return [_Page(_StoredChange(*own), list(map(_StoredChange._make, others))) for own, others in answer]

    def _others(self, task_id: str, changes: list[_StoredChange]) -> Iterator[TenantChange]:
        """Yields these changes, and then reads earlier ones as they are needed."""
        while True:
            yield from filter(None, map(self._change, changes))
            if len(changes) < _CHANGES_A_PAGE:
                return
            pages = self._read_pages([task_id], before=changes[-1].last)
            changes = pages[0].others if pages else []

    def _change(self, stored: _StoredChange) -> TenantChange | None:
        """Returns None if the change's plan has just been swept away."""
        try:
            plan = self._identity(plan_id_of(stored.task_id))
        except LookupError:
            return None
        # A Task that has changed its tenant stores at least a space, so "" means that its record is lost.
        subjects = frozenset(stored.subjects.split()) if stored.subjects else None
        return TenantChange(
            stored.task_id, plan, subjects, stored.first or None, stored.last or None, stored.reopened or None
        )

    def _read_identity(self, plan_id: str) -> PlanIdentity:
        with self._connection.redis() as client:
            state, order = client.hmget(self._connection.key("plan", plan_id), "state", "order")
            definition = client.get(self._connection.key("plan", plan_id, "change"))
        if order is None:
            raise LookupError(plan_id)
        # An archived plan has no definition, and starts nothing.
        requires = frozenset(DEFINITION.decode(definition).requires if definition else ())
        plan = repairable(PLAN, state or "", plan_id)
        return PlanIdentity(plan.name, plan.change_version, plan.scope, int(order), requires)
