"""The Celery tasks by which services manage schedules, and the one that submits a schedule's plan."""

from typing import Any

from celery import Task

from executor.application.checking.source import Source
from executor.application.schedules import manage, select
from executor.application.schedules.check import check_schedules
from executor.application.schedules.manage import Decide
from executor.application.schedules.plans import PlanAttempt
from executor.domain.errors import BadInput
from executor.domain.schedule import control
from executor.domain.schedule.spec import IDENTITY
from executor.domain.values import nearest, snake_keys
from executor.infrastructure.celery import names
from executor.infrastructure.celery.inbox import POISONED
from executor.infrastructure.files.schedule import split_batch
from executor.wiring.checking import check, schedule_checks
from workers.requests import answering, control_task
from workers.system import system


@control_task(names.PUT_SCHEDULE)
def put(self: Task, spec: Any) -> str | list[str]:
    """Returns the schedule's id; for a list, a list of them."""
    with answering(self, "schedule.add", spec=spec) as act:
        sources, is_batch = split_batch(Source(spec))
        checked = check_schedules(sources, schedule_checks(system.settings, system.fleet))
        act.note(ids := [it.id for it in manage.put(system.ports, checked, act.by)])
        return ids if is_batch else ids[0]


@control_task(names.PAUSE_SCHEDULE)
def pause(self: Task, schedule: Any = None, **given: Any) -> list[str]:
    return _change(self, control.pause, schedule, given)


@control_task(names.RESUME_SCHEDULE)
def resume(self: Task, schedule: Any = None, **given: Any) -> list[str]:
    return _change(self, control.resume, schedule, given)


@control_task(names.DELETE_SCHEDULE)
def delete(self: Task, schedule: Any = None, **given: Any) -> list[str]:
    return _change(self, control.delete, schedule, given)


@control_task(names.RUN_SCHEDULED_PLAN)
def run_plan(self: Task, execution_id: str, retry_count: int) -> str | None:
    """Nobody waits for its answer, so it is sent again after any error."""
    attempt = PlanAttempt(system.ports, execution_id, retry_count)
    arguments = {"execution_id": execution_id, "retry_count": retry_count}
    if system.inbox.keep(self.request.id, self.name, arguments):
        plan_id = attempt.make(lambda source: check(source, {}, system.settings, system.fleet))
    else:
        plan_id = attempt.fail(POISONED, final=True)
    system.inbox.forget(self.request.id)
    return plan_id


def _change(task: Task, decide: Decide, schedule: Any, given: dict[str, Any]) -> list[str]:
    """Returns the ids. `schedule` is an id, a name, or a map such as the one that was put."""
    with answering(task, f"schedule.{decide.__name__}", schedule=schedule, **given) as act:
        known, keys = (*IDENTITY, "reason"), snake_keys(given)
        act.details |= {name: keys.get(name) for name in known}
        # A misspelt `account` must not widen the choice.
        if unknown := keys.keys() - known:
            raise BadInput(f"{min(unknown)!r} is not an argument; {nearest(min(unknown), known)}")
        if not isinstance(schedule, dict | None):
            if keys.keys() - {"reason"}:
                raise BadInput("Give either a schedule's id or name, or the keywords that choose it.")
            act.target = schedule_id = select.find(system.ports, schedule)
            return [manage.change(system.ports, schedule_id, decide, act.by, keys.get("reason")).id]
        keys = snake_keys(schedule) | keys
        source = {name: keys.get(name) for name in IDENTITY}
        choice = select.Choice(source, exact=source["name"] is not None)
        changed = manage.change_all(system.ports, choice, decide, act.by, keys.get("reason"))
        act.note(ids := [it.id for it in changed])
        return ids
