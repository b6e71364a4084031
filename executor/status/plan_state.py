"""Says where a plan stands, more exactly than its status does, and why."""

from executor.domain.failure import SUPERSEDED
from executor.domain.plan import count_ended
from executor.domain.states import PlanStatus, TaskStatus
from executor.domain.view import counted
from executor.ledger.fields import CANCELLED
from executor.ledger.plan_record import Cause, PlanRecord
from executor.status.views import CauseView, PlanState, PlanView, WaveView

_USUAL = {
    PlanStatus.CREATED: PlanState.READY,
    PlanStatus.VALIDATING: PlanState.READY,
    PlanStatus.READY: PlanState.READY,
    PlanStatus.RUNNING: PlanState.RUNNING,
    PlanStatus.COMPLETED: PlanState.COMPLETED,
    PlanStatus.ROLLING_BACK: PlanState.ROLLING_BACK,
    PlanStatus.ROLLED_BACK: PlanState.ROLLED_BACK,
    PlanStatus.CANCELLED: PlanState.CANCELLED,
}


def state_of(record: PlanRecord) -> PlanState:
    plan = record.plan
    if plan.cancelling:
        return PlanState.CANCELLING
    if plan.status in _USUAL:
        return _USUAL[plan.status]
    if plan.status is not PlanStatus.PAUSED:
        return _short_of_completed(record)
    if plan.paused:
        return PlanState.PAUSED
    return PlanState.APPROVAL if plan.awaiting else PlanState.GATE


def _short_of_completed(record: PlanRecord) -> PlanState:
    """A plan is FAILED or PARTIAL_FAILED even if its tenants were only rolled back or cancelled."""
    plan, counts = record.plan, record.counts
    if plan.rolled_back:
        return PlanState.ROLLBACK_FAILED
    if record.tally.unended(plan.all_waves):
        return PlanState.STOPPED
    hook_failed = plan.hooks.failure or any(task.status.failed for task in record.tally.hooks.values())
    if hook_failed or any(map(is_failure, record.causes)):
        return PlanState.FAILED if plan.status is PlanStatus.FAILED else PlanState.PARTLY_FAILED
    if counts[TaskStatus.ROLLED_BACK]:
        return PlanState.PARTLY_ROLLED_BACK if counts[TaskStatus.COMPLETED] else PlanState.ROLLED_BACK
    return PlanState.PARTLY_CANCELLED if counts[TaskStatus.COMPLETED] else PlanState.CANCELLED


def is_failure(cause: Cause | CauseView) -> bool:
    """A plan's causes also count the tenants that were cancelled. Only those have no stage."""
    return bool(cause.stage) or cause.code not in (CANCELLED, SUPERSEDED)


def count_dead_letters(plan: PlanView) -> int:
    return sum(number for status, number in plan.counts.items() if status.failed) - plan.dropped


def count_unstarted(view: PlanView | WaveView) -> int:
    """Counts the tenants that have not ended. In a stopped plan or a closed wave, none of them runs."""
    return view.total - count_ended(view.counts)


def is_left_to_a_person(plan: PlanView) -> bool:
    """Tells whether the plan waits for a person, or has ended with something that nobody has dealt with."""
    if not plan.status.ended:
        return plan.needs_person
    hook_failed = any(hook.status is TaskStatus.ROLLBACK_FAILED for hook in plan.hooks)
    unresolved = plan.state is PlanState.FAILED and plan.stopped_by is not None
    return plan.state is PlanState.STOPPED or unresolved or hook_failed or count_dead_letters(plan) > 0


def explain(plan: PlanView) -> str | None:
    """Explains an ending whose status alone would mislead."""
    if plan.state is PlanState.STOPPED:
        left = count_unstarted(plan)
        waiting = f", with {counted(left, 'tenant')} still to go" if left else ""
        return f"The plan has stopped{waiting}. It will not go on without a person."
    if plan.status not in (PlanStatus.FAILED, PlanStatus.PARTIAL_FAILED) or plan.state.failed:
        return None
    undone, cancelled = (
        plan.counts.get(status, 0) for status in (TaskStatus.ROLLED_BACK, TaskStatus.CANCELLED)
    )
    reasons = {
        "rolled back on request": undone,
        "cancelled": cancelled - plan.superseded,
        "superseded by a later plan": plan.superseded,
    }
    told = [
        f"{counted(number, 'tenant')} {'was' if number == 1 else 'were'} {what}"
        for what, number in reasons.items()
        if number
    ]
    return " ".join(["Nothing failed.", *([f"{', and '.join(told)}."] if told else [])])
