"""Lists the firings of the coming week, day by day in UTC."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from itertools import islice

from executor.domain.events import Millis
from executor.domain.schedule.state import Schedule
from executor.domain.view import moment
from executor.schedules.engine import ScheduleEngine
from executor.schedules.select import matching

_DAY = 86_400_000
# Finding a firing takes a search, so these limit how many are looked for.
_SCHEDULES, _TIMES_A_DAY, _LAST_COUNTED = 100, 3, 200


@dataclass(frozen=True)
class Firings:
    """The first firings of one schedule on one day."""

    id: str
    name: str
    timezone: str
    times: list[datetime]
    has_more: bool


@dataclass(frozen=True)
class Week:
    days: dict[date, list[Firings]]
    # If some schedules were left out: how many are shown. They are those that are due soonest.
    cut_at: int | None


def coming_week(engine: ScheduleEngine, labels: Mapping[str, str | None]) -> Week:
    now = engine.plans.now()
    # The week is the rest of today and seven whole days, so that a weekly schedule always shows.
    starts = [now - now % _DAY + day * _DAY for day in range(8)]
    schedules = list(islice(matching(engine, labels, starts[-1] + _DAY - 1), _SCHEDULES + 1))
    days: dict[date, list[Firings]] = {moment(start).date(): [] for start in starts}
    for schedule in schedules[:_SCHEDULES]:
        first, last = max(schedule.next_run or now, now), _last_firing(schedule, now)
        for start in starts:
            found = _between(schedule, max(start, first), min(start + _DAY - 1, last or start + _DAY))
            if times := [moment(time) for time in islice(found, _TIMES_A_DAY + 1)]:
                spec, has_more = schedule.spec, len(times) > _TIMES_A_DAY
                firings = Firings(schedule.id, spec.name, spec.timezone, times[:_TIMES_A_DAY], has_more)
                days[times[0].date()].append(firings)
    ordered = {
        day: sorted(of_day, key=lambda firings: (firings.times[0], firings.name))
        for day, of_day in days.items()
    }
    return Week(ordered, _SCHEDULES if len(schedules) > _SCHEDULES else None)


def _between(schedule: Schedule, first: Millis, last: Millis) -> Iterator[Millis]:
    time = schedule.spec.firing_after(first - 1) if first <= last else None
    while time and time <= last:
        yield time
        time = schedule.spec.firing_after(time)


def _last_firing(schedule: Schedule, now: Millis) -> Millis | None:
    """Returns the last firing in the week that `max_executions` allows, or None if that limit is far off."""
    most = schedule.spec.max_executions
    if most is None or (left := most - schedule.execution_count) > _LAST_COUNTED:
        return None
    firings = _between(schedule, schedule.next_run or now, now + 8 * _DAY)
    # If no firing is left, 1 is a time before all that the week shows.
    return max(islice(firings, max(left, 0)), default=1)
