"""Gathers a plan's report."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from executor.domain.plan import Plan
from executor.domain.states import TaskStatus
from executor.domain.view import moment
from executor.engine.selection import Selection
from executor.ledger.connection import chunks
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.reports.definition import shown_definition
from executor.reports.tenants import Times, describe_result, moment_if, read_times
from executor.reports.views import ActionView, ReportView, TenantResult, TenantResultView, WaveTimesView
from executor.status.gate_views import GateView
from executor.status.gates import describe_history
from executor.status.tasks import caught_up_among
from executor.status.views import PlanView


def build_report(
    ledger: Ledger, record: PlanRecord, selection: Selection, view: PlanView, actions: list[ActionView]
) -> ReportView:
    """Reports on the selected tenants. The definition and the gates may name others, so a part has none."""
    plan, definition = record.plan, ledger.plans.definition(record.plan.id)
    stages, times = [stage.name for stage in definition.stages], read_times(ledger.tasks.connection, plan.id)
    tenants: list[TenantResultView] = []
    for chunk in chunks(stored.task for stored in ledger.tasks.read(selection.task_ids)):
        caught_up = caught_up_among(ledger, plan, chunk)
        tenants += (
            describe_result(plan, stages, task, times[task.id], task.id in caught_up) for task in chunk
        )
    by_wave = defaultdict[str | None, list[TenantResultView]](list)
    for tenant in tenants:
        by_wave[tenant.wave].append(tenant)
    waves = [
        _describe_wave(view, actions, name, own, [times[tenant.task_id] for tenant in own])
        for name, own in by_wave.items()
    ]
    gates = [] if view.partial else _gates(ledger, plan)
    # This read raises NotFound if the plan has been archived meanwhile, and so has lost Tasks.
    is_unchanged = ledger.plans.get(plan.id).plan.version == plan.version
    return ReportView(
        made_at=moment(record.now),
        final=plan.status.ended and is_unchanged,
        plan=view,
        results=_count(tenants),
        definition=None if view.partial else shown_definition(definition),
        actions=actions,
        waves=waves,
        gates=gates,
        tenants=tenants,
    )


def _describe_wave(
    plan: PlanView,
    actions: Iterable[ActionView],
    name: str | None,
    tenants: Sequence[TenantResultView],
    times: Sequence[Times],
) -> WaveTimesView:
    opening = "start" if name is None else "open_wave"
    has_ended = plan.status.ended or all(
        tenant.status.ended or tenant.status is TaskStatus.ROLLING_BACK for tenant in tenants
    )
    return WaveTimesView(
        name=name,
        state=next((wave.state for wave in plan.waves if wave.name == name), None),
        results=_count(tenants),
        opened_at=next((done.at for done in actions if (done.action, done.wave) == (opening, name)), None),
        started_at=moment_if(min((own.started for own in times if own.started), default=0)),
        ended_at=moment_if(max(own.ran_until for own in times)) if has_ended else None,
        undone_at=moment_if(max(own.undone for own in times)),
    )


def _gates(ledger: Ledger, plan: Plan) -> list[GateView]:
    found = (gate for wave in plan.all_waves for gate in describe_history(ledger, plan, wave, 1, None))
    return [GateView(**{name: getattr(gate, name) for name in GateView.model_fields}) for gate in found]


def _count(tenants: Iterable[TenantResultView]) -> dict[TenantResult, int]:
    counts = Counter(tenant.result for tenant in tenants)
    return {result: counts[result] for result in TenantResult if counts[result]}
