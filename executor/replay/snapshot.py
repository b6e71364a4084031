"""Reads a plan and its Tasks as the ledger stores them, damaged or not.

Each read also names the last entry of the plan's history at that moment. A projection that has been brought
up to that entry must equal what was read, even while the plan is running.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from executor.domain.plan import Plan
from executor.events.streams import gone
from executor.ledger.connection import Connection
from executor.ledger.fields import paired

# The fields that `task_fields` derives from a Task's state. A Task that has not begun lacks the last three.
DERIVED_FIELDS = (
    "version",
    "counters",
    "phase",
    "deadline",
    "stop",
    "force",
    "cause",
    "example",
    "dead",
    "stage",
    "begun",
    "used",
)
_TASK_FIELDS = ("state", "place", "tenant", "hook", "queue", "window", "class", "entries", *DERIVED_FIELDS)


@dataclass(frozen=True)
class StoredPlan:
    last_entry: str
    fields: Mapping[str, str]
    counts: Mapping[str, str]
    queue_states: Mapping[str, str]
    causes: Mapping[str, str]
    # The sizes of its ready, asleep, held and blocked sets. `groups` sums the slots that its groups use.
    sizes: Mapping[str, int]
    # The names of the indexes that list it.
    indexes: Collection[str]


@dataclass(frozen=True)
class StoredTask:
    fields: Mapping[str, str]
    # The names of the indexes that list it.
    indexes: Collection[str]

    @property
    def entries(self) -> list[str]:
        """The ids of the entries of the plan's history that contain the Task's events."""
        return self.fields.get("entries", "").split()


class StoredTasks(NamedTuple):
    last_entry: str
    tasks: list[StoredTask]


def read_plan(connection: Connection, plan: Plan) -> StoredPlan:
    """Raises NotFound if the plan has been archived or swept away."""
    answer = connection.run("replay/inspect_plan", id=plan.id, name=plan.name, queues=plan.queues)
    if not answer:
        raise gone(plan.id)
    last_entry, fields, counts, queue_states, causes, sizes, indexes = answer
    return StoredPlan(
        last_entry,
        paired(fields),
        paired(counts),
        paired(queue_states),
        paired(causes),
        paired(sizes),
        indexes,
    )


def read_tasks(connection: Connection, plan_id: str, tenants: Mapping[str, str | None]) -> StoredTasks:
    """Reads the Tasks whose ids are the keys of `tenants`. For a tenant of None, the stored one is trusted.

    Raises NotFound if the plan has been archived or swept away.
    """
    tasks = [{"id": task_id, "tenant": tenant or False} for task_id, tenant in tenants.items()]
    answer = connection.run("replay/inspect_tasks", id=plan_id, tasks=tasks, fields=_TASK_FIELDS)
    if not answer:
        raise gone(plan_id)
    last_entry, found = answer
    return StoredTasks(last_entry, [StoredTask(_named(values), indexes) for values, indexes in found])


def _named(values: list[str | None]) -> dict[str, str]:
    return {name: value for name, value in zip(_TASK_FIELDS, values, strict=True) if value}
