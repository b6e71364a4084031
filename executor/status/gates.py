"""Describes a plan's gates."""

from collections.abc import Iterator
from itertools import islice

from executor.domain.events import Millis
from executor.domain.gates.look import Finding, GateStatus
from executor.domain.gates.spec import GateSpec
from executor.domain.hook import NEXT_LOOK, Hook
from executor.domain.plan import Plan
from executor.domain.plan.hook_state import GateState, RunState
from executor.domain.plan.lifecycle import watch_ends_at
from executor.domain.task import Task
from executor.domain.view import moment
from executor.gates.looks import read_looks
from executor.ledger.blockers import BlockerKind
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.ledger.queue_state import QueueState
from executor.status.gate_views import ComparisonView, GateHistoryView, GateView, LookView, SuspectView
from executor.status.views import BlockerView
from executor.status.wording import plan_blocker


def describe_gates(ledger: Ledger, record: PlanRecord) -> list[GateView]:
    """Lists each gate once, with its latest finding in any wave."""
    plan = record.plan
    if Hook.GATES not in plan.hooks.declared:
        return []
    definition = ledger.plans.definition(plan.id)
    first: dict[str, tuple[GateSpec, int]] = {}
    for wave in plan.all_waves:
        first |= {gate.name: (gate, wave) for gate in definition.gates_of(wave) if gate.name not in first}
    unseen = {name for name, (_, wave) in first.items() if wave < plan.opened}
    latest: dict[str, GateView] = {}
    for task in _watchers(ledger, record):
        gates = {gate.name: gate for gate in definition.gates_of(task.wave)}
        for finding in task.look.findings if task.look else ():
            latest.setdefault(finding.name, _describe(plan, gates[finding.name], task.wave, finding))
        if unseen <= latest.keys():
            break
    return [latest.get(name) or _describe(plan, gate, wave, None) for name, (gate, wave) in first.items()]


def _watchers(ledger: Ledger, record: PlanRecord) -> Iterator[Task]:
    """Yields the Tasks that have watched the plan's gates, the newest first. The newest is at hand."""
    if newest := record.tally.hooks.get(Hook.GATES):
        yield newest
        ids = [run.task_id for run in reversed(record.plan.hooks.runs) if run.hook is Hook.GATES]
        yield from (stored.task for stored in ledger.tasks.read(ids[1:]))


def describe_history(
    ledger: Ledger, plan: Plan, wave: int, limit: int, before: Millis | None
) -> Iterator[GateHistoryView]:
    """Yields the wave's gates, each with its findings in the wave's last `limit` looks before a time."""
    task_ids = [run.task_id for run in plan.hooks.watches(wave)]
    looks = list(islice(read_looks(ledger, task_ids, before), limit + 1))
    earlier = moment(looks[limit - 1].at) if len(looks) > limit else None
    newest = looks[:1] if before is None else islice(read_looks(ledger, task_ids, None), 1)
    latest = {finding.name: finding for look in newest for finding in look.findings}
    findings = [finding for look in reversed(looks[:limit]) for finding in look.new_findings]
    for gate in ledger.plans.definition(plan.id).gates_of(wave):
        own = [_describe_look(finding) for finding in findings if finding.name == gate.name]
        view = _describe(plan, gate, wave, latest.get(gate.name))
        yield GateHistoryView(**dict(view), looks=own, earlier=earlier)


def _describe(plan: Plan, gate: GateSpec, wave: int, finding: Finding | None) -> GateView:
    return GateView(
        name=gate.name,
        wave=plan.waves[wave].name,
        max=gate.max,
        min=gate.min,
        worse=gate.compare.worse if gate.compare else None,
        margin=gate.compare.margin if gate.compare else None,
        **dict(_describe_look(finding or Finding(gate.name, GateStatus.WAITING, detail="not looked at yet"))),
    )


def _describe_look(finding: Finding) -> LookView:
    comparison = finding.comparison
    return LookView(
        status=finding.status,
        value=finding.value,
        worst=[SuspectView(tenant=suspect.tenant, value=suspect.value) for suspect in finding.worst],
        detail=finding.detail,
        comparison=ComparisonView.model_validate(comparison, from_attributes=True) if comparison else None,
        looked_at=moment(finding.at) if finding.at else None,
    )


def gate_blockers(record: PlanRecord) -> Iterator[BlockerView]:
    """The words name no tenant, because a caller with limits sees them too."""
    plan, watcher = record.plan, record.hooks.get(Hook.GATES)
    is_watched = plan.watch is RunState.RUNNING
    if plan.held_by_gate:
        yield plan_blocker(plan, BlockerKind.APPROVAL, detail="past a gate")
    elif is_watched and watcher and watcher.queue_state is QueueState.WAITING and watcher.why != NEXT_LOOK:
        yield plan_blocker(plan, BlockerKind.GATE, detail=f"{watcher.why}, for its gates")
    elif plan.hooks.gate_reason(GateState.LOOKING):
        yield plan_blocker(plan, BlockerKind.GATE, detail="its gates to look again")
    elif is_watched and (end := watch_ends_at(plan, record.tally, record.last_end)) and end <= record.now:
        yield plan_blocker(plan, BlockerKind.GATE, detail="its gates' last look")
