"""Creates and changes schedules. Each change is stored before it returns, and is harmless to repeat."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from executor.domain.errors import BadInput, NotFound, Refused
from executor.domain.events import Millis
from executor.domain.request import POLICY, check_reason
from executor.domain.schedule import control
from executor.domain.schedule.control import Asked, BadTiming
from executor.domain.schedule.execution import Execution, schedule_id_of
from executor.domain.schedule.spec import IDENTITY
from executor.domain.schedule.state import Schedule
from executor.domain.source import Source
from executor.domain.states import ExecutionStatus
from executor.domain.values import snake_keys
from executor.schedules.engine import ScheduleEngine
from executor.schedules.follow import follow, observe
from executor.schedules.saving import Saving, saving
from executor.schedules.select import ScheduleSelection
from executor.schedules.shown import require_as_shown

if TYPE_CHECKING:
    from executor.schedules.check import CheckedSchedule
    from executor.schedules.work import WorkChecks

Decide = Callable[[Schedule, Asked], None]


def put(engine: ScheduleEngine, batch: "Sequence[CheckedSchedule]", by: str) -> list[Schedule]:
    """Creates each schedule, or updates the one with its identity. If any timing is bad, stores none."""
    from executor.schedules.check import raise_problems

    stored: dict[str, Schedule] = {}
    while pending := [checked for checked in batch if checked.spec.identity not in stored]:
        found = engine.schedules.identified([checked.spec.identity for checked in pending])
        for error in found.unreadable.values():
            raise error
        for schedule in found.schedules:
            _record_late_results(engine, schedule, found.now)
        existing, savings = {schedule.spec.identity: schedule for schedule in found.schedules}, []
        for checked in pending:
            try:
                savings.append(_put(existing.get(checked.spec.identity), checked, Asked(by, found.now)))
            except BadTiming as error:
                checked.source.report((error.key,), str(error))
        raise_problems([checked.source for checked in pending])
        outdated = engine.schedules.save([write for write in savings if write.schedule.unsaved])
        stored |= {
            write.schedule.spec.identity: write.schedule
            for write in savings
            if write.schedule.id not in outdated
        }
    return [stored[checked.spec.identity] for checked in batch]


def update(
    engine: ScheduleEngine,
    schedule_id: str,
    changes: Mapping[str, Any],
    checks: "WorkChecks",
    by: str,
    reason: object = None,
) -> Schedule:
    """Changes some keys of a schedule. A value of None puts its key back to the default."""
    from executor.schedules.check import check_schedules

    given = snake_keys(dict(changes))
    if fixed := [name for name in (*IDENTITY, "plan") if name in given]:
        raise BadInput(f"`{fixed[0]}` cannot be updated. Add the schedule again, with the new one.")
    if not given:
        raise BadInput("Give something to change.")

    def decide(schedule: Schedule, asked: Asked) -> None:
        if schedule.plan and given.get("task"):
            raise BadInput("The schedule has a plan. To give it a task in its place, add it again.")
        kept = {
            key: value for key, value in schedule.spec.model_dump(mode="json").items() if key not in given
        }
        if schedule.plan and "payload" in given:  # The plan's templates may need what the old payload had.
            kept["plan"] = engine.schedules.plan(schedule.id)
        (checked,) = check_schedules([Source({**kept, **changes})], checks)
        control.update(schedule, checked.spec, schedule.plan, checked.enabled, asked)

    return change(engine, schedule_id, decide, by, reason)


def trigger(
    engine: ScheduleEngine, schedule_id: str, by: str, reason: object = None, stamp: str | None = None
) -> Execution:
    """Fires the schedule now, and returns the new execution. `stamp` is as in `if_as_shown`."""

    def decide(schedule: Schedule, asked: Asked) -> None:
        follow(engine, schedule, asked.at)
        control.trigger(schedule, asked)

    triggered = change(engine, schedule_id, if_as_shown(engine, stamp, decide), by, reason)
    return max(triggered.unsaved_executions, key=lambda execution: execution.number)


def if_as_shown(engine: ScheduleEngine, stamp: str | None, decide: Decide) -> Decide:
    """Makes `decide` refuse a schedule that has changed since it had this stamp, if one is given."""

    def guarded(schedule: Schedule, asked: Asked) -> None:
        if stamp is not None:
            require_as_shown(engine, stamp, schedule)
        decide(schedule, asked)

    return guarded


def refresh(engine: ScheduleEngine, execution: Execution) -> Execution:
    """Returns the execution's current state. This follows it itself, so it needs no beat or worker."""
    schedule_id = schedule_id_of(execution.execution_id)
    change(engine, schedule_id, lambda schedule, asked: follow(engine, schedule, asked.at), POLICY)
    for found in engine.schedules.history(schedule_id, execution.number + 1, 1):
        if found.number == execution.number:
            return found
    raise NotFound(f"Execution {execution.execution_id} has ended, and has left the history.")


def change_all(
    engine: ScheduleEngine, choice: ScheduleSelection, decide: Decide, by: str, reason: object
) -> list[Schedule]:
    """Changes the chosen schedules whose state allows it, and returns those.

    If none was changed this raises, except for a delete that found none: a service must be able to repeat
    that.
    """
    changed, refusal = [], None
    for schedule_id in choice.ids(engine):
        try:
            changed.append(change(engine, schedule_id, decide, by, reason))
        except NotFound:
            continue
        except Refused as error:
            refusal = error
    if not changed and refusal:
        raise refusal
    if not changed and decide is not control.delete:
        raise NotFound(f"No schedule has {choice}.")
    return changed


def change(
    engine: ScheduleEngine, schedule_id: str, decide: Decide, by: str, reason: object = None
) -> Schedule:
    """Reads the schedule, lets `decide` change it, and saves it. Starts again if it changed meanwhile."""
    why = check_reason(reason)
    while True:
        schedule, now = get(engine, schedule_id)
        _record_late_results(engine, schedule, now)
        decide(schedule, Asked(by, now, why))
        if not schedule.unsaved:
            return schedule
        outdated = engine.schedules.save([saving(schedule, now)])
        if not outdated:
            return schedule


def get(engine: ScheduleEngine, schedule_id: str) -> tuple[Schedule, Millis]:
    """Returns the schedule, and the ledger's time at which it was read."""
    found = engine.schedules.read([schedule_id])
    if not found.schedules:
        raise found.unreadable.get(schedule_id) or NotFound(f"There is no schedule {schedule_id}.")
    return found.schedules[0], found.now


def _record_late_results(engine: ScheduleEngine, schedule: Schedule, now: Millis) -> None:
    """Looks for late successes first. A change that drops a retry would end its execution as a failure."""
    observe(engine, schedule, now, ExecutionStatus.RETRYING)


def _put(schedule: Schedule | None, checked: "CheckedSchedule", asked: Asked) -> Saving:
    plan_is_new = checked.copy != (schedule.plan if schedule else None)
    if schedule:
        control.update(schedule, checked.spec, checked.copy, checked.enabled, asked)
    else:
        schedule_id = f"sch-{secrets.token_hex(8)}"
        schedule = control.create(schedule_id, checked.spec, checked.copy, checked.enabled, asked)
    return saving(schedule, asked.at, checked.plan if plan_is_new else None)
