"""Takes one look at the gates of a wave."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Generic, TypeVar

from executor.domain.events import Millis
from executor.domain.gates.look import Finding, GateStatus, Look
from executor.domain.gates.spec import GateSpec
from executor.domain.plan.lifecycle import watch_ends_at
from executor.domain.spec import PlanDefinition, Tenant
from executor.domain.states import TaskStatus
from executor.domain.task import Task, task_id
from executor.gates.compare import Sample
from executor.gates.evidence import Moment, Reading, Unreadable, weigh
from executor.gates.groups import Grouping, group_tenants
from executor.gates.judge import judge
from executor.gates.reader import GateReader, Group
from executor.gates.rendering import Rendering, reads_tenant, render_gate
from executor.gates.tenants import Roster, read_roster
from executor.gates.verdict import not_due, verdict_of
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.steps.context.redactor import Redactor
from executor.steps.targets import Targets
from executor.templates.render import RenderError
from executor.templates.sandbox import TenantFields

T = TypeVar("T")

_MESSAGE_LENGTH = 300
_REMEMBERED = 16


class _Latest(Generic[T]):
    """Remembers the latest value for each of a few keys."""

    def __init__(self) -> None:
        self._values: dict[Hashable, tuple[Hashable, T]] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable, version: Hashable, make: Callable[[], T]) -> T:
        found = self._values.get(key)
        value = found[1] if found and found[0] == version else make()
        with self._lock:
            self._values.pop(key, None)
            self._values[key] = version, value
            if len(self._values) > _REMEMBERED:
                del self._values[next(iter(self._values))]
        return value


class Watcher:
    """Looks at gates for one worker process. It remembers only what would be slow to read again."""

    def __init__(self, ledger: Ledger, targets: Targets) -> None:
        self.ledger, self.targets = ledger, targets
        self.rosters, self.groupings = _Latest[Roster](), _Latest[Grouping]()

    def look(self, task: Task, record: PlanRecord, redactor: Redactor, now: Callable[[], Millis]) -> Look:
        """`task` watches the wave. `record` must have been read first, so that it misses no change."""
        definition = self.ledger.plans.definition(task.plan_id)
        return _Looking(self, task, record, definition, redactor, now).look()


def _source(gate: GateSpec) -> tuple[object, ...]:
    """Gates with the same source get the same answers."""
    return gate.query, gate.label, gate.server_fields


@dataclass
class _Looking:
    watcher: Watcher
    task: Task
    record: PlanRecord
    definition: PlanDefinition
    redactor: Redactor
    now: Callable[[], Millis]

    def look(self) -> Look:
        record, wave, last = self.record, self.task.wave, self.task.look
        plan = record.plan
        moment = Moment(
            record.now, watch_ends_at(plan, record.tally, record.last_end), plan.hooks.overridden == wave
        )
        standing = not_due(last, moment)
        earlier = {finding.name: finding for finding in last.findings} if last else {}
        findings = tuple(
            standing.get(gate.name)
            or self._read(gate, moment, earlier.get(gate.name) or self._inherited(gate))
            for gate in self.definition.gates_of(wave)
        )
        is_retry = len(plan.hooks.watches(wave)) > 1
        verdict, reason = verdict_of(findings, moment, in_doubt=is_retry and bool(self._changed))
        return Look(record.now, verdict, findings, record.counts[TaskStatus.COMPLETED], reason)

    def _inherited(self, gate: GateSpec) -> Finding:
        """Returns what a watch starts from: what the plan's earlier watches have learnt about the query."""
        blank = Finding(gate.name, GateStatus.WAITING)
        for run in reversed(self.record.plan.hooks.runs):
            if run.wave is None or run.task_id == self.task.id:
                continue
            # A wave may have another query under the same name.
            gates = self.definition.gates_of(run.wave)
            names = {one.name for one in gates if _source(one) == _source(gate)}
            for stored in self.watcher.ledger.tasks.read([run.task_id] if names else []):
                for finding in stored.task.look.findings if stored.task.look else ():
                    if finding.name in names:
                        return replace(blank, by_tenant=finding.by_tenant, error_at=finding.error_at)
        return blank

    def _read(self, gate: GateSpec, moment: Moment, last: Finding) -> Finding:
        groups, failed = list[Group](), list[Reading]()
        try:
            groups = self._groups(gate) if self._changed else []
        except (RenderError, Unreadable) as error:
            changed = {self._roster.ids[position]: time for position, time in self._changed.items()}
            failed = [Reading(changed, error=self._shown(str(error)))]
        reader = GateReader(gate, groups, self.watcher.targets, self.now, self._shown)
        evidence = weigh(gate, moment, failed or reader.readings(), by_tenant=last.by_tenant)
        return judge(gate, moment, last, evidence, partial(self._sample, reader, groups))

    def _sample(self, reader: GateReader, groups: Sequence[Group], judged: Sequence[str]) -> Sample:
        """Only this wave's tenants are compared, because earlier ones had changed before it opened."""
        plan = self.record.plan
        wave = plan.waves[self.task.wave]
        own = set(self._roster.ids[wave.start : wave.stop])
        changed = [tenant for tenant in judged if tenant in own]
        opened_at = plan.hooks.watches(self.task.wave)[0].started_at
        controls = [tenant for group in groups for tenant in group.controls]
        return Sample(changed, controls, partial(reader.levels, changed, opened_at))

    def _groups(self, gate: GateSpec) -> list[Group]:
        ids, compares = self._roster.ids, self._compares(gate)
        if reads_tenant(gate):
            grouping = self._grouping(gate, len(ids) if compares else self.record.plan.open_until)
            indexes, sizes = grouping.indexes, Counter(grouping.indexes)
            groups = [
                Group(
                    self._render(gate, tenant), is_own=True, sole=tenant["id"] if sizes[index] == 1 else None
                )
                for index, tenant in enumerate(grouping.examples)
            ]
        else:
            indexes, groups = [0] * len(ids), [Group(render_gate(gate, self.redactor.variables))]
        for position, time in self._changed.items():
            groups[indexes[position]].changed[ids[position]] = time
        for position in self._roster.not_started() if compares else ():
            groups[indexes[position]].controls.append(ids[position])
        return groups

    def _grouping(self, gate: GateSpec, size: int) -> Grouping:
        plan_id = self.task.plan_id

        def make() -> Grouping:
            stored = self.watcher.ledger.tasks.read(task_id(plan_id, position) for position in range(size))
            return group_tenants(gate, (record.task.tenant for record in stored), partial(self._render, gate))

        return self.watcher.groupings.get((plan_id, gate.name), (self.task.wave, size), make)

    def _render(self, gate: GateSpec, tenant: Tenant) -> Rendering:
        fields = TenantFields(tenant, self.definition.columns)
        return render_gate(gate, {**self.redactor.variables, "tenant": fields})

    def _compares(self, gate: GateSpec) -> bool:
        """The last wave's only controls are its own later tenants. They are a fair sample if shuffled."""
        wave, specs = self.task.wave, self.definition.waves
        is_last = self.record.plan.waves[wave].stop == self.record.plan.total
        return bool(gate.compare) and (not is_last or (wave < len(specs) and specs[wave].shuffle))

    @cached_property
    def _roster(self) -> Roster:
        plan = self.record.plan
        size = (
            plan.total
            if any(map(self._compares, self.definition.gates_of(self.task.wave)))
            else plan.open_until
        )
        read = partial(read_roster, self.watcher.ledger.tasks.connection, plan.id, size)
        return self.watcher.rosters.get(plan.id, (self.record.moves, size), read)

    @cached_property
    def _changed(self) -> dict[int, Millis]:
        return dict(self._roster.changed())

    def _shown(self, message: str) -> str:
        return " ".join(self.redactor.shown(message, _MESSAGE_LENGTH).split())
