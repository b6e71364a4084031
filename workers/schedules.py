"""The Celery tasks by which services manage schedules, and the one that submits a schedule's plan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from celery.exceptions import Reject

from executor.broker.inbox import POISONED, RequestLease
from executor.broker.outage import is_outage
from executor.domain.errors import BadInput, NotFound, Refused
from executor.domain.schedule import control
from executor.domain.schedule.spec import IDENTITY
from executor.domain.schedule.state import Schedule
from executor.domain.source import Source
from executor.domain.values import nearest, snake_keys
from executor.ledger import celery_names as names
from executor.planfile.check import check
from executor.schedules import manage, select
from executor.schedules.check import check_schedules, schedule_checks
from executor.schedules.engine import ScheduleEngine
from executor.schedules.file import split_batch
from executor.schedules.manage import Decide
from executor.schedules.plans import PlanAttempt
from workers.requests import ControlTask, answering, control_task
from workers.system import system


@control_task(names.PUT_SCHEDULE)
def put(self: ControlTask, spec: Any) -> str | list[str]:
    """Returns the schedule's id; for a list, a list of them."""
    with answering(self, "schedule.add") as act:
        sources, is_batch = split_batch(Source(spec))
        checked = check_schedules(sources, schedule_checks(system.settings, system.capabilities))
        applied = system.inbox.applied(self.lease)
        rest = [schedule for schedule in checked if schedule.spec.identity not in applied]
        stored = {saved.spec.identity: saved.id for saved in manage.put(_engine(self.lease), rest, act.by)}
        # Another try may have got there first, and then its ids are the real ones.
        stored |= applied | system.inbox.applied(self.lease)
        act.note(ids := [stored[schedule.spec.identity] for schedule in checked])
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
    """Nobody waits for its answer, so it is sent again after any error."""
    attempt = PlanAttempt(system.engine, execution_id, retry_count)
    if self.lease.poisoned:
        return attempt.fail(POISONED, final=True)
    try:
        return attempt.make(lambda source: check(source, {}, system.settings, system.capabilities))
    except Exception as error:
        if is_outage(error):
            raise
        raise Reject(repr(error), requeue=True) from error


@dataclass(frozen=True)
class _FixedChoice(select.ScheduleSelection):
    """A choice whose schedules have been found already."""

    found: Sequence[str] = ()

    def ids(self, engine: ScheduleEngine) -> list[str]:
        return list(self.found)


def _change(task: ControlTask, decide: Decide, schedule: Any, given: dict[str, Any]) -> list[str]:
    """Returns the ids. `schedule` is an id, a name, or a map such as the one that was put."""
    with answering(task, f"schedule.{decide.__name__}") as act:
        known, keys = (*IDENTITY, "reason"), snake_keys(given)
        act.details |= {name: keys.get(name) for name in known}
        # A misspelt `account` must not widen the choice.
        if unknown := keys.keys() - known:
            raise BadInput(f"{min(unknown)!r} is not an argument; {nearest(min(unknown), known)}")
        lease, engine = task.lease, _engine(task.lease)
        if isinstance(schedule, dict | None):
            keys = snake_keys(schedule) | keys
            source = {name: keys.get(name) for name in IDENTITY}
            choice = select.ScheduleSelection(source, exact=source["name"] is not None)
            chosen = _chosen(lease, lambda: choice.ids(engine))

            def change(ids: list[str]) -> list[Schedule]:
                fixed = _FixedChoice(source, choice.exact, ids)
                return manage.change_all(engine, fixed, decide, act.by, keys.get("reason"))
        else:
            if keys.keys() - {"reason"}:
                raise BadInput("Give either a schedule's id or name, or the keywords that choose it.")
            chosen = _chosen(lease, lambda: [select.find(engine, schedule)])
            act.target = chosen[0]

            def change(ids: list[str]) -> list[Schedule]:
                return [manage.change(engine, id, decide, act.by, keys.get("reason")) for id in ids]

        act.note(ids := _once_each(lease, chosen, change))
        return ids


def _chosen(lease: RequestLease, find: Callable[[], list[str]]) -> list[str]:
    """What the first try found. A later one must not reach a schedule that has been added since."""
    earlier = system.inbox.chosen(lease)
    return system.inbox.choose(lease, find()) if earlier is None else earlier


def _once_each(
    lease: RequestLease, chosen: list[str], change: Callable[[list[str]], list[Schedule]]
) -> list[str]:
    """Changes those that no other try has. Returns the ids of all that the request has changed."""
    changed = set(system.inbox.applied(lease).values())
    try:
        changed |= {schedule.id for schedule in change([id for id in chosen if id not in changed])}
    except (NotFound, Refused) as error:
        if is_outage(error) or not system.inbox.applied(lease):
            raise
    changed.update(system.inbox.applied(lease).values())
    return [id for id in chosen if id in changed]


def _engine(lease: RequestLease) -> ScheduleEngine:
    return replace(system.engine, schedules=system.schedules.for_request(lease.id, lease.applied))
