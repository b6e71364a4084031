import pytest

from executor import Refused
from executor.domain.schedule import control
from executor.domain.schedule.attempts import adopt
from tests.support.domain import (
    A_PLAN,
    asked,
    at,
    end_attempt,
    history,
    new_schedule,
    schedule_spec,
    table,
    tick,
)

KEYS = {"max_consecutive_failures": 1}


def schedule_in(status):
    schedule = new_schedule(**KEYS)
    tick(schedule, 1)
    end_attempt(schedule, 1, 1, error="revoked" if status == "FAILED" else None, final=True)
    if stop := {"PAUSED": control.pause, "COMPLETED": control.complete, "CANCELLED": control.cancel}.get(
        status
    ):
        stop(schedule, asked(1, 2))
    assert schedule.status == status
    return schedule


def outcome(status, action):
    """Returns the new status, `no` for a refusal, or `.` if the action is accepted and changes nothing."""
    schedule, act = schedule_in(status), getattr(control, action)
    before = schedule.copy()
    try:
        act(schedule, asked(1, 30))
    except Refused:
        assert schedule == before
        return "no"
    if schedule == before:
        return "."
    if action == "trigger":
        assert (schedule.status, history(schedule)[-1]) == (status, "1.5 RUNNING")
        return "runs"
    once = schedule.copy()
    act(schedule, asked(1, 31))
    assert schedule == once, "the repeat has recorded something"
    return schedule.status


@table("""
               pause   resume  complete   cancel     trigger
    ACTIVE     PAUSED  .       COMPLETED  CANCELLED  runs
    PAUSED     .       ACTIVE  COMPLETED  CANCELLED  runs
    FAILED     .       ACTIVE  COMPLETED  CANCELLED  runs
    COMPLETED  .       no      .          no         no
    CANCELLED  .       no      no         .          no
""")
def test_what_each_action_does_and_that_its_repeat_records_nothing(row, expected):
    assert {action: outcome(row, action) for action in expected} == expected


@table("""
               same       described  retimed    enabled  disabled
    ACTIVE     ACTIVE     ACTIVE     ACTIVE     ACTIVE   PAUSED
    PAUSED     PAUSED     PAUSED     PAUSED     ACTIVE   PAUSED
    FAILED     FAILED     FAILED     FAILED     ACTIVE   FAILED
    COMPLETED  COMPLETED  COMPLETED  ACTIVE     ACTIVE   COMPLETED
    CANCELLED  CANCELLED  CANCELLED  CANCELLED  ACTIVE   CANCELLED
""")
def test_the_status_after_a_schedule_is_added_again(row, expected):
    def added_again(enabled=None, **keys):
        schedule = schedule_in(row)
        control.update(schedule, schedule_spec(**KEYS, **keys), None, enabled, asked(1, 30))
        return schedule.status

    assert expected == {
        "same": added_again(),
        "described": added_again(description="new"),
        "retimed": added_again(cron="@hourly"),
        "enabled": added_again(enabled=True),
        "disabled": added_again(enabled=False),
    }


def test_adding_a_schedule_again_unchanged_records_nothing():
    schedule = new_schedule()
    control.update(schedule, schedule_spec(), None, None, asked(5))
    assert schedule == new_schedule()


@pytest.mark.parametrize(("max_executions", "status"), [(1, "COMPLETED"), (2, "COMPLETED"), (3, "ACTIVE")])
def test_a_higher_max_executions_brings_a_completed_schedule_back(max_executions, status):
    schedule = new_schedule(task=None, max_executions=2)
    tick(schedule, 2)
    control.update(schedule, schedule_spec(task=None, max_executions=max_executions), None, None, asked(3))
    assert schedule.status == status


def test_a_triggered_execution_counts_towards_max_executions():
    schedule = new_schedule(max_executions=1)
    control.trigger(schedule, asked(0, 30))
    assert schedule.next_run is None
    with pytest.raises(Refused, match="has reached max_executions"):
        control.trigger(schedule, asked(0, 31))


@pytest.mark.parametrize("status", ["PAUSED", "FAILED"])
def test_a_resumed_schedule_goes_on_from_its_next_firing_and_replays_nothing(status):
    schedule = schedule_in(status)
    control.resume(schedule, asked(5, 30))
    tick(schedule, 6)
    assert history(schedule)[1:] == ["6 RUNNING"]
    assert (schedule.consecutive_failures, schedule.reason) == (0, None)


@pytest.mark.parametrize(
    ("keys", "expected", "next_minute"),
    [
        ({"description": "new"}, [], 1),
        ({"end_date": "2028-01-01"}, [], 1),
        ({"cron": "*/10 * * * *"}, ["1-2 SKIPPED"], 10),
        ({"timezone": "Europe/Berlin"}, ["1-2 SKIPPED"], 3),
    ],
)
def test_firings_that_are_due_stay_due_unless_the_cron_or_the_zone_changes(keys, expected, next_minute):
    schedule = new_schedule()
    control.update(schedule, schedule_spec(**keys), None, None, asked(2, 30))
    assert (history(schedule), schedule.next_run) == (expected, at(next_minute))


@pytest.mark.parametrize("stop", [control.pause, control.complete, control.cancel, control.delete])
def test_stopping_skips_what_has_not_begun_and_lets_the_rest_go_on(stop):
    schedule = new_schedule(plan=A_PLAN, task=None, overlap="allow")
    tick(schedule, 2)
    adopt(schedule, schedule.open[0], "p", at(2))
    stop(schedule, asked(3, 30))
    assert history(schedule) == ["1 RUNNING", "2 SKIPPED", "3 SKIPPED"]


def test_after_a_pause_only_an_execution_that_is_triggered_later_has_retries():
    schedule = new_schedule()
    tick(schedule, 1)
    control.pause(schedule, asked(1, 1))
    end_attempt(schedule, 1, 2, error="down")
    control.trigger(schedule, asked(2))
    end_attempt(schedule, 2, 1, error="down")
    assert history(schedule) == ["1 FAILED", "2 RETRYING"]


@pytest.mark.parametrize(
    ("keys", "key", "why"),
    [
        ({"end_date": "2026-12-31"}, "end_date", "its first firing would come after end_date"),
        ({"cron": "0 0 0 1 1 2026"}, "cron", "its last firing comes before now"),
        ({"cron": "0 0 0 1 1 2028", "start_date": "2029-01-01"}, "cron", "comes before start_date"),
        ({"cron": "0/90 * * * *"}, "cron", "cannot fire every 90 minutes"),
    ],
)
def test_a_timing_that_cannot_do_what_it_says_is_refused(keys, key, why):
    with pytest.raises(control.BadTiming, match=why) as refusal:
        new_schedule(**keys)
    assert refusal.value.key == key
