"""The Celery tasks with which services manage schedules, and the one that submits a schedule's plan.

A request may be tried several times, even at once. So each records what it has changed, and skips that later.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from celery.exceptions import Reject

from executor.broker.inbox import POISONED, RequestLease
from executor.broker.outage import is_outage
from executor.domain.errors import BadInput, NotFound, Refused
from executor.domain.schedule import control
from executor.domain.schedule.spec import IDENTITY
from executor.domain.source import Source
from executor.domain.values import nearest, snake_keys
from executor.ledger import celery_names as names
from executor.planfile.check import check
from executor.schedules import select
from executor.schedules.check import check_schedules, schedule_checks
from executor.schedules.engine import ScheduleEngine
from executor.schedules.file import split_batch
from executor.schedules.manage import Decide
from executor.schedules.plans import PlanAttempt
from workers.requests import ControlTask, RequestActor, actor_of, control_task
from workers.system import system


@control_task(names.PUT_SCHEDULE)
def put(self: ControlTask, spec: Any) -> str | list[str]:
    """Creates or updates a schedule, and returns its id. For a list of schedules, it returns a list."""
    actor = actor_of(self)
    with actor.audit("schedule.add") as act:
        sources, is_batch = split_batch(Source(spec))
        batch = check_schedules(sources, schedule_checks(system.settings, system.capabilities))
        applied = system.inbox.applied(actor.lease)
        remaining = [checked for checked in batch if checked.spec.identity not in applied]
        stored = {schedule.spec.identity: schedule.id for schedule in actor.store_schedules(remaining)}
        # Another try may have saved a schedule first. Its id is then the real one.
        stored |= applied | system.inbox.applied(actor.lease)
        ids = [stored[checked.spec.identity] for checked in batch]
        act.note(ids)
        return ids if is_batch else ids[0]


@control_task(names.PAUSE_SCHEDULE)
def pause(self: ControlTask, schedule: Any = None, **given: Any) -> list[str]:
    return _change(self, control.pause, schedule, given)


@control_task(names.RESUME_SCHEDULE)
def resume(self: ControlTask, schedule: Any = None, **given: Any) -> list[str]:
    return _change(self, control.resume, schedule, given)


@control_task(names.DELETE_SCHEDULE)
def delete(self: ControlTask, schedule: Any = None, **given: Any) -> list[str]:
    return _change(self, control.delete, schedule, given)


@control_task(names.RUN_SCHEDULED_PLAN)
def run_plan(self: ControlTask, execution_id: str, retry_count: int) -> str | None:
    """Submits or retries an execution's plan. An error that the execution does not record sends it again."""
    attempt = PlanAttempt(system.engine, execution_id, retry_count)
    plan_id = attempt.fail(POISONED, final=True) if self.lease.poisoned else _make(attempt)
    if attempt.error:
        # The execution has the error already. Raising it makes Flower show FAILURE.
        raise Refused(attempt.error)
    return plan_id


def _make(attempt: PlanAttempt) -> str | None:
    try:
        return attempt.make(
            lambda source, narrowing: check(
                source, {}, system.settings, system.capabilities, narrowing=narrowing
            )
        )
    except Exception as error:
        if is_outage(error):
            raise
        raise Reject(repr(error), requeue=True) from error


@dataclass(frozen=True)
class _FixedSelection(select.ScheduleSelection):
    """A selection whose schedules have been found already."""

    found: Sequence[str] = ()

    def ids(self, engine: ScheduleEngine) -> list[str]:
        return list(self.found)


def _change(task: ControlTask, decide: Decide, schedule: Any, given: dict[str, Any]) -> list[str]:
    """Returns the ids of the changed schedules. `schedule` is an id, a name, or a map like one for `put`."""
    actor = actor_of(task)
    with actor.audit(f"schedule.{decide.__name__}") as act:
        known, keys = (*IDENTITY, "reason"), snake_keys(given)
        act.details |= {name: keys.get(name) for name in known}
        # A misspelt `account` must not widen the selection.
        if unknown := keys.keys() - known:
            raise BadInput(f"{min(unknown)!r} is not an argument; {nearest(min(unknown), known)}")
        selection = None
        if isinstance(schedule, dict | None):
            keys = snake_keys(schedule) | keys
            source = {name: keys.get(name) for name in IDENTITY}
            selection = select.ScheduleSelection(source, exact=source["name"] is not None)
            chosen = _choose_once(actor.lease, partial(selection.ids, actor.engine))
        elif keys.keys() - {"reason"}:
            raise BadInput("Give either a schedule's id or name, or the keywords that choose it.")
        else:
            chosen = _choose_once(actor.lease, lambda: [select.find(actor.engine, schedule)])
            act.target = chosen[0]
        ids = _change_once(actor, chosen, selection, decide, keys.get("reason"))
        act.note(ids)
        return ids


def _choose_once(lease: RequestLease, find: Callable[[], list[str]]) -> list[str]:
    """Returns the ids that the first try found. A later try must not reach a schedule added since then."""
    earlier = system.inbox.chosen(lease)
    return system.inbox.choose(lease, find()) if earlier is None else earlier


def _change_once(
    actor: RequestActor,
    chosen: list[str],
    selection: select.ScheduleSelection | None,
    decide: Decide,
    reason: object,
) -> list[str]:
    """Changes the chosen schedules that no other try has changed. Returns the ids that any try changed.

    `selection` is None if the request named one schedule.
    """
    changed = set(system.inbox.applied(actor.lease).values())
    remaining = [schedule_id for schedule_id in chosen if schedule_id not in changed]
    try:
        if selection:
            fixed = _FixedSelection(selection.source, selection.exact, remaining)
            changed.update(schedule.id for schedule in actor.change_schedules(fixed, decide, reason))
        elif remaining:
            changed.update(schedule.id for schedule in actor.change_schedules(remaining[0], decide, reason))
    except (NotFound, Refused) as error:
        # If another try has made the change, this refusal only shows that it was first.
        if is_outage(error) or not system.inbox.applied(actor.lease):
            raise
    changed.update(system.inbox.applied(actor.lease).values())
    return [schedule_id for schedule_id in chosen if schedule_id in changed]
