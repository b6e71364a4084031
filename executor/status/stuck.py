"""Tells whether a plan can get any further without a person."""

from collections.abc import Iterable

from executor.domain.hook import FROZEN, RESUME
from executor.domain.plan.lifecycle import is_stopped
from executor.domain.states import PlanStatus
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.ledger.queue_state import QueueState
from executor.ledger.scan import next_chunk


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
    """A required plan that has ended or gone counts as moving, because admission then wakes the Tasks."""
    awaited = record.closures.awaited
    return sum(_needs_person(ledger, other) for other, _ in ledger.plans.read(awaited)) < len(awaited)


def _needs_person(ledger: Ledger, record: PlanRecord) -> bool:
    plan = record.plan
    if plan.status.ended or plan.directive:
        return False
    if plan.status in (PlanStatus.PAUSED, PlanStatus.READY):
        return True
    return bool(record.tally.held(range(plan.opened))) and not _can_go_on(ledger, record)
