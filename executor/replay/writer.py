"""Writes a projection into the ledger, a chunk at a time. A repair and a restore both do so."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from executor.domain.plan import count_ended
from executor.domain.states import TaskStatus
from executor.domain.task import Task, position_of, task_id
from executor.ledger.codec import DEFINITION
from executor.ledger.connection import Connection, chunks_by_size
from executor.ledger.errors import Outdated
from executor.ledger.fields import flat, plan_fields, standing_fields
from executor.ledger.queue_state import QueueState
from executor.replay.expected import causes_of, fields_of, queue_states_of
from executor.replay.projection import Projection
from executor.steps.weight import weight_of

_CHUNK = 50


@dataclass(frozen=True)
class _TaskInput:
    id: str
    fields: list[str]
    queue_states: list[QueueState]
    changed: bool
    standing: Mapping[str, object]


@dataclass(frozen=True)
class ProjectionWriter:
    """Each write raises Outdated if it is no longer safe.

    A repair may write while the plan's history still ends where the projection does. A restore gives its
    token as `restorer`, and may write while that token reserves the plan.
    """

    connection: Connection
    projection: Projection
    restorer: str | None = None

    def write_plan(self) -> None:
        plan, definition, tasks = self.projection.plan, self.projection.definition, self.projection.tasks
        assert definition
        used = [task for task in self.projection.tenants if task.version > 1]
        fallbacks = {
            "keep_outputs": 1,
            "weight": weight_of(definition),
            "reach": max((position_of(task.id) + 1 for task in used), default=0),
            "last_end": max((task.updated_at for task in used if task.status.ended), default=0),
        }
        answer = self.connection.run(
            "replay/write_plan",
            id=plan.id,
            entry=self.projection.last_entry,
            restorer=self.restorer,
            fields=flat({**plan_fields(plan), "name": plan.name, "stored": plan.total}),
            definition=DEFINITION.encode(definition),
            fallbacks=flat(fallbacks),
            first_tenant=tasks[task_id(plan.id, 0)].tenant_id,
        )
        require_current(answer)

    def write_tasks(self, tasks: Iterable[tuple[Task, Mapping[str, object]]]) -> None:
        """Each Task comes with those of its stored fields that cannot be derived from events."""
        inputs = (self._input_of(task, kept) for task, kept in tasks)
        for chunk in chunks_by_size(inputs, _CHUNK, lambda task: sum(map(len, task.fields))):
            answer = self.connection.run(
                "replay/write_tasks",
                id=self.projection.plan.id,
                entry=self.projection.last_entry,
                restorer=self.restorer,
                tasks=chunk,
            )
            require_current(answer)

    def write_counters(self, in_flight: Sequence[str] = ()) -> None:
        """This is the last write, and makes a restored plan visible.

        `in_flight` has the ids of the Tasks that may hold a slot.
        """
        plan, tally = self.projection.plan, self.projection.tally
        answer = self.connection.run(
            "replay/write_counters",
            id=plan.id,
            entry=self.projection.last_entry,
            restorer=self.restorer,
            queues=plan.queues,
            counts=tally.counters,
            causes=causes_of(self.projection),
            total=plan.total,
            ended=count_ended(tally.counts(plan.all_waves)),
            in_flight=in_flight,
            has_ended=plan.status.ended,
        )
        require_current(answer)

    def _input_of(self, task: Task, kept: Mapping[str, object]) -> _TaskInput:
        return _TaskInput(
            id=task.id,
            fields=flat({**kept, **fields_of(task, self.projection)}),
            queue_states=queue_states_of(task),
            changed=bool(task.tried or task.progress) and task.status is not TaskStatus.ROLLED_BACK,
            standing=standing_fields(task),
        )


def require_current(answer: object) -> None:
    """Raises Outdated if a script has refused to write."""
    if answer == "outdated":
        raise Outdated
