"""Gives each due firing an execution, which runs, waits in the queue, or says why it was skipped."""

from dataclasses import replace
from typing import Unpack

from executor.domain import limits
from executor.domain.events import EventType, Millis
from executor.domain.schedule.attempts import start
from executor.domain.schedule.execution import Execution, FiringData
from executor.domain.schedule.skips import last_before, skip, skip_until
from executor.domain.schedule.spec import Missed, Overlap
from executor.domain.schedule.state import Schedule
from executor.domain.states import ExecutionStatus
from executor.domain.values import format_duration

# One schedule fires at most this often in a tick, so that its backlog does not delay the others.
_FIRINGS_A_TICK = 20
# A firing that is this late still counts as on time, so that it runs even with `catch_up: 0`.
_ON_TIME_SECONDS = 1


def fire(schedule: Schedule, now: Millis, watched_since: Millis) -> bool:
    """Records the firings that are due. Those before `watched_since` were missed, because no beat ran.

    Returns True if a firing is still due, and must wait for an execution to end.
    """
    _skip_the_missed(schedule, now, watched_since)
    for _ in range(_FIRINGS_A_TICK):
        if (due := schedule.next_run) is None or due > now:
            break
        if _is_catching_up(schedule, due, watched_since):
            return True
        execute(schedule, due, now, next_firing=schedule.spec.firing_after(due))
    return False


def execute(
    schedule: Schedule, due: Millis, now: Millis, *, manual: bool = False, **data: Unpack[FiringData]
) -> None:
    """Starts, queues or skips one firing, as the schedule's `overlap` says."""
    execution = Execution(
        execution_id=schedule.next_execution_id,
        status=ExecutionStatus.QUEUED,
        scheduled_for=due,
        manual=manual,
    )
    if _has_room(schedule):
        start(schedule, execution, now, **data)
    elif blocker := _overlap_blocker(schedule):
        reason = f"overlap: {blocker} had not ended"
        skipped = replace(
            execution, status=ExecutionStatus.SKIPPED, scheduled_until=due, firings=1, error=reason
        )
        skip(schedule, skipped, now, **data)
    else:
        schedule.record(EventType.SCHEDULE_QUEUED, now, **execution.data, **data)


def _skip_the_missed(schedule: Schedule, now: Millis, watched_since: Millis) -> None:
    spec = schedule.spec
    missed = _first_not_missed(schedule, watched_since)
    too_old = now - round(max(spec.catch_up, _ON_TIME_SECONDS) * 1000)
    if missed >= too_old:
        skip_until(schedule, missed, now, "missed: beat or Redis was down")
    else:
        skip_until(schedule, too_old, now, f"missed: older than catch_up ({format_duration(spec.catch_up)})")


def _first_not_missed(schedule: Schedule, watched_since: Millis) -> Millis:
    """Returns the time before which the schedule's `missed` policy skips firings, or 0 if it skips none."""
    first, policy = schedule.next_run, schedule.spec.missed
    if first is None or first >= watched_since or policy is Missed.ALL:
        return 0
    if policy is Missed.SKIP:
        return watched_since
    return last_before(schedule, watched_since, first)


def _has_room(schedule: Schedule) -> bool:
    return len(schedule.open) < (limits.OPEN_EXECUTIONS if schedule.spec.overlap is Overlap.ALLOW else 1)


def _overlap_blocker(schedule: Schedule) -> str | None:
    """Names what makes an overlapping firing be skipped, or returns None if it may queue."""
    if schedule.spec.overlap is Overlap.SKIP:
        return schedule.open[0].execution_id
    return f"{limits.OPEN_EXECUTIONS} executions" if len(schedule.open) >= limits.OPEN_EXECUTIONS else None


def _is_catching_up(schedule: Schedule, due: Millis, watched_since: Millis) -> bool:
    """Tells whether a firing waits instead of counting as an overlap.

    With `missed: all`, it waits if it was missed, or was due before the running execution started.
    """
    if schedule.spec.missed is not Missed.ALL or _has_room(schedule):
        return False
    return due < max(watched_since, *(execution.started_at or 0 for execution in schedule.open))
