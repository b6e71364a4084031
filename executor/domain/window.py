"""The hours of the week in which a tenant may start, and when they next come."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import Any, NamedTuple, Self
from zoneinfo import ZoneInfo

from executor.domain.events import Millis
from executor.domain.schedule.cron import second_of
from executor.domain.values import as_text, format_duration

DAY_SECONDS = 86_400
EVERY_DAY = (0, 1, 2, 3, 4, 5, 6)

_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_GROUPS = {"daily": "mon-sun", "weekdays": "mon-fri", "weekend": "sat-sun", "weekends": "sat-sun"}
_TIME = re.compile(r"([0-9]{1,2})(?::([0-5][0-9])(?::([0-5][0-9]))?)?\s*(am|pm)?")


class Opening(NamedTuple):
    """A stretch of time in which Tasks may start. It does not include `closes`."""

    opens: Millis
    closes: Millis


@dataclass(frozen=True)
class Window:
    # Wall times, in seconds since midnight. An `end` before `start` is on the next day.
    start: int
    end: int
    # The days on which it opens. Monday is 0.
    days: tuple[int, ...]
    timezone: str
    # How many seconds before its end the last Task may start.
    cutoff: float

    @classmethod
    def read(cls, data: Mapping[str, Any]) -> Self:
        return cls(**{**data, "days": tuple(data["days"])})

    def __str__(self) -> str:
        days = "" if self.days == EVERY_DAY else " " + ",".join(_DAY_NAMES[day][:3] for day in self.days)
        return f"{_clock(self.start)}-{_clock(self.end)}{days} {self.timezone}"

    @property
    def length(self) -> int:
        return self.end - self.start + (DAY_SECONDS if self.end < self.start else 0)

    @property
    def fault(self) -> str | None:
        """Says why the window never opens, if that is so."""
        if not self.length:
            return f"{self} never opens, as it ends when it begins; a whole day is 00:00 to 24:00"
        if self.cutoff >= self.length:
            return f"{self} never opens, as the cutoff of {format_duration(self.cutoff)} takes all of it"
        return None

    def openings(self, since: Millis) -> Iterator[Opening]:
        """Yields, without end, the openings that close after `since`."""
        day = datetime.fromtimestamp(since / 1000, ZoneInfo(self.timezone)).date() - timedelta(days=1)
        while True:
            if day.weekday() in self.days:
                opening = _opening_on(self, day)
                if opening.closes > max(since, opening.opens):
                    yield opening
            day += timedelta(days=1)


@lru_cache(maxsize=16_384)
def _opening_on(window: Window, day: date) -> Opening:
    """The opening is empty if a change of the clocks leaves nothing of it."""
    start, zone = datetime.combine(day, time.min) + timedelta(seconds=window.start), ZoneInfo(window.timezone)
    # Whole days in a row are one stretch, so only the last of them has the cutoff.
    runs_on = window.length == DAY_SECONDS and (day.weekday() + 1) % 7 in window.days
    end = second_of(start + timedelta(seconds=window.length), zone) - (0 if runs_on else window.cutoff)
    return Opening(second_of(start, zone) * 1000, round(end * 1000))


def parse_time(written: object) -> int:
    """Returns the seconds since midnight of a time such as `1:00`, `24:00` or `9pm`, or raises ValueError."""
    if found := _TIME.fullmatch(as_text(written).strip().lower()):
        hour, minute, second = (int(part or 0) for part in found.groups()[:3])
        half = found[4]
        seconds = (hour % 12 + 12 * (half == "pm") if half else hour) * 3600 + minute * 60 + second
        if seconds <= DAY_SECONDS and (not half or 1 <= hour <= 12):
            return seconds
    raise ValueError(f"{written!r:.100} is not a time of day; give one such as 01:00 or 22:30")


def parse_start(written: object) -> int:
    if (seconds := parse_time(written)) == DAY_SECONDS:
        raise ValueError("a window cannot open at 24:00; give 00:00, and the day that begins then")
    return seconds


def parse_days(written: object) -> tuple[int, ...]:
    """Returns the days of a list, or of text such as `mon-fri` or `Sat, Sunday`. Raises ValueError."""
    text = "" if written is None else re.sub(r"\s*[-\u2013]\s*", "-", as_text(written).lower())
    days = set[int]()
    for word in re.findall(r"""[^\s,;\[\]"']+""", text):
        first, dash, last = _DAY_GROUPS.get(word, word).partition("-")
        start, stop = _day(first), _day(last if dash else first)
        days.update((start + step) % 7 for step in range((stop - start) % 7 + 1))
    if not days:
        raise ValueError("names no day, so the window never opens")
    return tuple(sorted(days))


def _day(word: str) -> int:
    for number, name in enumerate(_DAY_NAMES):
        if len(word) >= 2 and name.startswith(word):
            return number
    raise ValueError(
        f"{word!r:.100} is not a day; give names such as mon or monday, or a range such as mon-fri"
    )


def _clock(seconds: int) -> str:
    text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}"
    return f"{text}:{seconds % 60:02}" if seconds % 60 else text
