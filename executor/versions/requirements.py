"""Decides whether a tenant has the versions that a plan requires, or can still get them."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from executor.domain.errors import NotFound
from executor.domain.spec import PlanDefinition
from executor.domain.task import Task, plan_id_of
from executor.domain.values import nearest
from executor.ledger.ledger import Ledger
from executor.ledger.queue_state import QueueState
from executor.versions.record import Record, VersionState
from executor.versions.store import Versions

_AWAITS = "requires:"


@dataclass(frozen=True)
class Unmet:
    name: str
    versions: Sequence[str]
    record: Record | None
    # Another plan's unfinished Task that may yet meet the requirement.
    awaited: str | None
    tenant: str
    # The plan's own version, if the requirement is on the plan's own name.
    own_version: str | None

    @property
    def wanted(self) -> str:
        return f"version {' or '.join(self.versions)} of {self.name}"

    def __str__(self) -> str:
        if self.awaited:
            return f"{self.wanted}, from plan {plan_id_of(self.awaited)}"
        return f"the plan requires {self.wanted}, and the tenant {_what_it_has(self.record)}{self._remedy}"

    @property
    def _remedy(self) -> str:
        if not (record := self.record):
            return ""
        if record.state is VersionState.PARTIAL:
            command = ["executor", "record", self.name, "VERSION", "--tenant", self.tenant, "--replace"]
            return f"; retry that plan, or after a fix by hand run `{shlex.join(command)}`"
        if self.own_version and record.is_at(self.own_version):
            return " already; use --behind, or list that version under `requires` to allow a repair"
        return ""


def find_unmet(ledger: Ledger, task: Task, definition: PlanDefinition) -> Unmet | None:
    """Returns a requirement that no plan will meet, or else one to wait for, or else None."""
    records = Versions(ledger.tasks.connection).of_tenant(task.tenant_id, list(definition.requires))
    unmet = []
    for name, versions in definition.requires.items():
        own_version = definition.version if name == definition.name else None
        if not ((record := records.get(name)) and record.has_one_of(versions, on_its_way_to=own_version)):
            awaited = next(_may_meet(ledger, task, name, versions), None)
            unmet.append(Unmet(name, versions, record, awaited, task.tenant_id, own_version))
    return min(unmet, key=lambda requirement: requirement.awaited is not None, default=None)


def requirement_warnings(ledger: Ledger, definition: PlanDefinition, plan_id: str | None) -> Iterator[str]:
    """Warns of each requirement that no tenant meets, and no unfinished plan but `plan_id` will."""
    store = Versions(ledger.tasks.connection)
    for name, versions in definition.requires.items():
        known = {group.version for group in store.counts(name) if group.version}
        for other in _unfinished_plans(ledger, name):
            with suppress(NotFound):
                known |= set() if other == plan_id else {ledger.plans.definition(other).version}
        if known.isdisjoint(versions):
            others = [found for found in store.names() if found != name]
            hint = nearest(versions[0], known) if known else nearest(name, others)
            wanted = f"version {' or '.join(versions)} of {name}"
            yield f"requires: no tenant has {wanted}, and no unfinished plan brings it; {hint}"


def _unfinished_plans(ledger: Ledger, name: str) -> list[str]:
    connection = ledger.tasks.connection
    with connection.redis() as client:
        return list(client.zinter([connection.key("name", name), connection.key("active")]))


def _may_meet(ledger: Ledger, task: Task, name: str, versions: Sequence[str]) -> Iterator[str]:
    """Yields the tenant's unfinished Tasks that go to one of the versions, or are being undone."""
    for plan_id in _unfinished_plans(ledger, name):
        for stored in ledger.tasks.read(ledger.tasks.find(plan_id, [task.tenant_id]).values()):
            other = stored.task
            # Two Tasks that waited for each other would wait for ever.
            if other.status.ended or _waits_for(ledger, other.id, task):
                continue
            with suppress(NotFound):
                if other.undo or ledger.plans.definition(plan_id).version in versions:
                    yield other.id


def _waits_for(ledger: Ledger, task_id: str, own: Task) -> bool:
    """Tells whether the Task is `own`, or waits for it, even through others."""
    connection, seen = ledger.tasks.connection, set[str]()
    while task_id not in seen and task_id != own.id:
        seen.add(task_id)
        [(queue_state, closure)] = connection.pipeline(
            [("HMGET", connection.key("task", task_id), "place", "closure")]
        )
        if queue_state == QueueState.ASLEEP and (closure or "").startswith(_AWAITS):
            found = ledger.tasks.find(closure.removeprefix(_AWAITS), [own.tenant_id])
            task_id = found.get(own.tenant_id, task_id)
    return task_id == own.id


def _what_it_has(record: Record | None) -> str:
    if record is None:
        return "has no version of it"
    if not (unfinished := record.unfinished):
        return f"has version {record.version}"
    verb = "is being changed" if record.state is VersionState.CHANGING else "was left half-way"
    return f"{verb} by plan {unfinished.plan_id}, of version {unfinished.version}"
