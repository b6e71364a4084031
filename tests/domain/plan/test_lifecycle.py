import pytest

from executor.domain.plan.control import reopen
from executor.domain.plan.lifecycle import bake_ends_at, seconds_left
from tests.support.domain import (
    MINUTE,
    NOW,
    SECOND,
    act_on_plan,
    advance,
    plan_in,
    ready_plan,
    request,
    running_plan,
    tally,
)


def with_canary(canary=None, rest=None, **keys):
    """Returns a running plan with two tenants in the open wave `canary`, and one in `rest`."""
    waves = [{"name": "canary", "size": 2, **(canary or {})}, {"name": "rest", **(rest or {})}]
    return running_plan(3, waves=waves, **keys)


def test_a_held_plan_opens_no_wave_until_it_is_started():
    plan = ready_plan(waves=[{"name": "canary", "size": 1}])
    advance(plan, "pending", "pending")
    assert (plan.status, plan.open_until) == ("READY", 0)
    act_on_plan(plan, "start", "pending", "pending")
    advance(plan, "pending", "pending")
    assert (plan.status, plan.open_until) == ("RUNNING", 1)


@pytest.mark.parametrize(
    ("canary", "keys", "status", "open_waves"),
    [
        ("completed completed", {}, "RUNNING", 2),
        ("completed skipped", {}, "RUNNING", 2),
        ("completed cancelled", {}, "RUNNING", 2),
        ("completed failed", {"max_failures": 1}, "RUNNING", 2),
        ("completed in_stage", {}, "RUNNING", 1),
        ("completed held", {}, "RUNNING", 1),
        ("completed completed", {"rest": {"approve": True}}, "PAUSED", 1),
        # A wave that has proved nothing makes the next one wait for approval.
        ("skipped skipped", {}, "PAUSED", 1),
        ("cancelled superseded", {}, "PAUSED", 1),
        ("failed failed", {"max_failures": 2}, "PAUSED", 1),
        ("completed failed", {}, "FAILED", 1),
    ],
)
def test_whether_the_next_wave_opens(canary, keys, status, open_waves):
    plan = with_canary(**keys)
    advance(plan, canary, "pending")
    assert (plan.status, plan.opened) == (status, open_waves)
    assert plan.awaiting is (status == "PAUSED")


@pytest.mark.parametrize("action", ["pause", "cancel", "rollback"])
def test_no_wave_opens_after_a_person_has_stopped_the_plan(action):
    plan = with_canary()
    act_on_plan(plan, action, "completed in_stage", "pending")
    advance(plan, "completed completed", "pending")
    assert plan.opened == 1


@pytest.mark.parametrize(
    ("canary", "keys", "reason"),
    [
        ("completed completed", {"rest": {"approve": True}}, "the plan asks for approval of this wave"),
        ("skipped skipped", {}, "wave canary completed no Task that ran a stage"),
        ("cancelled cancelled", {}, "wave canary completed no Task"),
    ],
)
def test_a_wave_says_why_it_needs_approval_and_opens_once_it_has_it(canary, keys, reason):
    plan = with_canary(**keys)
    advance(plan, canary, "pending")
    assert plan.unsaved[-1].data == {"wave": "rest", "reason": reason}
    act_on_plan(plan, "approve", canary, "pending")
    advance(plan, canary, "pending")
    assert (plan.status, plan.opened) == ("RUNNING", 2)


@pytest.mark.parametrize(("after", "open_waves"), [(0, 1), (10 * MINUTE - 1, 1), (10 * MINUTE, 2)])
def test_the_next_wave_waits_for_the_bake(after, open_waves):
    plan = with_canary({"bake": "10m"})
    assert bake_ends_at(plan, tally("completed completed", "pending"), NOW) == NOW + 10 * MINUTE
    advance(plan, "completed completed", "pending", after=after)
    assert plan.opened == open_waves


@pytest.mark.parametrize(
    ("tasks", "action", "after", "status"),
    [
        ("completed completed", None, MINUTE - 1, "RUNNING"),
        ("completed completed", None, MINUTE, "COMPLETED"),
        ("completed completed", "pause", MINUTE, "PAUSED"),
        ("completed completed", "cancel", MINUTE - 1, "CANCELLED"),
        ("completed completed", "cancel", MINUTE, "COMPLETED"),
        ("completed cancelled", None, 0, "PARTIAL_FAILED"),
    ],
)
def test_a_plan_is_completed_only_after_its_last_bake(tasks, action, after, status):
    plan = running_plan(waves=[{"name": "all", "bake": "1m"}])
    if action:
        act_on_plan(plan, action, tasks)
    advance(plan, tasks, after=after)
    assert plan.status == status


@pytest.mark.parametrize(
    ("action", "tasks", "status"),
    [
        (None, "completed in_stage", "RUNNING"),
        (None, "completed held", "RUNNING"),
        (None, "completed completed", "COMPLETED"),
        (None, "completed skipped", "COMPLETED"),
        (None, "completed failed", "PARTIAL_FAILED"),
        (None, "completed dropped", "PARTIAL_FAILED"),
        (None, "completed cancelled", "PARTIAL_FAILED"),
        (None, "completed superseded", "PARTIAL_FAILED"),
        (None, "completed undid_itself", "PARTIAL_FAILED"),
        (None, "failed preflight_failed", "FAILED"),
        (None, "cancelled rolled_back", "FAILED"),
        (None, "completed undo_failed", "FAILED"),
        ("pause", "completed paused_with_plan", "PAUSED"),
        ("pause", "completed completed", "COMPLETED"),
        ("cancel", "cancelled cancel_requested", "RUNNING"),
        ("cancel", "completed cancelled", "CANCELLED"),
        ("cancel", "failed cancelled", "CANCELLED"),
        ("cancel", "completed completed", "COMPLETED"),
        ("rollback", "rolled_back rolling_back", "ROLLING_BACK"),
        ("rollback", "rolled_back cancelled_untouched", "ROLLED_BACK"),
        ("rollback", "rolled_back preflight_failed", "ROLLED_BACK"),
        ("rollback", "rolled_back undo_failed", "FAILED"),
        ("rollback", "rolled_back undo_dropped", "FAILED"),
    ],
)
def test_how_a_plan_ends(action, tasks, status):
    plan = running_plan()
    if action:
        act_on_plan(plan, action, "pending pending")
    advance(plan, tasks)
    assert plan.status == status
    assert plan.ended_at == (None if status in ("RUNNING", "PAUSED", "ROLLING_BACK") else NOW)


def test_a_rollback_does_not_end_before_it_has_reached_every_task():
    plan, _ = plan_in("rolling_back")
    advance(plan, "completed completed", idle=False)
    assert plan.status == "ROLLING_BACK"


def test_a_cancelled_plan_whose_writes_are_not_confirmed_is_not_called_completed():
    plan, _ = plan_in("cancelling")
    advance(plan, "completed completed", confirmed=False)
    assert plan.status == "CANCELLED"


@pytest.mark.parametrize(
    ("tasks", "status"),
    [
        ("completed completed", "COMPLETED"),
        ("rolled_back cancelled", "CANCELLED"),
        ("undo_failed cancelled", "FAILED"),
        ("completed failed", "PARTIAL_FAILED"),
    ],
)
def test_how_a_cancelled_plan_ends_after_an_action_on_some_of_its_tasks(tasks, status):
    plan, waves = plan_in("cancelled")
    reopen(plan, tally(*waves), request("retry"))
    assert (plan.status, plan.ended_at) == ("RUNNING", None)
    advance(plan, tasks)
    assert plan.status == status


TWO_WAVES = [{"name": "canary", "size": 10}, {"name": "rest"}]
OWN_BUDGET = [{"name": "canary", "size": 10, "max_failures": 4}, {"name": "rest"}]


@pytest.mark.parametrize(
    ("keys", "budgets"),
    [
        # None stands for the whole plan, which has 100 tenants.
        ({}, {}),
        ({"on_failure": "rollback"}, {}),
        ({"on_failure": "rollback_all"}, {0: 0}),
        ({"max_failures": 3}, {None: 3}),
        ({"max_failures": "29%"}, {None: 29, 0: 29}),
        ({"waves": TWO_WAVES}, {0: 0, 1: 0}),
        ({"waves": TWO_WAVES, "max_failures": 3}, {None: 3}),
        ({"waves": TWO_WAVES, "max_failures": "15%"}, {None: 15, 0: 1, 1: 13}),
        ({"waves": OWN_BUDGET}, {0: 4, 1: 0}),
        ({"waves": OWN_BUDGET, "max_failures": 3}, {None: 3, 0: 4}),
        ({"waves": OWN_BUDGET, "max_failures": "15%"}, {None: 15, 0: 4, 1: 13}),
    ],
)
def test_the_failure_budgets_of_the_plan_and_its_waves(keys, budgets):
    assert ready_plan(100, **keys).budgets == budgets


@pytest.mark.parametrize(
    ("tasks", "status"),
    [
        ("failed pending pending", "RUNNING"),
        ("failed cancelled pending", "RUNNING"),
        ("failed completed completed", "PARTIAL_FAILED"),
        ("failed failed in_stage", "RUNNING"),
        ("failed retried pending", "RUNNING"),
        ("failed failed pending", "FAILED"),
        ("failed failed completed", "FAILED"),
        ("preflight_failed dropped pending", "FAILED"),
        ("failed undid_itself pending", "FAILED"),
    ],
)
def test_one_failure_over_the_budget_fails_the_plan_once_started_tasks_have_ended(tasks, status):
    plan = running_plan(3, max_failures=1)
    advance(plan, tasks)
    assert plan.status == status


def test_a_plan_says_which_budget_it_has_exceeded():
    plan = with_canary()
    advance(plan, "completed failed", "pending")
    assert plan.unsaved[-1].data["reason"] == "1 failed in wave canary, and max_failures allows 0"


@pytest.mark.parametrize(
    ("max_failures", "action", "status"),
    [(0, None, "ROLLING_BACK"), (1, None, "RUNNING"), (0, "pause", "PAUSED"), (0, "cancel", "RUNNING")],
)
def test_when_rollback_all_undoes_the_whole_plan(max_failures, action, status):
    plan = running_plan(on_failure="rollback_all", max_failures=max_failures)
    if action:
        act_on_plan(plan, action, "in_stage in_stage")
    advance(plan, "undoing_itself in_stage", idle=False)
    assert plan.status == status


def test_rollback_all_never_undoes_a_plan_that_was_once_cancelled():
    plan = running_plan(on_failure="rollback_all")
    act_on_plan(plan, "cancel", "in_stage pending")
    advance(plan, "cancelled cancelled")
    reopen(plan, tally("cancelled cancelled"), request("retry"))
    advance(plan, "undid_itself cancelled")
    assert plan.status == "CANCELLED"


def test_the_time_left_is_given_only_when_the_pace_alone_decides_it():
    later = NOW + 10 * SECOND
    assert seconds_left(running_plan(3), tally("completed in_stage pending"), later) == 20
    assert seconds_left(running_plan(3), tally("in_stage in_stage pending"), later) is None
    assert seconds_left(with_canary(), tally("completed in_stage", "pending"), later) is None
