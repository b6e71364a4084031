"""Actions on a schedule. A repeat records nothing, and an action that is not allowed raises Refused."""

from dataclasses import asdict, dataclass
from typing import Any, NoReturn

from executor.domain.errors import BadInput, Refused
from executor.domain.events import EventType, Millis
from executor.domain.schedule.attempts import drop_waiting, settle
from executor.domain.schedule.firing import execute
from executor.domain.schedule.skips import skip_until
from executor.domain.schedule.spec import ScheduleSpec, Timing
from executor.domain.schedule.state import PlanCopy, Schedule
from executor.domain.schedule.steps import check_steps
from executor.domain.states import SCHEDULE_TRANSITIONS, ScheduleStatus


@dataclass(frozen=True)
class Asked:
    """Who asked for an action, when and why."""

    by: str
    at: Millis
    reason: str | None = None

    @property
    def data(self) -> dict[str, Any]:
        return {"by": self.by, "reason": self.reason}


class BadTiming(BadInput):
    """A schedule cannot have this timing. `key` names the key that is at fault."""

    def __init__(self, message: str, key: str = "cron") -> None:
        super().__init__(message)
        self.key = key


class NeverFires(BadTiming):
    def __init__(self, reason: str, key: str = "cron") -> None:
        super().__init__(f"it can never fire: {reason}", key)


def first_firing(timing: Timing, after: Millis) -> Millis:
    """Returns the first firing after that time, or raises NeverFires with the reason that there is none."""
    if (firing := timing.firing_after(after)) is not None:
        return firing
    if timing.firings.after(max(after, (timing.starts or 0) - 1)) is not None:
        raise NeverFires(f"its first firing would come after end_date, {timing.end_date}", "end_date")
    if timing.firings.has_years and timing.firings.after(0) is not None:
        begins = "start_date" if (timing.starts or 0) > after else "now"
        raise NeverFires(f"in {timing.timezone}, its last firing comes before {begins}")
    raise NeverFires(f"the calendar and the clocks of {timing.timezone} have no such time")


def create(
    id: str, spec: ScheduleSpec, plan: PlanCopy | None, enabled: bool | None, asked: Asked
) -> Schedule:
    _check_new_cron(spec.cron)
    schedule, first = Schedule(id=id, spec=spec), first_firing(spec, asked.at)
    schedule.record(
        EventType.SCHEDULE_CREATED, asked.at, **_definition_data(spec, plan), next_firing=first, **asked.data
    )
    _enable(schedule, enabled, asked)
    return schedule


def update(
    schedule: Schedule, spec: ScheduleSpec, plan: PlanCopy | None, enabled: bool | None, asked: Asked
) -> None:
    """Replaces the schedule's definition.

    The status stays, unless `enabled` is given, or a COMPLETED schedule has firings again.
    """
    before = schedule.spec
    if spec.cron != before.cron:
        _check_new_cron(spec.cron)
    changed = [name for name, value in spec if value != getattr(before, name)]
    if plan != schedule.plan:
        changed.append("plan")
    if changed:
        cursor = _cursor_after_update(schedule, spec, asked.at)
        definition = _definition_data(spec, plan)
        schedule.record(
            EventType.SCHEDULE_UPDATED,
            asked.at,
            **definition,
            changed=changed,
            next_firing=cursor,
            **asked.data,
        )
    if schedule.status.ended:
        new_limits = not spec.same_timing(before) or "max_executions" in changed
        wanted = enabled or (schedule.status is ScheduleStatus.COMPLETED and new_limits)
        if not wanted or schedule.used_up or spec.firing_after(asked.at) is None:
            return
        _activate(schedule, asked)
    _enable(schedule, enabled, asked)
    settle(schedule, asked.at)


def pause(schedule: Schedule, asked: Asked) -> None:
    # Pausing a stopped schedule is not an error: the caller wants it not to fire, and it does not.
    if schedule.status is ScheduleStatus.ACTIVE:
        _stop(schedule, ScheduleStatus.PAUSED, EventType.SCHEDULE_PAUSED, asked)


def complete(schedule: Schedule, asked: Asked) -> None:
    _stop(schedule, ScheduleStatus.COMPLETED, EventType.SCHEDULE_COMPLETED, asked)


def cancel(schedule: Schedule, asked: Asked) -> None:
    _stop(schedule, ScheduleStatus.CANCELLED, EventType.SCHEDULE_CANCELLED, asked)


def resume(schedule: Schedule, asked: Asked) -> None:
    if schedule.status.ended:
        _refuse(schedule, "be resumed")
    if schedule.status is not ScheduleStatus.ACTIVE:
        _activate(schedule, asked)
        settle(schedule, asked.at)


def delete(schedule: Schedule, asked: Asked) -> None:
    _skip_what_has_not_begun(schedule, asked.at, "the schedule was deleted")
    schedule.record(EventType.SCHEDULE_DELETED, asked.at, **asked.data)


def trigger(schedule: Schedule, asked: Asked) -> None:
    if schedule.status.ended:
        _refuse(schedule, "be triggered")
    if schedule.used_up:
        raise Refused(f"Schedule {schedule.id} has reached max_executions, so it cannot be triggered.")
    execute(schedule, asked.at, asked.at, manual=True, by=asked.by)
    settle(schedule, asked.at)


def _check_new_cron(cron: str) -> None:
    """Refuses a cron step such as `0/90`. A stored expression is not checked, so it goes on firing."""
    try:
        check_steps(cron)
    except ValueError as error:
        raise BadTiming(str(error)) from None


def _definition_data(spec: ScheduleSpec, plan: PlanCopy | None) -> dict[str, Any]:
    return {"spec": spec.model_dump(mode="json", exclude_none=True), "plan": plan and asdict(plan)}


def _cursor_after_update(schedule: Schedule, spec: ScheduleSpec, now: Millis) -> Millis | None:
    """Returns the next firing under the new spec.

    Firings that are due stay due, unless the cron or the zone changes. Then they are recorded as skipped.
    """
    since = max(now, schedule.updated_at)
    due, before = schedule.next_run, schedule.spec
    same_times = (spec.cron, spec.timezone) == (before.cron, before.timezone)
    if same_times and due is not None and due <= now and spec.firing_after(due - 1) == due:
        return due
    if spec.same_timing(before):
        return due or spec.firing_after(since)
    first = first_firing(spec, since)
    skip_until(schedule, now + 1, now, "the timing was changed")
    return first


def _enable(schedule: Schedule, enabled: bool | None, asked: Asked) -> None:
    if enabled:
        resume(schedule, asked)
    elif enabled is not None:
        pause(schedule, Asked(asked.by, asked.at, asked.reason or "enabled is false"))


def _activate(schedule: Schedule, asked: Asked) -> None:
    first = schedule.spec.firing_after(max(asked.at, schedule.updated_at))
    active = {"schedule_status": ScheduleStatus.ACTIVE, "next_firing": first}
    schedule.record(EventType.SCHEDULE_RESUMED, asked.at, **active, **asked.data)


def _stop(schedule: Schedule, status: ScheduleStatus, event: EventType, asked: Asked) -> None:
    if schedule.status is status:
        return
    if status not in SCHEDULE_TRANSITIONS[schedule.status]:
        _refuse(schedule, f"become {status}")
    _skip_what_has_not_begun(schedule, asked.at, f"the schedule was {status.lower()}")
    schedule.record(event, asked.at, schedule_status=status, **asked.data)


def _skip_what_has_not_begun(schedule: Schedule, now: Millis, reason: str) -> None:
    skip_until(schedule, now + 1, now, reason)
    drop_waiting(schedule, now, reason)


def _refuse(schedule: Schedule, what: str) -> NoReturn:
    raise Refused(
        f"Schedule {schedule.id} is {schedule.status}, so it cannot {what}. "
        "To bring it back, add it again with `enabled: true` and a firing ahead."
    )
