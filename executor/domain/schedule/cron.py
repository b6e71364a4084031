"""Finds when a cron expression fires in a time zone.

croniter sees only wall-clock times. The zone is applied here, by the rule of Debian's cron:

An expression whose minute or hour starts with `*` follows real time. It does not fire in an hour that the
clock skips, and it fires in both passes of an hour that the clock repeats.

Any other expression fires once at the end of a skipped hour, and only in the first pass of a repeated hour.
"""

from bisect import bisect_left
from collections.abc import Iterator
from copy import copy
from datetime import datetime, timedelta
from difflib import get_close_matches
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from executor.domain.events import Millis
from executor.domain.schedule.expression import parse

# How far to search. 29 February falls on a given weekday at least once in 40 years, and the year field spans
# 130.
_HORIZON_YEARS = 130


@cache
def _zones() -> dict[str, str]:
    # `localtime` is left out because it differs from one machine to the next.
    return {name.lower(): name for name in available_timezones() - {"localtime", "Factory"}}


def zone_name(written: str) -> str:
    """Returns the zone's name as the IANA database spells it, or raises ValueError."""
    key = written.strip().lower().replace(" ", "_")
    if key == "utc":
        return "UTC"
    if name := _zones().get(key):
        return name
    same_city = sorted(zone for zone in _zones() if zone.endswith(f"/{key}"))
    likely = same_city or get_close_matches(key, _zones(), n=1, cutoff=0.8)
    hint = f"did you mean '{_zones()[likely[0]]}'?" if likely else "give an IANA name, such as Europe/Berlin"
    raise ValueError(f"{written!r} is not a time zone; {hint}")


def second_of(wall: datetime, zone: ZoneInfo) -> int:
    """Returns when a wall time comes. A repeated one comes in its first pass, a skipped one after the gap."""
    first, second = (int(wall.replace(tzinfo=zone, fold=fold).timestamp()) for fold in (0, 1))
    return _offset_change(zone, second, first) if first > second else first


def _offset_change(zone: ZoneInfo, before: int, after: int) -> int:
    """Returns the second between these two at which the zone's offset changes."""

    def offset(second: int) -> object:
        return datetime.fromtimestamp(second, zone).utcoffset()

    return before + bisect_left(range(before, after), True, key=lambda at: offset(at) != offset(before))


class Cron:
    def __init__(self, text: str, timezone: str) -> None:
        """Raises ValueError if the expression is not valid."""
        from croniter import croniter

        self.expression, self.zone = parse(text), ZoneInfo(timezone)
        self.has_years = self.expression.year != "*"
        self._follows_real_time = "*" in (self.expression.minute[0], self.expression.hour[0])
        self._wall_times = croniter(
            str(self.expression),
            second_at_beginning=True,
            implement_cron_bug=True,
            max_years_between_matches=_HORIZON_YEARS,
        )

    def after(self, time: Millis) -> Millis | None:
        """Returns the first firing after `time`, or None if there is none."""
        second = _after(self, time // 1000)
        return None if second is None else second * 1000

    def all_after(self, time: Millis) -> Iterator[Millis]:
        while (firing := self.after(time)) is not None:
            yield (time := firing)

    def last_before(self, end: Millis, first: Millis) -> Millis:
        """Returns the last firing before `end`. `first` must be a firing that is before `end`."""
        seconds = range(first // 1000, end // 1000 + 1)

        def has_no_later_firing(second: int) -> bool:
            return (self.after(second * 1000) or end) >= end

        return 1000 * seconds[bisect_left(seconds, True, key=has_no_later_firing)]

    def _search(self, after: int) -> int | None:
        """Returns the first firing after `after`. This method and those below work in seconds."""
        wall = datetime.fromtimestamp(after, self.zone)
        found = self._walk(wall, after)
        if self._follows_real_time and (again := int(wall.replace(fold=1).timestamp())) > after:
            # The clock is about to go back, and to repeat wall times that the walk has not covered.
            change = _offset_change(self.zone, after, again)
            if found is None or found >= change:
                return self._walk(self._just_before(change), change - 1)
        return found

    def _walk(self, start: datetime, after: int) -> int | None:
        """Tries the matching wall times from `start`, and returns the first that fires after `after`."""
        from croniter import CroniterBadDateError

        wall_times, wall = copy(self._wall_times), start.replace(tzinfo=None)
        while wall.year <= start.year + _HORIZON_YEARS:
            try:
                wall = wall_times.get_next(datetime, wall)
            except CroniterBadDateError:
                break
            first, second = (int(wall.replace(tzinfo=self.zone, fold=fold).timestamp()) for fold in (0, 1))
            if first > second:  # The clock skips this wall time.
                change = _offset_change(self.zone, second, first)
                if not self._follows_real_time:
                    return change
                wall = self._just_before(change)
            elif first > after:
                return first
            elif second > after and self._follows_real_time:
                return second
        return None

    def _just_before(self, change: int) -> datetime:
        """Returns the wall time one second before the time that the clock is set to at `change`."""
        return datetime.fromtimestamp(change, self.zone).replace(tzinfo=None) - timedelta(seconds=1)


# These are cached because many schedules share an expression, and are due in the same second.
cron_of = lru_cache(maxsize=4096)(Cron)
_after = lru_cache(maxsize=16_384)(Cron._search)
