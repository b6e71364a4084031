"""Writes a copy into the ledger, a chunk at a time: over a damaged plan, or to restore an archived one."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

from executor.domain.errors import Refused
from executor.domain.plan import count_ended
from executor.domain.quota import weight_of
from executor.domain.states import TaskStatus
from executor.domain.task import Task, position_of, task_id
from executor.ledger.codec import DEFINITION
from executor.ledger.connection import Connection, chunks_by_size
from executor.ledger.errors import Outdated
from executor.ledger.fields import flat, plan_fields
from executor.ledger.queue_state import QueueState
from executor.replay.expected import causes_of, fields_of, queue_states_of
from executor.replay.projection import Projection

_CHUNK = 50
_MOST_IN_FLIGHT = 1000


class Repair:
    """Each method raises Outdated once its guard, `entry` or `restorer`, no longer holds."""

    def __init__(self, connection: Connection, projection: Projection, **guard: str) -> None:
        self._connection, self._projection, self._guard = connection, projection, guard

    def repair(self, damaged: Iterable[Task], in_flight: Sequence[str]) -> None:
        if len(in_flight) > _MOST_IN_FLIGHT:
            raise Refused(f"More than {_MOST_IN_FLIGHT:,} Tasks are in flight. Let their stages end first.")
        self.plan()
        self.tasks((task, {}) for task in damaged)
        shelves = [*product(self._projection.plan.queues, (False, True), [QueueState.READY])]
        for queue, undo, queue_state in [
            *shelves,
            ("", False, QueueState.HELD),
            ("", False, QueueState.BLOCKED),
        ]:
            start = 0
            while (
                start := self.run("unshelve", queue=queue, undo=undo, place=queue_state, start=start)
            ) >= 0:
                pass
        self.counters(in_flight)

    def plan(self) -> None:
        plan, change, tasks = self._projection.plan, self._projection.definition, self._projection.tasks
        assert change
        used = [task for task in tasks.values() if task.version > 1]
        fallbacks = {
            "keep_outputs": 1,
            "weight": weight_of(change),
            "reach": max((position_of(task.id) + 1 for task in used), default=0),
            "last_end": max((task.updated_at for task in used if task.status.ended), default=0),
        }
        self.run(
            "swap_plan",
            fields=flat({**plan_fields(plan), "name": plan.name, "stored": plan.total}),
            change=DEFINITION.encode(change),
            fallbacks=flat(fallbacks),
            first_tenant=tasks[task_id(plan.id, 0)].tenant_id,
        )

    def tasks(self, tasks: Iterable[tuple[Task, Mapping[str, object]]]) -> None:
        """Each with the fields that its events do not tell."""
        given: Iterable[dict[str, Any]] = (
            {
                "id": task.id,
                "fields": flat({**kept, **fields_of(task, self._projection)}),
                "places": queue_states_of(task),
                "changed": bool(task.tried or task.progress) and task.status is not TaskStatus.ROLLED_BACK,
            }
            for task, kept in tasks
        )
        for chunk in chunks_by_size(given, _CHUNK, lambda it: sum(map(len, it["fields"]))):
            self.run("swap_tasks", tasks=chunk)

    def counters(self, in_flight: Sequence[str] = ()) -> None:
        plan, tally = self._projection.plan, self._projection.tally
        self.run(
            "swap_counters",
            queues=plan.queues,
            counts=tally.counters,
            causes=causes_of(self._projection),
            total=plan.total,
            ended=count_ended(tally.counts(plan.all_waves)),
            in_flight=in_flight,
            has_ended=plan.status.ended,
        )

    def run(self, script: str, /, **input: object) -> Any:
        answer = self._connection.run(f"replay/{script}", id=self._projection.plan.id, **self._guard, **input)
        if answer == "outdated":
            raise Outdated
        return answer
