"""Tells whether a plan can get any further without a person."""

from collections.abc import Iterable

from executor.domain.hook import FROZEN, RESUME
from executor.domain.plan.lifecycle import is_stopped
from executor.domain.states import PlanStatus
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.ledger.queue_state import QueueState
from executor.ledger.scan import next_chunk
from executor.status.closures import pending_of


def is_quiet(record: PlanRecord) -> bool:
    """Tells whether no stage is running, and none is on its way to a worker."""
    hooks = [stored for stored in record.hooks_at_work if stored.why not in (RESUME, FROZEN)]
    in_stage = record.tally.in_stage or any(stored.task.progress for stored in hooks)
    return not in_stage and not ((record.in_flight or hooks) and record.workers)


def is_stuck(ledger: Ledger, record: PlanRecord) -> bool:
    return bool(stuck_among(ledger, [record]))


def stuck_among(ledger: Ledger, records: Iterable[PlanRecord]) -> set[str]:
    """Returns the ids of the plans that wait only for paused Tasks, their own or those of other plans.

    That includes a plan whose `requires` waits only for plans that need a person.
    """
    stuck, blocked = set[str](), list[str]()
    for record in records:
        plan = record.plan
        if plan.status.ended or _can_go_on(ledger, record) or _awaits_a_moving_plan(ledger, record):
            continue
        if record.at(QueueState.BLOCKED):
            blocked.append(plan.id)
        elif record.tally.held(range(plan.opened)) or record.closures.awaited:
            stuck.add(plan.id)
    return stuck | ledger.tasks.blocked_by_paused(blocked)


def _can_go_on(ledger: Ledger, record: PlanRecord) -> bool:
    if record.in_flight or record.startable or record.closures.asleep or record.batch or record.hooks_at_work:
        return True
    if record.plan.directive:
        return next_chunk(ledger, record) is not None
    # A plan that its budget, a gate or a hook has stopped ends by itself.
    return is_stopped(record.plan, record.tally)


def _awaits_a_moving_plan(ledger: Ledger, record: PlanRecord) -> bool:
    """Follows the plans that this one waits for, and those that they wait for. They may form a circle."""
    seen, awaited = {record.plan.id}, set(record.closures.awaited)
    while awaited := awaited - seen:
        seen |= awaited
        others = [other for other, _ in ledger.plans.read(sorted(awaited))]
        # A plan that has gone counts as moving, because admission then wakes the Tasks.
        if len(others) < len(awaited):
            return True
        running = [other for other in others if not _waits_for_person(ledger, other)]
        if any(_moves_by_itself(ledger, other) for other in running):
            return True
        awaited = {plan_id for other in running for plan_id in other.closures.awaited}
    return False


def _waits_for_person(ledger: Ledger, record: PlanRecord) -> bool:
    plan = record.plan
    if plan.status.ended or plan.directive or record.batch:
        return False
    return plan.status in (PlanStatus.PAUSED, PlanStatus.READY) or pending_of(ledger, record).needs_person


def _moves_by_itself(ledger: Ledger, record: PlanRecord) -> bool:
    plan = record.plan
    if plan.status.ended or plan.directive or _can_go_on(ledger, record):
        return True
    if record.at(QueueState.BLOCKED):
        return not ledger.tasks.blocked_by_paused([plan.id])
    return not (record.tally.held(range(plan.opened)) or record.closures.awaited)
