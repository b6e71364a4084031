import pytest

from executor import Refused
from executor.domain.plan.control import allow_for_tasks, allowed, approve, touches, update
from executor.domain.request import Action
from tests.support.domain import (
    act_on_plan,
    advance,
    events_since,
    plan_in,
    request,
    running_plan,
    table,
    tally,
)


def outcome(state, action):
    """Returns the plan's new status, or `noted` if it records the action and keeps its status.

    It is `no` if the action is refused, and `.` if the action is accepted and changes nothing.
    """
    plan, waves = plan_in(state)
    before = plan.copy()
    try:
        act_on_plan(plan, action, *waves)
    except Refused:
        assert plan == before
        return "no"
    if plan == before:
        return "."
    once = plan.copy()
    act_on_plan(plan, action, *waves)
    assert plan == once, "the repeat has recorded something"
    return "noted" if plan.status is before.status else plan.status


@table("""
                       start    approve  pause   resume   cancel  rollback      update
    ready              RUNNING  no       no      no       noted   no            noted
    running            .        no       PAUSED  .        noted   ROLLING_BACK  noted
    paused             .        no       .       RUNNING  noted   ROLLING_BACK  noted
    awaiting_approval  .        RUNNING  noted   no       noted   ROLLING_BACK  noted
    cancelling         no       no       no      no       .       ROLLING_BACK  noted
    rolling_back       no       no       no      no       no      .             noted
    completed          no       no       no      no       no      ROLLING_BACK  no
    partly_failed      no       no       no      no       no      ROLLING_BACK  noted
    failed             no       no       no      no       no      ROLLING_BACK  noted
    over_budget        no       no       no      no       no      ROLLING_BACK  noted
    cancelled          no       no       no      no       .       ROLLING_BACK  no
    rolled_back        no       no       no      no       no      .             no
""")
def test_what_each_action_does_and_that_its_repeat_records_nothing(row, expected):
    assert {action: outcome(row, action) for action in expected} == expected


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ("ready", "start cancel update"),
        ("running", "pause cancel rollback update"),
        ("running_failing", "pause cancel retry rollback update"),
        ("paused", "resume cancel rollback update"),
        ("awaiting_approval", "approve pause cancel rollback update"),
        ("cancelling", "rollback update"),
        ("rolling_back", "update"),
        ("completed", "rollback"),
        ("partly_failed", "retry rollback update"),
        ("failed", "retry rollback update"),
        ("cancelled", "rollback"),
        ("rolled_back", ""),
        ("rollback_failed", "retry rollback update"),
    ],
)
def test_which_actions_are_offered(state, expected):
    plan, waves = plan_in(state)
    assert allowed(plan, tally(*waves)) == expected.split()


@table("""
                  pause  resume  cancel  retry  rollback  drop
    running       yes    yes     yes     yes    yes       yes
    completed     yes    yes     yes     yes    yes       yes
    cancelling    no     no      yes     no     yes       yes
    cancelled     yes    yes     yes     yes    yes       yes
    rolling_back  no     no      no      yes    yes       yes
""")
def test_which_actions_the_plan_lets_through_to_its_tasks(row, expected):
    plan, waves = plan_in(row)

    def answer(action):
        try:
            allow_for_tasks(plan, tally(*waves), Action(action))
        except Refused:
            return "no"
        return "yes"

    assert {action: answer(action) for action in expected} == expected


@pytest.mark.parametrize(
    ("state", "action", "message"),
    [
        ("completed", "pause", "Plan p is COMPLETED, so `pause` does not apply. Allowed: rollback."),
        ("rolled_back", "start", "Plan p is ROLLED_BACK, so `start` does not apply. Allowed: nothing."),
        ("cancelling", "pause", "Plan p is being cancelled, so `pause` does not apply."),
        ("awaiting_approval", "resume", "Plan p is PAUSED until wave rest is approved, so"),
        ("rollback_failed", "resume", "Plan p is FAILED in its rollback, so"),
    ],
)
def test_a_refusal_gives_the_state_and_what_is_allowed(state, action, message):
    plan, waves = plan_in(state)
    with pytest.raises(Refused) as refusal:
        act_on_plan(plan, action, *waves)
    assert str(refusal.value).startswith(message)


@pytest.mark.parametrize("action", ["cancel", "rollback"])
def test_asking_again_can_add_force_or_terminate_but_not_take_them_back(action):
    plan = running_plan()
    version = plan.version
    for flags in ({"terminate": True}, {}, {"force": True}, {"terminate": True}, {}):
        act_on_plan(plan, action, "in_stage pending", **flags)
    assert plan.version == version + 2
    assert (plan.directive.force, plan.directive.terminate) == (True, True)


def test_a_failed_rollback_can_be_started_again():
    plan, waves = plan_in("rollback_failed")
    act_on_plan(plan, "rollback", *waves)
    assert plan.status == "ROLLING_BACK"


def test_an_approval_does_not_lift_a_persons_pause():
    plan, waves = plan_in("awaiting_approval")
    act_on_plan(plan, "pause", *waves)
    act_on_plan(plan, "approve", *waves)
    advance(plan, *waves)
    assert (plan.status, plan.opened) == ("PAUSED", 1)
    act_on_plan(plan, "resume", *waves)
    advance(plan, *waves)
    assert (plan.status, plan.opened) == ("RUNNING", 2)


def test_approving_a_wave_by_name_approves_only_that_wave():
    plan = running_plan(3, waves=[{"name": name, "size": 1, "approve": name != "a"} for name in "abc"])
    waves = ("completed", "pending", "pending")
    advance(plan, *waves)
    version = plan.version
    approve(plan, tally(*waves), request("approve"), 0)
    with pytest.raises(Refused, match=r"Wave c does not wait for approval yet\. Allowed: approve --wave b"):
        approve(plan, tally(*waves), request("approve"), 2)
    assert plan.version == version
    approve(plan, tally(*waves), request("approve"), 1)
    assert events_since(plan, version) == ["PlanApproved"]


@pytest.mark.parametrize(("max_failures", "status"), [(1, "FAILED"), (2, "RUNNING")])
def test_a_budget_that_is_raised_far_enough_reopens_the_plan(max_failures, status):
    plan = running_plan(3, max_failures=0)
    advance(plan, "failed failed pending")
    update(plan, tally("failed failed pending"), request("update"), {"max_failures": max_failures})
    assert plan.status == status


def test_how_many_tenants_each_action_would_reach():
    counts = tally("completed failed in_stage held pending pending rolling_back")
    assert touches(running_plan(7), counts) == {
        "pause": 3,
        "cancel": 4,
        "retry": 1,
        "rollback": 4,
        "update": 4,
    }
