"""Lets an action on a schedule go ahead only if the schedule is still as a person was shown it."""

import hashlib

from executor.domain import limits
from executor.domain.errors import Refused
from executor.domain.schedule.state import Schedule
from executor.schedules.engine import ScheduleEngine


class ScheduleChanged(Refused):
    """The schedule is no longer as it was shown."""


def stamp_of(schedule: Schedule) -> str:
    """Returns a text that names the schedule's latest execution, its definition and its status."""
    return f"{schedule.latest}.{_digest(schedule)}"


def require_as_shown(engine: ScheduleEngine, stamp: str, schedule: Schedule) -> None:
    """Raises ScheduleChanged if the schedule was edited, stopped, resumed or triggered since `stamp`.

    Firings by the clock do not count, or a frequent schedule could never be paused.
    """
    latest, _, digest = stamp.partition(".")
    if digest != _digest(schedule) or not (latest.isascii() and latest.isdigit() and len(latest) < 16):
        raise ScheduleChanged("The schedule has changed since it was shown, so nothing was done.")
    newer = min(max(schedule.latest - int(latest), 0), limits.EXECUTIONS_KEPT)
    if newer and any(execution.manual for execution in engine.schedules.history(schedule.id, None, newer)):
        raise ScheduleChanged("The schedule has been triggered since it was shown, so nothing more was done.")


def _digest(schedule: Schedule) -> str:
    parts = schedule.spec.model_dump_json(), schedule.plan, schedule.status, schedule.reason
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
