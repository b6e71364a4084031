"""Suggests the command to type next, for a plan in any state."""

import shlex

from executor.domain.gates.look import GateStatus
from executor.domain.request import Action
from executor.domain.states import TaskStatus
from executor.ledger.blockers import BlockerKind
from executor.status.views import PlanView, WaveState, WaveView


def next_command(plan: PlanView) -> str:
    if plan.waits_for(BlockerKind.UNSERVED_QUEUE):
        return f"executor worker --queues={','.join(plan.unserved)}"
    if plan.waits_for(BlockerKind.NO_WORKER):
        return "executor worker"
    for action in (Action.START, Action.RESUME):
        if action in plan.actions:
            return f"executor {action} {plan.id} --wait"
    if Action.APPROVE in plan.actions:
        return _approve_command(plan)
    # A retry would only find the same breach, while the tenants keep the change.
    breached = any(gate.status is GateStatus.FAILED for gate in plan.gates) and not plan.rollback_begun
    if breached and plan.status.ended and plan.touches.get(Action.ROLLBACK):
        return f"executor rollback {plan.id} --wait"
    hook_failed = any(hook.status is TaskStatus.ROLLBACK_FAILED for hook in plan.hooks) or plan.stopped_by
    if hook_failed and plan.status.ended and Action.RETRY in plan.actions:
        return f"executor retry {plan.id} --wait"
    if plan.needs_person and plan.waits_for(BlockerKind.FREEZE):
        return "executor freeze list"
    if plan.needs_person and plan.held:
        return f"executor tasks {plan.id} --status PAUSED"
    if plan.needs_person and plan.blocked_by:
        return f"executor status {plan.blocked_by[0]}"
    if not plan.status.ended:
        return f"executor status {plan.id} --watch"
    if sum(number for status, number in plan.counts.items() if status.failed) > plan.dropped:
        return f"executor dlq list --plan {plan.id}"
    worth_listing = (TaskStatus.ROLLED_BACK, TaskStatus.CANCELLED)
    status = next((status for status in worth_listing if status in plan.counts), None)
    return f"executor tasks {plan.id}" + (f" --status {status}" if status else "")


def wave_to_approve(plan: PlanView) -> WaveView | None:
    """Returns the wave that awaits approval, or else the one that the gates watch."""
    return next((wave for wave in reversed(plan.waves) if wave.state is not WaveState.CLOSED), None)


def _approve_command(plan: PlanView) -> str:
    """The command names its wave, so that a repeat cannot open the next one too."""
    wave = wave_to_approve(plan)
    named = f" --wave={shlex.quote(wave.name)}" if wave else ""
    reason = "" if wave and wave.state is WaveState.APPROVAL else " --reason=WHY"
    return f"executor approve {plan.id}{named}{reason} --wait"
