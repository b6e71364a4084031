"""Records of firings that do not run."""

from dataclasses import replace
from itertools import islice, takewhile
from typing import Any

from executor.domain import limits
from executor.domain.events import EventType, Millis
from executor.domain.schedule.execution import Execution
from executor.domain.schedule.state import Schedule
from executor.domain.states import ExecutionStatus


def skip_until(schedule: Schedule, end: Millis, now: Millis, why: str) -> None:
    """One record for all the firings before `end` that have none."""
    if (first := schedule.next_run) is None or first >= end:
        return
    spec, last = schedule.spec, last_before(schedule, end, first)
    count = sum(
        1 for _ in islice(takewhile(last.__ge__, spec.firings.all_after(first - 1)), limits.SKIPS_COUNTED + 1)
    )
    execution = Execution(
        execution_id=schedule.next_execution_id, status=ExecutionStatus.SKIPPED, scheduled_for=first
    )
    skip(
        schedule,
        execution,
        last,
        count if count <= limits.SKIPS_COUNTED else None,
        now,
        why,
        next_firing=spec.firing_after(last),
    )


def skip(
    schedule: Schedule,
    execution: Execution,
    last: Millis,
    count: int | None,
    now: Millis,
    why: str,
    **data: Any,
) -> None:
    run = schedule.skipping
    if run and run.error == why and not (run.manual or execution.manual):
        execution, count = run, run.firings and count and run.firings + count
    skipped = replace(
        execution, status=ExecutionStatus.SKIPPED, scheduled_until=last, firings=count, error=why
    )
    schedule.record(EventType.SCHEDULE_SKIPPED, now, **skipped.data, reason=why, **data)


def last_before(schedule: Schedule, end: Millis, first: Millis) -> Millis:
    return schedule.spec.firings.last_before(min(end, (schedule.spec.ends or end) + 1), first)
