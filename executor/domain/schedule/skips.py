"""Records the firings that do not run."""

from dataclasses import replace
from itertools import islice, takewhile
from typing import Unpack

from executor.domain import limits
from executor.domain.events import EventType, Millis
from executor.domain.schedule.execution import Execution, FiringData
from executor.domain.schedule.state import Schedule
from executor.domain.states import ExecutionStatus


def skip_until(schedule: Schedule, end: Millis, now: Millis, reason: str) -> None:
    """Skips every firing before `end` that has no record yet, all in one record."""
    if (first := schedule.next_run) is None or first >= end:
        return
    spec, last = schedule.spec, last_before(schedule, end, first)
    firings = takewhile(lambda firing: firing <= last, spec.firings.all_after(first - 1))
    count = len(list(islice(firings, limits.SKIPS_COUNTED + 1)))
    skipped = Execution(
        execution_id=schedule.next_execution_id,
        status=ExecutionStatus.SKIPPED,
        scheduled_for=first,
        scheduled_until=last,
        firings=count if count <= limits.SKIPS_COUNTED else None,
        error=reason,
    )
    skip(schedule, skipped, now, next_firing=spec.firing_after(last))


def skip(schedule: Schedule, skipped: Execution, now: Millis, **data: Unpack[FiringData]) -> None:
    """Records skipped firings. They join the previous record if that was skipped for the same reason."""
    earlier = schedule.skipping
    if earlier and earlier.error == skipped.error and not (earlier.manual or skipped.manual):
        count = earlier.firings and skipped.firings and earlier.firings + skipped.firings
        skipped = replace(earlier, scheduled_until=skipped.scheduled_until, firings=count)
    schedule.record(EventType.SCHEDULE_SKIPPED, now, **skipped.data, reason=skipped.error, **data)


def last_before(schedule: Schedule, end: Millis, first: Millis) -> Millis:
    """Returns the last firing that is before `end` and not after the schedule's `end_date`."""
    return schedule.spec.firings.last_before(min(end, (schedule.spec.ends or end) + 1), first)
