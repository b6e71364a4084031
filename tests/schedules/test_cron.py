"""cron-cases.json is model-written. Where a case comes from a public bug report, its `source` says which."""

import json
from datetime import UTC, datetime, timedelta
from itertools import pairwise, takewhile
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from executor import BadInput
from executor.domain.schedule.cron import Cron
from tests.support.cron import firings

CASES = json.loads((Path(__file__).parent / "cron-cases.json").read_text())
CAUSES = {
    "feb-30": "February has no day 30",
    "april-31": "April has no day 31",
    "day-zero": "day of the month must be 1-31",
    "minute-60": "minute must be 0-59",
    "step-zero": "step for the minute must be at least 1",
    "sixth-monday": "no month has a Monday number 6",
    "reboot-alias": "@reboot names no time",
    "random-field": "drawn at random",
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_known_cases(case):
    where = {"timezone": case["timezone"], "after": case["after"]}
    if "error" in case:
        with pytest.raises(BadInput, match=CAUSES[case["name"]]):
            firings(case["cron"], **where)
    else:
        count = len(case["next"]) + (case["kind"] == "year")
        assert firings(case["cron"], count, **where) == case["next"]


@pytest.mark.parametrize(
    ("cron", "days"),
    [
        ("0 9 * * 5L", "01-29 02-26 03-26"),
        ("0 9 ? * friL", "01-29 02-26 03-26"),
        ("0 9 * * 7L", "01-31 02-28 03-28"),
        ("0 9 * * 7#1,3#2", "01-03 01-13 02-07"),
        ("0 9 LW * *", "01-29 02-26 03-31"),
        ("0 9 30-L * *", "01-30 01-31 03-30"),
        ("0 9 1W 5 *", "05-03 05-01 05-01"),
        ("0 9 1 JAN-1 *", "01-01 01-01 01-01"),
        ("0 9 * * SUN-SUN", "01-03 01-10 01-17"),
        ("0 9 * * 7-0", "01-03 01-10 01-17"),
        ("0 9 * * 0-7", "01-01 01-02 01-03"),
        ("0 9 * * 6-7", "01-02 01-03 01-09"),
        ("0 9 * * 5/2", "01-01 01-03 01-08"),
        ("0 9 * * Saturday", "01-02 01-09 01-16"),
        ("0 9 */2 * 1", "01-11 01-25 02-01"),
        ("0 9 2 * ?", "01-02 02-02 03-02"),
        ("0 9 1-31 * 1", "01-01 01-02 01-03"),
        ("0 9 1 NOV-FEB/2 *", "01-01 11-01 01-01"),
    ],
)
def test_days(cron, days):
    assert [time[5:10] for time in firings(cron)] == days.split()


@pytest.mark.parametrize(
    ("cron", "timezone", "cause"),
    [
        ("0 0 30,31 2 *", "UTC", "can never fire"),
        ("0 0 0 29 2 2027", "UTC", "February 2027 has no day 29"),
        ("*/20 2 ? 3 0#2", "America/New_York", "can never fire"),
        ("* * 2 * 3 0L", "Europe/Berlin", "can never fire"),
        ("0 9 * * 1 2027", "UTC", "are one moment"),
        ("0 0 * *", "UTC", "has 4 fields"),
        ("", "UTC", "has 0 fields"),
        ("0 0 * * 8", "UTC", "day of the week must be 0-7"),
        ("0 0 13 * 5#2", "UTC", "other day field"),
        ("0 0 * * 1,5L", "UTC", "cannot be listed"),
        ("0 0 1,,2 * *", "UTC", "not a value, a range or a step"),
        ("0 0 ²W * *", "UTC", "day of the month"),
        ("H 0 * * *", "UTC", "drawn at random"),
        ("0 0 0 1 1 * 2030-2028", "UTC", "backwards"),
        ("CRON_TZ=Asia/Tokyo 0 0 * * *", "UTC", "`timezone`"),
        ("@daily", "Berlin", "did you mean 'Europe/Berlin'"),
        ("@daily", "Europe/Berln", "did you mean 'Europe/Berlin'"),
        ("@daily", "+02:00", "give an IANA name"),
        ("@daily", "localtime", "not a time zone"),
    ],
)
def test_what_is_refused_names_its_cause(cron, timezone, cause):
    with pytest.raises(BadInput, match=cause):
        firings(cron, timezone=timezone)


def by_debians_rule(minutes, hours, follows_real_time, zone, start, end):
    """Goes through real time, as a cron daemon would."""
    step = timedelta(minutes=5)
    latest = (start - step).astimezone(zone).replace(tzinfo=None)
    while start < end:
        wall = start.astimezone(zone).replace(tzinfo=None)
        newly_passed = [latest + step * count for count in range(1, (wall - latest) // step + 1)]
        if any(
            local.minute in minutes and local.hour in hours
            for local in ([wall] if follows_real_time else newly_passed)
        ):
            yield int(start.timestamp() * 1000)
        latest, start = max(latest, wall), start + step


@pytest.mark.parametrize(
    ("timezone", "day"),
    [
        *(("America/New_York", day) for day in ("2027-03-14", "2027-11-07")),
        *(("Europe/Dublin", day) for day in ("2027-03-28", "2027-10-31")),
        *(("Australia/Lord_Howe", day) for day in ("2027-04-04", "2027-10-03")),
        *(("America/Santiago", day) for day in ("2025-04-06", "2025-09-07")),
        *(("Antarctica/Troll", day) for day in ("2027-03-28", "2027-10-31")),
        ("Pacific/Apia", "2011-12-30"),
    ],
)
def test_around_a_clock_change_it_fires_as_a_daemon_would_from_whenever_it_is_asked(timezone, day):
    start = datetime.fromisoformat(day).replace(tzinfo=UTC) - timedelta(days=1)
    end = start + timedelta(days=3)
    first, last = (int(time.timestamp() * 1000) for time in (start, end))
    minutes = {"0": [0], "15,45": [15, 45], "*/20": [0, 20, 40]}
    hours = {"0": [0], "1": [1], "2,23": [2, 23], "*/2": range(0, 24, 2)}
    for minute, hour in [(minute, hour) for minute in minutes for hour in hours]:
        cron = Cron(f"{minute} {hour} * * *", timezone)
        real = "*" in minute + hour
        expected = list(by_debians_rule(minutes[minute], hours[hour], real, ZoneInfo(timezone), start, end))

        assert list(takewhile(last.__gt__, cron.all_after(first - 1))) == expected
        for asked in range(first + 43_200_000, first + 129_600_000, 1_500_000):
            assert cron.after(asked) == next(firing for firing in expected if firing > asked)
        for before, firing in list(pairwise(expected))[::20]:
            assert cron.last_before(firing, expected[0]) == before
