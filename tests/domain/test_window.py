"""When a window opens, and how its parts may be written."""

from datetime import UTC, datetime
from itertools import islice

import pytest

from executor.domain.freeze import is_within
from executor.domain.schedule.cron import Cron
from executor.domain.window import EVERY_DAY, Window, parse_days, parse_start, parse_time


def millis(text):
    return round(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() * 1000)


def openings(start, end, since, count=1, days="daily", zone="UTC", cutoff=0):
    window = Window(parse_start(start), parse_time(end), parse_days(days), zone, cutoff)
    return [
        " ".join(f"{datetime.fromtimestamp(time / 1000, UTC):%a %H:%M}" for time in opening)
        for opening in islice(window.openings(millis(since)), count)
    ]


@pytest.mark.parametrize(
    ("written", "hours"),
    [("1:00", 1), (" 01:30 ", 1.5), ("24:00", 24), ("5", 5), ("9PM", 21), ("12:30 am", 0.5), ("2:00:00", 2)],
)
def test_a_time_is_read_as_people_write_it(written, hours):
    assert parse_time(written) == hours * 3600


@pytest.mark.parametrize("written", ["", "24:01", "25:00", "1:60", "1:5", "60", "13pm", "1.30", None, "noon"])
def test_what_is_no_time_is_refused(written):
    with pytest.raises(ValueError, match="is not a time of day"):
        parse_time(written)


@pytest.mark.parametrize(
    ("written", "days"),
    [
        ("Mon", (0,)),
        (["monday", "Thurs"], (0, 3)),
        ("mon - fri", (0, 1, 2, 3, 4)),
        ("fri-mon", (0, 4, 5, 6)),
        ("sat; SUN, sat", (5, 6)),
        ("weekends", (5, 6)),
        ("daily", EVERY_DAY),
    ],
)
def test_days_are_read_as_people_write_them(written, days):
    assert parse_days(written) == days


@pytest.mark.parametrize("written", ["", [], None, "t", "mon-", "mon-tue-wed", "1-5", "mondays"])
def test_what_is_no_day_is_refused(written):
    with pytest.raises(ValueError, match="day"):
        parse_days(written)


def test_a_window_across_midnight_belongs_to_the_day_on_which_it_opens():
    saturday_night = "2027-01-09T01:00"

    assert openings("22:00", "02:00", saturday_night, 2, days="fri") == ["Fri 22:00 Sat 02:00"] * 2


def test_the_cutoff_shortens_a_window_but_leaves_no_gap_between_whole_days():
    assert openings("01:00", "05:00", "2027-01-04T04:45", cutoff=900) == ["Tue 01:00 Tue 04:45"]
    assert openings("00:00", "24:00", "2027-01-04", 2, days="sat-sun", cutoff=900) == [
        "Sat 00:00 Sun 00:00",
        "Sun 00:00 Sun 23:45",
    ]


@pytest.mark.parametrize("since", ["2027-03-27T12:00", "2027-10-30T12:00"])
def test_a_window_opens_when_a_schedule_would_fire_as_the_clocks_change(since):
    window = Window(parse_start("02:30"), parse_time("05:00"), EVERY_DAY, "Europe/Berlin", 0)

    opens = [opening.opens for opening in islice(window.openings(millis(since)), 3)]

    assert opens == list(islice(Cron("30 2 * * *", "Europe/Berlin").all_after(millis(since)), 3))


def test_a_window_in_the_skipped_hour_misses_that_night_and_one_in_the_repeated_hour_opens_once():
    berlin = {"zone": "Europe/Berlin"}

    assert openings("02:00", "02:45", "2027-03-27T12:00", **berlin) == ["Mon 00:00 Mon 00:45"]
    assert openings("02:00", "02:45", "2027-10-30T12:00", 2, **berlin) == [
        "Sun 00:00 Sun 00:45",
        "Mon 01:00 Mon 01:45",
    ]


@pytest.mark.parametrize(
    ("pattern", "wider", "within"),
    [
        ("eu-1", "eu-*", True),
        ("eu-*", "eu-*", True),
        ("eu-[ab]*-prod", "eu-*", True),
        ("eu-a", "eu-[ab]", True),
        ("eu-[ab]", "eu-?", True),
        ("eu-*", "eu-?", False),
        ("e*", "eu-*", False),
        ("*", "eu-*", False),
        ("eu?1", "eu-*", False),
        ("eu-[!a]", "eu-[ab]", False),
        ("us-1", "eu-*", False),
    ],
)
def test_a_pattern_is_within_another_only_if_it_can_match_nothing_more(pattern, wider, within):
    assert is_within(pattern, wider) is within
