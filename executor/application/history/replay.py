"""Compares a plan with its events, and mends it from them. It runs no step."""

import logging
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields
from datetime import datetime
from itertools import islice
from typing import Protocol

from executor.application.history.shadow import BrokenHistory, Shadow, Written
from executor.application.history.views import DifferenceView, ReplayedTaskView, ReplayView
from executor.application.looking.plans import shown_status
from executor.application.looking.views import moment
from executor.application.ports import Ports
from executor.application.records import Outdated
from executor.domain.errors import BadInput, NotFound, Refused
from executor.domain.events import Event, EventType
from executor.domain.plan import Plan
from executor.domain.states import PlanStatus, TaskStatus
from executor.domain.task import Task, task_id
from executor.domain.task.stages import undo_part

log = logging.getLogger(__name__)
_SHOWN = 1000
_TRIES = 5
# A plan with no more Tasks than this is checked whole.
_SAMPLE = 25
_OWN_STATE = {"state", "stored version", "stored phase", *(field.name for field in fields(Plan))}


class Copies(Protocol):
    def history(self, plan_id: str) -> Iterator[Written]: ...

    def compare(self, shadow: Shadow) -> Iterator[DifferenceView]:
        """It brings the shadow up to date as it goes, so a plan that is running compares equal."""

    def compare_states(self, shadow: Shadow) -> Iterator[DifferenceView]:
        """The shadow as it is, and only what events decide."""

    def compare_sample(self, plan_id: str, task_ids: list[str]) -> Iterator[DifferenceView]: ...

    def swap_in(self, shadow: Shadow) -> None:
        """Raises Outdated if the plan has moved."""

    def due_for_check(self, seconds: float) -> tuple[str, int] | None:
        """A plan and its size, for one caller in the fleet every so often."""

    def mark(self, plan_id: str, *, drifted: bool) -> bool:
        """True if that is news."""


def replay(ports: Ports, copies: Copies, plan_id: str, until: datetime | None) -> ReplayView:
    if until is None:
        shadow = rebuild(copies, plan_id)
        view = _view(shadow, copies.compare(shadow))
        with suppress(Refused):  # A Redis that is full can still be read.
            _report(ports, copies, plan_id, view.differences)
        return view
    shadow = Shadow.of(plan_id)
    shadow.take(copies.history(plan_id), round(until.timestamp() * 1000))
    if not shadow.plan.version:
        created = moment(ports.plans.get(plan_id).plan.created_at)
        raise BadInput(f"Plan {plan_id} did not exist then. It was created at {created.isoformat()}.")
    tasks = [_describe(shadow.plan, task) for task in shadow.tasks.values()]
    return _view(shadow, copies.compare_states(shadow), until, tasks)


def repair(ports: Ports, copies: Copies, plan_id: str, by: str) -> ReplayView:
    shadow = rebuild(copies, plan_id)
    found = _view(shadow, copies.compare(shadow))
    # With its own state damaged, a plan cannot be paused.
    pausable = not any(it.task_id is None and it.field in _OWN_STATE for it in found.differences)
    if pausable:
        _require_at_rest(shadow.plan)
    if found.consistent:
        copies.mark(plan_id, drifted=False)
        return found
    for _ in range(_TRIES):
        if pausable:
            _require_at_rest(shadow.plan)
        with suppress(Outdated):
            copies.swap_in(shadow)
        if next(copies.compare(shadow), None) is None:
            copies.mark(plan_id, drifted=False)
            announce(ports, EventType.PLAN_REPAIRED, shadow.plan, by=by, differences=found.different)
            return found.model_copy(update={"consistent": True, "repaired": True})
    raise Refused(
        f"Plan {plan_id} keeps moving, and is not wholly repaired. Let its stages end, and try again."
    )


def check_a_sample(ports: Ports, copies: Copies, seconds: float) -> None:
    if not seconds or (due := copies.due_for_check(seconds)) is None:
        return
    plan_id, total = due
    try:
        if total <= _SAMPLE:
            _report(ports, copies, plan_id, list(copies.compare(rebuild(copies, plan_id))))
        else:
            sample = [task_id(plan_id, at) for at in random.sample(range(total), _SAMPLE)]
            if differences := list(copies.compare_sample(plan_id, sample)):
                _report(ports, copies, plan_id, differences)
    except NotFound:  # It has just been archived, or swept away.
        pass
    except BrokenHistory as error:
        broken = DifferenceView(task_id=None, tenant=None, field="history", live=str(error), replayed=None)
        _report(ports, copies, plan_id, [broken])


def rebuild(copies: Copies, plan_id: str) -> Shadow:
    shadow = Shadow.of(plan_id)
    shadow.take(copies.history(plan_id))
    shadow.require_whole()
    return shadow


def announce(ports: Ports, type: EventType, plan: Plan, **data: object) -> None:
    event = Event(type, ports.plans.now(), {"plan_id": plan.id, "name": plan.name, **data})
    ports.fleet.notify(event, plan.trace_id)


def _require_at_rest(plan: Plan) -> None:
    """One that is being cancelled or rolled back cannot be paused, and may be stuck for its damage."""
    if plan.status is PlanStatus.RUNNING and not plan.directive:
        raise Refused(f"Plan {plan.id} is RUNNING, so it cannot be repaired. Allowed: pause it first.")


def _report(ports: Ports, copies: Copies, plan_id: str, differences: list[DifferenceView]) -> None:
    if copies.mark(plan_id, drifted=bool(differences)) and differences:
        names = sorted({it.field for it in differences})
        log.error(
            "Plan %s differs from its events in: %s. See `executor replay %s`.",
            plan_id,
            ", ".join(names),
            plan_id,
        )
        event = Event(EventType.PLAN_DRIFTED, ports.plans.now(), {"plan_id": plan_id, "fields": names})
        ports.fleet.notify(event)


def _view(
    shadow: Shadow,
    found: Iterable[DifferenceView],
    until: datetime | None = None,
    tasks: list[ReplayedTaskView] | None = None,
) -> ReplayView:
    rest, plan = iter(found), shadow.plan
    differences = list(islice(rest, _SHOWN))
    different = len(differences) + sum(1 for _ in rest)
    counts = Counter(shown_status(plan, it.status, it.wave, it.held) for it in shadow.tasks.values())
    return ReplayView(
        id=plan.id,
        name=plan.name,
        until=until,
        status=plan.status,
        counts={status: counts[status] for status in TaskStatus if counts[status]},
        events=shadow.events,
        tasks=tasks,
        consistent=not different,
        differences=differences,
        different=different,
        repaired=False,
    )


def _describe(plan: Plan, task: Task) -> ReplayedTaskView:
    done = task.checkpoint.completed_stages if task.checkpoint else ()
    done = tuple(name for name in done if not (task.undo and undo_part(name) in task.undo.done))
    return ReplayedTaskView(
        id=task.id,
        tenant=task.tenant_id,
        status=shown_status(plan, task.status, task.wave, task.held),
        completed_stages=[] if task.status is TaskStatus.ROLLED_BACK else list(done),
    )
