import pytest

from tests.support.domain import at, end_attempt, history, new_schedule, tick


@pytest.mark.parametrize(
    ("second", "expected", "next_minute"), [(59.999, [], 1), (60, ["1 RUNNING"], 2), (90, ["1 RUNNING"], 2)]
)
def test_a_firing_that_is_due_has_one_execution_however_many_beats_see_it(second, expected, next_minute):
    schedule = new_schedule()
    tick(schedule, 0, second)
    tick(schedule, 0, second)
    assert (history(schedule), schedule.next_run) == (expected, at(next_minute))


@pytest.mark.parametrize(
    ("overlap", "meanwhile", "afterwards"),
    [
        ("skip", ["1 RUNNING", "2-3 SKIPPED"], ["1 SUCCESS", "2-3 SKIPPED"]),
        ("queue", ["1 RUNNING", "2 QUEUED", "3 QUEUED"], ["1 SUCCESS", "2 RUNNING", "3 QUEUED"]),
        ("allow", ["1 RUNNING", "2 RUNNING", "3 RUNNING"], ["1 SUCCESS", "2 RUNNING", "3 RUNNING"]),
    ],
)
def test_what_becomes_of_firings_that_overlap_an_execution(overlap, meanwhile, afterwards):
    schedule = new_schedule(overlap=overlap)
    for minute in (1, 2, 3):
        tick(schedule, minute)
    assert history(schedule) == meanwhile
    end_attempt(schedule, 3, 30)
    assert history(schedule) == afterwards


@pytest.mark.parametrize("overlap", ["queue", "allow"])
def test_a_firing_is_skipped_past_100_unfinished_executions(overlap):
    schedule = new_schedule(overlap=overlap)
    for minute in range(1, 103):
        tick(schedule, minute)
    assert (len(schedule.open), history(schedule)[-1]) == (100, "101-102 SKIPPED")


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, ["1-2 SKIPPED", "3 RUNNING"]),
        ({"missed": "skip"}, ["1-3 SKIPPED"]),
        ({"missed": "all"}, ["1 RUNNING"]),
        ({"missed": "all", "overlap": "allow"}, ["1 RUNNING", "2 RUNNING", "3 RUNNING"]),
        ({"missed": "all", "catch_up": "90s"}, ["1 SKIPPED", "2 RUNNING"]),
        ({"missed": "latest", "catch_up": "29s"}, ["1-3 SKIPPED"]),
    ],
)
def test_which_firings_run_after_downtime(keys, expected):
    schedule = new_schedule(**keys)
    tick(schedule, 3, 30, beat_since=at(3, 30))
    assert history(schedule) == expected


def test_with_missed_all_the_firings_run_one_at_a_time_and_ahead_of_new_ones():
    schedule = new_schedule(missed="all")
    for second in (30, 65, 70):
        tick(schedule, 2, second, beat_since=at(2, 30))
        end_attempt(schedule, 2, second + 1)
    assert history(schedule) == ["1 SUCCESS", "2 SUCCESS", "3 SUCCESS"]


@pytest.mark.parametrize(
    ("keys", "minute", "second", "expected"),
    [
        ({"missed": "skip", "task": None}, 2, 30, ["1 SUCCESS", "2 SUCCESS"]),
        ({"catch_up": 0}, 1, 0.5, ["1 RUNNING"]),
        ({"catch_up": 0}, 1, 2, ["1 SKIPPED"]),
    ],
)
def test_a_busy_beat_fires_late_within_catch_up(keys, minute, second, expected):
    schedule = new_schedule(**keys)
    tick(schedule, minute, second)
    assert history(schedule) == expected


@pytest.mark.parametrize(("minutes", "firings"), [(3, 3), (100, 100), (101, None)])
def test_missed_firings_share_one_record_which_counts_up_to_100(minutes, firings):
    schedule = new_schedule(missed="skip")
    tick(schedule, minutes, 30, beat_since=at(minutes, 30))
    assert [execution.firings for execution in schedule.unsaved_executions] == [firings]
    assert schedule.outcomes == {"SKIPPED": 1}


@pytest.mark.parametrize(
    ("keys", "minutes", "reason"),
    [
        ({"max_executions": 2}, [1, 2], "max_executions (2) was reached"),
        ({"cron": "0 3 0 1 1 2027"}, [3], "it has no more firings"),
        (
            {"start_date": "2027-01-01 00:02", "end_date": "2027-01-01 00:04"},
            [2, 3, 4],
            "it has no more firings before end_date",
        ),
    ],
)
def test_a_schedule_completes_with_its_last_firing(keys, minutes, reason):
    schedule = new_schedule(task=None, **keys)
    for minute in range(1, 7):
        tick(schedule, minute)
    assert history(schedule) == [f"{minute} SUCCESS" for minute in minutes]
    assert (schedule.status, schedule.reason) == ("COMPLETED", reason)


def test_skipped_firings_and_retries_do_not_count_towards_max_executions():
    schedule = new_schedule(max_executions=2)
    tick(schedule, 1)
    tick(schedule, 2)
    end_attempt(schedule, 2, 1, error="down")
    tick(schedule, 2, 6)
    end_attempt(schedule, 2, 7)
    tick(schedule, 3)
    tick(schedule, 4)
    assert (history(schedule), schedule.status) == (["1 SUCCESS", "2 SKIPPED", "3 RUNNING"], "ACTIVE")
    end_attempt(schedule, 4, 1)
    assert schedule.status == "COMPLETED"
