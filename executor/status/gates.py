"""Describes a plan's gates."""

from collections.abc import Iterator

from executor.domain.hook import Hook
from executor.domain.plan.hook_state import GateState
from executor.ledger.blockers import BlockerKind
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.status.gate_views import GateView
from executor.status.views import BlockerView
from executor.status.wording import plan_blocker


def describe_gates(ledger: Ledger, record: PlanRecord) -> list[GateView]:
    watcher = record.tally.hooks.get(Hook.GATES)
    findings = watcher.look.findings if watcher and watcher.look else ()
    return [GateView(**vars(finding)) for finding in findings]


def gate_blockers(record: PlanRecord) -> Iterator[BlockerView]:
    """The words name no tenant, because a caller with limits sees them too."""
    plan = record.plan
    if plan.held_by_gate:
        yield plan_blocker(plan, BlockerKind.APPROVAL, detail="past a gate")
    elif plan.hooks.gate_reason(GateState.LOOKING):
        yield plan_blocker(plan, BlockerKind.GATE, detail="its gates to look again")
