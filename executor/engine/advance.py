"""Moves a plan on: applies stored actions to its Tasks, starts its hooks, opens its waves, and ends it.

Any number of processes may advance one plan at once. A write based on an old read raises Outdated, and its
process reads again.
"""

import logging
import time
from contextlib import suppress

from executor.domain.errors import ExecutorError
from executor.domain.events import Event, EventType
from executor.domain.hook import Hook
from executor.domain.plan.hook_state import RunState
from executor.domain.plan.lifecycle import advance_lifecycle, is_stopped
from executor.engine.admit import admit
from executor.engine.amend import amend
from executor.engine.batches import carry_out
from executor.engine.confirm import confirm_later, still_to_confirm
from executor.engine.engine import Engine
from executor.engine.hooks import pass_on_stop, save_with_hooks, wake_hooks
from executor.ledger.errors import Outdated
from executor.ledger.plan_record import PlanRecord
from executor.ledger.queue_state import QueueState
from executor.ledger.scan import next_chunk, unfinished_scan
from executor.ledger.task_record import TaskRecord
from executor.status.plan_blockers import baking_until
from executor.status.plans import describe_plan
from executor.windows.openings import keep_openings

log = logging.getLogger(__name__)
# A rollback undoes the last wave first. This is how often it checks whether the next wave can be undone.
_SCAN_POLL_MILLIS = 200
# Most decisions are saved only if the plan's tally has not changed since the read. These must not wait for
# such a moment, because tenants may be running.
_URGENT = {
    EventType.PLAN_ROLLBACK_STARTED,
    EventType.PLAN_GATE_FAILED,
    EventType.PLAN_GATE_HELD,
    EventType.PLAN_GATE_RELEASED,
}


def advance(engine: Engine, plan_id: str, seconds: float) -> bool:
    """Works on the plan for about `seconds`. Returns True if work is left. The plan then stays dirty."""
    deadline = time.monotonic() + seconds
    while True:
        record = engine.plans.get(plan_id)
        with suppress(Outdated):
            if _work_on_tasks(engine, record):
                if time.monotonic() >= deadline:
                    return True
            elif not _advance_lifecycle(engine, record):
                return False


def follow_up(engine: Engine, plan_id: str | None, seconds: float = 0) -> None:
    """Advances the plan, if one is given, and admits Tasks.

    This only saves time: upkeep would do both a moment later. So a failure is logged, and not raised.
    """
    try:
        if plan_id:
            advance(engine, plan_id, seconds)
        admit(engine)
    except ExecutorError as error:
        log.warning("The plan could not be moved on from here, so the workers will do it: %s", error)


def _work_on_tasks(engine: Engine, record: PlanRecord) -> bool:
    """Does one chunk of the work that the plan has for its Tasks. Returns False if there is none."""
    plan = record.plan
    if pass_on_stop(engine, record):
        return True
    if record.batch:
        carry_out(engine, record, record.batch)
    elif chunk := next_chunk(engine, record):
        task_ids, scan = chunk
        amend(engine, record, task_ids, scan.directive, _undo_not_dropped, scan)
    elif record.at(QueueState.BLOCKED) and not plan.directive and is_stopped(plan, record.tally):
        engine.plans.unblock(plan.id)
    else:
        return False
    return True


def _undo_not_dropped(record: TaskRecord) -> bool:
    """A plan's rollback skips a Task whose failed undo a person has dropped."""
    return not (record.task.dropped and record.task.undo)


def _advance_lifecycle(engine: Engine, record: PlanRecord) -> bool:
    """Saves the plan's next events, or clears its dirty mark. Returns True if there may be more to do."""
    plan, scanning = record.plan, unfinished_scan(record) is not None
    idle = not (scanning or record.in_flight or record.at(QueueState.BLOCKED))
    confirmed = all(check.done and check.stamp == record.stamp for check in record.confirmations.values())
    advance_lifecycle(
        plan, record.tally, record.now, last_end=record.last_end, idle=idle, confirmed=confirmed
    )
    if not plan.unsaved:
        wake_hooks(engine, record)
        confirm_later(engine, record)
        next_look = record.now + _SCAN_POLL_MILLIS if scanning else baking_until(record)
        due = min(filter(None, (next_look, keep_openings(engine, record))), default=None)
        engine.plans.clear_dirty(record, due)
        return False
    if checks := still_to_confirm(record):
        engine.plans.ask_to_confirm(plan.id, checks)
        engine.plans.clear_dirty(record, None)
        return False
    if plan.status.ended:
        engine.plans.save(plan, record.moves, describe_plan(engine, record).model_dump(mode="json"))
        confirm_later(engine, record)
        return False
    save_with_hooks(engine, record, _moves_to_check(record))
    return True


def _moves_to_check(record: PlanRecord) -> int | None:
    def is_urgent(event: Event) -> bool:
        # The gates must start to look while their wave is running, and nothing is decided by that.
        if event.data.get("hook") == Hook.GATES:
            return event.data.get("state") != RunState.COMPLETED
        return event.type in _URGENT

    return None if all(map(is_urgent, record.plan.unsaved)) else record.moves
