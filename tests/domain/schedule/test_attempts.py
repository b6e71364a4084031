import pytest

from executor.domain.schedule.attempts import adopt, begin_reopening, next_look
from tests.support.domain import A_PLAN, MINUTE, SECOND, at, end_attempt, history, new_schedule, tick

WITH_A_PLAN = {"plan": A_PLAN, "task": None}


def fired(**keys):
    """Returns a schedule that has just fired at minute 1, and fires next a day later."""
    schedule = new_schedule(cron="1 0 * * *", **keys)
    tick(schedule, 1)
    return schedule


@pytest.mark.parametrize(
    ("keys", "waits"),
    [
        ({}, [5, 10, 20]),
        ({"retry": {"max_retries": 0}}, []),
        ({"retry": {"max_retries": 6}}, [5, 10, 20, 40, 60, 60]),
        ({"retry": {"max_retries": 2, "delay": 1, "multiplier": 3}}, [1, 3]),
    ],
)
def test_a_failed_attempt_is_retried_with_back_off_and_no_jitter(keys, waits):
    schedule, second = fired(**keys), 0
    for wait in waits:
        end_attempt(schedule, 1, second, error="down")
        second += wait
        tick(schedule, 1, second - 0.001)
        assert history(schedule) == ["1 RETRYING"]
        tick(schedule, 1, second)
        assert history(schedule) == ["1 RUNNING"]
    end_attempt(schedule, 1, second, error="down")
    assert history(schedule) == ["1 FAILED"]
    assert (schedule.last_duration_ms, schedule.consecutive_failures) == (second * SECOND, 1)


@pytest.mark.parametrize(
    ("keys", "second", "result", "status"),
    [
        ({}, 9, {}, "SUCCESS"),
        ({}, 10, {}, "SUCCESS"),
        ({}, 9, {"error": "down"}, "RETRYING"),
        ({}, 9, {"error": "revoked", "final": True}, "FAILED"),
        ({}, 10, {"error": "no result"}, "RETRYING"),
        ({}, 10, {"error": "revoked", "final": True}, "RETRYING"),
        ({"retry": {"max_retries": 0}}, 9, {"error": "down"}, "FAILED"),
        ({"retry": {"max_retries": 0}}, 10, {"error": "no result"}, "TIMEOUT"),
        (WITH_A_PLAN, 9, {"error": "the plan is FAILED"}, "RETRYING"),
        (WITH_A_PLAN, 10, {"error": "the plan is CANCELLED"}, "TIMEOUT"),
    ],
)
def test_how_an_attempt_with_a_time_out_of_ten_seconds_ends(keys, second, result, status):
    schedule = fired(timeout=10, **keys)
    end_attempt(schedule, 1, second, **result)
    assert history(schedule) == [f"1 {status}"]


@pytest.mark.parametrize(("keys", "deadline"), [({}, at(61)), (WITH_A_PLAN, None)])
def test_by_default_a_task_has_an_hour_and_a_plan_has_no_time_out(keys, deadline):
    assert fired(**keys).open[0].deadline == deadline


@pytest.mark.parametrize(
    ("errors", "status"),
    [(["down"], "ACTIVE"), (["down", "down"], "FAILED"), (["down", None, "down"], "ACTIVE")],
)
def test_a_schedule_fails_after_so_many_failures_in_a_row(errors, status):
    schedule = new_schedule(max_consecutive_failures=2, retry={"max_retries": 0})
    for minute, error in enumerate(errors, 1):
        tick(schedule, minute)
        end_attempt(schedule, minute, 1, error=error)
    assert schedule.status == status
    assert (schedule.next_run is None) is (status == "FAILED")


def test_a_schedule_that_fails_skips_what_is_queued():
    schedule = new_schedule(max_consecutive_failures=1, overlap="queue")
    tick(schedule, 2)
    end_attempt(schedule, 2, 1, error="revoked", final=True)
    assert history(schedule) == ["1 FAILED", "2 SKIPPED"]


@pytest.mark.parametrize(
    ("catch_up", "waited", "status", "executions"),
    [
        ("5m", 300, "RUNNING", 1),
        ("5m", 301, "SKIPPED", 0),
        ("1s", 60, "RUNNING", 1),
        ("1s", 61, "SKIPPED", 0),
    ],
)
def test_a_plan_waits_for_a_worker_for_catch_up_and_at_least_a_minute(catch_up, waited, status, executions):
    schedule = fired(catch_up=catch_up, **WITH_A_PLAN)
    tick(schedule, 1, waited)
    assert (history(schedule), schedule.execution_count) == ([f"1 {status}"], executions)


def test_a_plan_that_has_been_submitted_may_take_longer_than_catch_up():
    schedule = fired(**WITH_A_PLAN)
    adopt(schedule, schedule.open[0], "p", at(1))
    tick(schedule, 120)
    assert history(schedule) == ["1 RUNNING"]


@pytest.mark.parametrize(("reopening", "status"), [(False, "FAILED"), (True, "RUNNING")])
def test_a_late_retry_is_given_up_unless_a_worker_has_begun_it(reopening, status):
    schedule = fired(**WITH_A_PLAN)
    adopt(schedule, schedule.open[0], "p", at(1))
    end_attempt(schedule, 1, 1, error="the plan is FAILED")
    tick(schedule, 1, 6)
    if reopening:
        begin_reopening(schedule, schedule.open[0], at(1, 7))
    tick(schedule, 120)
    assert history(schedule) == [f"1 {status}"]


@pytest.mark.parametrize(("running_for", "wait"), [(0, 200), (4 * SECOND, SECOND), (MINUTE, 5 * SECOND)])
def test_an_attempt_is_checked_less_often_as_it_goes_on(running_for, wait):
    now = at(1) + running_for
    assert next_look(fired(), now) == now + wait
