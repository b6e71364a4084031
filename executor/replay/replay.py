"""Compares a plan with its events, and repairs it from them. Neither runs any step."""

import logging
import random
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import fields
from datetime import datetime
from itertools import islice

from executor.domain.errors import BadInput, NotFound, Refused
from executor.domain.events import Event, EventType
from executor.domain.plan import Plan
from executor.domain.states import PlanStatus, TaskStatus
from executor.domain.task import Task, task_id
from executor.domain.task.stages import undo_part
from executor.domain.view import moment
from executor.ledger.errors import Outdated
from executor.ledger.ledger import Ledger
from executor.replay.projection import BrokenHistory, Projection
from executor.replay.stored import StoredPlans
from executor.replay.views import DifferenceView, ReplayedTaskView, ReplayView
from executor.status.plans import shown_status

log = logging.getLogger(__name__)
# A view lists at most this many differences.
_SHOWN = 1000
_TRIES = 5
# The background check takes this many Tasks of a plan. A smaller plan is checked in full.
_SAMPLE = 25
_OWN_STATE = {"state", "stored version", "stored phase", *(field.name for field in fields(Plan))}


def replay(ledger: Ledger, stored_plans: StoredPlans, plan_id: str, until: datetime | None) -> ReplayView:
    """Compares the stored plan with its events. With `until`, shows the plan as it was at that time."""
    if until is None:
        projection = rebuild(stored_plans, plan_id)
        view = _view(projection, stored_plans.compare(projection))
        with suppress(Refused):  # A full Redis refuses the write, but the replay must still answer.
            _record_drift(ledger, stored_plans, plan_id, view.differences)
        return view
    projection = Projection.of(plan_id)
    projection.take(stored_plans.history(plan_id), round(until.timestamp() * 1000))
    if not projection.plan.version:
        created = moment(ledger.plans.get(plan_id).plan.created_at)
        raise BadInput(f"Plan {plan_id} did not exist then. It was created at {created.isoformat()}.")
    tasks = [_describe_task(projection.plan, task) for task in projection.tenants]
    return _view(projection, stored_plans.compare_states(projection), until, tasks)


def repair(ledger: Ledger, stored_plans: StoredPlans, plan_id: str, by: str) -> ReplayView:
    """Rewrites what differs from the plan's events. A running plan must be paused first."""
    projection = rebuild(stored_plans, plan_id)
    found = _view(projection, stored_plans.compare(projection))
    # A plan whose own state is damaged cannot be paused, so it is repaired while it runs.
    pausable = not any(
        difference.task_id is None and difference.field in _OWN_STATE for difference in found.differences
    )
    if pausable:
        _require_not_running(projection.plan)
    if found.consistent:
        stored_plans.mark(plan_id, drifted=False)
        return found
    for _ in range(_TRIES):
        if pausable:
            _require_not_running(projection.plan)
        with suppress(Outdated):
            stored_plans.repair(projection)
        if next(stored_plans.compare(projection), None) is None:
            stored_plans.mark(plan_id, drifted=False)
            announce(ledger, EventType.PLAN_REPAIRED, projection.plan, by=by, differences=found.different)
            return found.model_copy(update={"consistent": True, "repaired": True})
    raise Refused(
        f"Plan {plan_id} kept changing, and is only partly repaired. Let its stages end, and try again."
    )


def check_a_sample(ledger: Ledger, stored_plans: StoredPlans, seconds: float) -> None:
    """Checks one random plan for drift. Of all the workers' calls, only one in `seconds` does so."""
    if not seconds or (due := stored_plans.due_for_check(seconds)) is None:
        return
    plan_id, total = due
    try:
        if total <= _SAMPLE:
            _record_drift(
                ledger, stored_plans, plan_id, list(stored_plans.compare(rebuild(stored_plans, plan_id)))
            )
        else:
            sample = [task_id(plan_id, at) for at in random.sample(range(total), _SAMPLE)]
            if differences := list(stored_plans.compare_sample(plan_id, sample)):
                _record_drift(ledger, stored_plans, plan_id, differences)
    except NotFound:  # The plan has just been archived, or its retention has ended.
        pass
    except BrokenHistory as error:
        broken = DifferenceView(task_id=None, tenant=None, field="history", live=str(error), replayed=None)
        _record_drift(ledger, stored_plans, plan_id, [broken])


def rebuild(stored_plans: StoredPlans, plan_id: str) -> Projection:
    projection = Projection.of(plan_id)
    projection.take(stored_plans.history(plan_id))
    projection.require_whole()
    return projection


def announce(ledger: Ledger, type: EventType, plan: Plan, **data: object) -> None:
    """Puts a notice about the plan on the feed."""
    event = Event(type, ledger.plans.now(), {"plan_id": plan.id, "name": plan.name, **data})
    ledger.fleet.notify(event, plan.trace_id)


def _require_not_running(plan: Plan) -> None:
    """Allows a plan that is being cancelled or rolled back: it cannot be paused, and damage may stall it."""
    if plan.status is PlanStatus.RUNNING and not plan.directive:
        raise Refused(f"Plan {plan.id} is RUNNING, so it cannot be repaired. Allowed: pause it first.")


def _record_drift(
    ledger: Ledger, stored_plans: StoredPlans, plan_id: str, differences: list[DifferenceView]
) -> None:
    """Marks the plan as drifted or not. The first time that it differs, this logs and announces it."""
    if stored_plans.mark(plan_id, drifted=bool(differences)) and differences:
        names = sorted({difference.field for difference in differences})
        log.error(
            "Plan %s differs from its events in: %s. See `executor replay %s`.",
            plan_id,
            ", ".join(names),
            plan_id,
        )
        event = Event(EventType.PLAN_DRIFTED, ledger.plans.now(), {"plan_id": plan_id, "fields": names})
        ledger.fleet.notify(event)


def _view(
    projection: Projection,
    found: Iterable[DifferenceView],
    until: datetime | None = None,
    tasks: list[ReplayedTaskView] | None = None,
) -> ReplayView:
    remaining, plan = iter(found), projection.plan
    differences = list(islice(remaining, _SHOWN))
    different = len(differences) + sum(1 for _ in remaining)
    counts = Counter(shown_status(plan, task.status, task.wave, task.held) for task in projection.tenants)
    return ReplayView(
        id=plan.id,
        name=plan.name,
        until=until,
        status=plan.status,
        counts={status: counts[status] for status in TaskStatus if counts[status]},
        events=projection.events,
        tasks=tasks,
        consistent=not different,
        differences=differences,
        different=different,
        repaired=False,
    )


def _describe_task(plan: Plan, task: Task) -> ReplayedTaskView:
    return ReplayedTaskView(
        id=task.id,
        tenant=task.tenant_id,
        status=shown_status(plan, task.status, task.wave, task.held),
        completed_stages=_completed_stages(task),
    )


def _completed_stages(task: Task) -> list[str]:
    """Returns the stages that have completed, and have not been undone since."""
    if not task.checkpoint or task.status is TaskStatus.ROLLED_BACK:
        return []
    undone = task.undo.done if task.undo else ()
    return [name for name in task.checkpoint.completed_stages if undo_part(name) not in undone]
