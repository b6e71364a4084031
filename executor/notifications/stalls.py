"""Finds the plan that has stopped and does not end. It has no last event to speak for it.

No event marks a stall. A paused plan can pass its budget, for instance, and record nothing.
"""

from executor.domain.events import Millis
from executor.domain.hook import Hook
from executor.domain.plan.lifecycle import advance_lifecycle
from executor.domain.view import moment
from executor.events.views import EventView
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.status.plans import describe_plan
from executor.status.stuck import is_quiet

# The type of the event that stands for a stall. Only a notification's mailbox ever has one.
STALLED = "PlanStalled"
# A stopped plan that waits for a worker or a server, and not for a person, gets this long to go on.
PATIENCE_MILLIS = 10 * 60_000


def stall_of(ledger: Ledger, record: PlanRecord, still_for: Millis) -> EventView | None:
    """`still_for` is how long the plan has had no event."""
    plan = record.plan
    reason = plan.stop_reason(record.tally) or plan.hooks.failure
    if plan.status.ended or not (reason or plan.rolled_back):
        return None
    is_overdue = still_for >= PATIENCE_MILLIS
    if not is_overdue and _is_moving(record):
        return None
    view = describe_plan(ledger, record)
    if not (is_overdue or view.needs_person):
        return None
    # A rollback has a reason of its own.
    return event_about(
        record, STALLED, reason=None if plan.rolled_back else reason, waiting_for=view.waiting_for
    )


def _is_moving(record: PlanRecord) -> bool:
    gates = record.tally.hooks.get(Hook.GATES)
    if not is_quiet(record) or (gates and not gates.status.ended):
        return True
    trial = record.plan.copy()
    advance_lifecycle(trial, record.tally, record.now, last_end=record.last_end, idle=True)
    return bool(trial.unsaved)


def event_about(record: PlanRecord, type: str, **data: object) -> EventView:
    """Makes up an event for the plan as it is now. Its id stays the same until the plan changes."""
    plan = record.plan
    return EventView(
        id=f"{plan.id}:{plan.version}-{type}",
        type=type,
        plan_id=plan.id,
        task_id=None,
        tenant=None,
        sequence=plan.version,
        caused_by=f"{plan.id}:{plan.version}",
        trace_id=plan.trace_id,
        occurred_at=moment(record.now),
        recorded_at=moment(record.now),
        data=data,
    )
