"""A tenant starts only inside its own window, and holds nothing meanwhile."""

import pytest

from chaos.checker.leaks import leaked
from executor import PlanStatus, TaskStatus
from executor.engine.admit import admit
from executor.ledger.errors import Outdated
from tests.support.bench import end_retention, probe, probed
from tests.support.clock import at
from tests.support.plans import event_types, plan, stage
from tests.support.windows import (
    LONDON,
    NEW_YORK,
    NIGHT,
    TOKYO,
    assert_holds_nothing,
    blockers,
    nightly,
    started,
)

pytestmark = pytest.mark.usefixtures("clock")


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"max_concurrency": 1},
        {"max_concurrency_per": {"db": 1}},
        {"queue": "{{ tenant.db }}"},
        {"priority": "urgent"},
    ],
    ids=str,
)
def test_each_tenant_starts_in_its_own_night(bench, clock, keys):
    clock.queue_names = ["one"]
    plan_id = bench.ended(nightly(LONDON, NEW_YORK, TOKYO, TOKYO, **keys))
    assert started(bench) == []

    for time, so_far in [(at(16), "t2 t3"), (at(0.99, 1), "t2 t3"), (at(1, 1), "t2 t3 t0")]:
        clock.set(time)
        bench.drain()
        assert started(bench) == so_far.split()
        assert_holds_nothing(bench, plan_id)
    clock.set(at(6, 1))
    bench.drain()

    done = bench.client.status(plan_id)
    assert done.status is PlanStatus.COMPLETED
    assert leaked({key: bench.redis.ttl(key) > 0 for key in bench.redis.keys("executor:[ap]*")}, [done]) == []


def test_an_urgent_fix_goes_straight_through_a_sleeping_tenant(bench):
    sleeping = bench.ended(nightly(LONDON))

    fix = bench.ended(plan(*probed("fix"), on_conflict="reject"))

    assert (bench.status(fix), bench.statuses(sleeping)) == (PlanStatus.COMPLETED, [TaskStatus.PENDING])


def test_tenants_of_windows_that_open_together_start_in_their_order(bench, clock):
    bench.ended(nightly(*[LONDON, "UTC", "Africa/Abidjan"] * 70, max_concurrency=300))

    clock.set(at(1, 1))
    bench.drain()

    assert started(bench) == [f"t{number}" for number in range(210)]


def test_no_task_starts_after_the_cutoff_but_a_begun_one_finishes(bench, clock):
    clock.set(at(4.7, 1))
    window = {**NIGHT, "cutoff": "15m"}
    plan_id = bench.submit(nightly(LONDON, LONDON, stages=probed("a", "b"), window=window, max_concurrency=1))
    bench.run(*bench.take())

    clock.set(at(4.76, 1))
    bench.drain()

    assert bench.statuses(plan_id) == [TaskStatus.COMPLETED, TaskStatus.PENDING]
    assert_holds_nothing(bench, plan_id)


def test_a_message_that_waited_in_the_broker_past_the_closing_starts_nothing(bench, clock):
    clock.set(at(4.9, 1))
    plan_id = bench.submit(nightly(LONDON))
    [message] = bench.take()

    clock.set(at(5, 1))

    assert bench.run(message) == "requeued"
    assert (bench.drain(), started(bench)) == ([], [])
    assert_holds_nothing(bench, plan_id)


def test_the_first_commit_is_refused_if_the_window_has_closed_since_the_claim(bench, clock):
    clock.set(at(5 - 3 / 3600, 1))
    bench.submit(nightly(LONDON))
    commit = bench.begin(*bench.take())

    clock.set(at(5, 1))

    with pytest.raises(Outdated):
        bench.system.tasks.commit(commit, "token")


def test_a_task_that_has_only_passed_its_preflight_goes_back_and_frees_its_tenant(bench, clock):
    clock.set(at(4.9, 1))
    plan_id = bench.submit(nightly(LONDON, preflight=[probe("look", reads=True)]))
    bench.run(*bench.take())

    clock.set(at(5, 1))
    bench.drain()

    assert event_types(bench.client, plan_id)[-1] == "TaskRequeued"
    assert_holds_nothing(bench, plan_id)
    clock.set(at(1, 2))
    bench.drain()
    assert bench.ran() == ["look", "look", "a"]


def test_a_retry_waits_for_the_window_and_a_rollback_does_not(bench, clock):
    clock.set(at(1, 1))
    bench.fail("a", "t0")
    plan_id = bench.ended(nightly(LONDON, LONDON, stages=[stage("a", probe("a"), rollback=[probe("undo")])]))
    clock.set(at(12, 1))
    bench.probes.clear()

    bench.client.retry(plan_id)
    bench.client.rollback(plan_id, tenants=["t1"])
    bench.drain()

    assert bench.statuses(plan_id) == [TaskStatus.PENDING, TaskStatus.ROLLED_BACK]
    assert blockers(bench, plan_id) == [("window", 1)]
    clock.set(at(1, 2))
    bench.drain()
    assert bench.task(plan_id).status is TaskStatus.COMPLETED


def test_a_task_that_was_paused_half_way_resumes_outside_its_window(bench, clock):
    clock.set(at(1, 1))
    plan_id = bench.submit(nightly(LONDON, stages=probed("a", "b")))
    bench.once("a", lambda: bench.client.pause(plan_id))
    bench.drain()
    clock.set(at(12, 1))

    bench.client.resume(plan_id)
    bench.drain()

    assert bench.status(plan_id) is PlanStatus.COMPLETED


def test_a_freed_tenant_is_not_handed_to_a_waiter_whose_window_has_closed(bench, clock):
    clock.set(at(4.9, 1))
    bench.submit(plan(*probed("holder")))
    [holding] = bench.take()
    late, next_in_line = bench.submit(nightly(LONDON)), bench.submit(plan(*probed("next")))

    clock.set(at(5, 1))
    bench.run(holding)

    assert bench.client.tenant("t0").held_by == next_in_line
    bench.drain()
    assert bench.ran() == ["holder", "next"]
    assert_holds_nothing(bench, late)


def test_a_held_tenant_is_not_skipped_before_its_window_opens(bench, clock):
    bench.submit(plan(*probed("holder")))
    [holding] = bench.take()
    plan_id = bench.ended(nightly(LONDON, on_conflict="skip"))
    bench.run(holding)

    clock.set(at(1, 1))
    bench.drain()

    assert bench.status(plan_id) is PlanStatus.COMPLETED


def test_sleeping_tenants_take_no_rate_token(bench, clock):
    clock.set(at(16))

    bench.ended(nightly(LONDON, LONDON, TOKYO, rate="1/h"))

    assert started(bench) == ["t2"]


def test_a_wave_waits_for_all_its_nights_and_the_next_for_its_own(bench, clock):
    waves = [{"name": "canary", "size": 1, "bake": "1h"}, {"name": "rest"}]
    plan_id = bench.ended(nightly(LONDON, TOKYO, LONDON, waves=waves))
    assert blockers(bench, plan_id) == [("wave", 2), ("window", 1)]

    for time, so_far in [(at(16), ""), (at(1, 1), "t0"), (at(2.1, 1), "t0 t2"), (at(16, 1), "t0 t2 t1")]:
        clock.set(time)
        bench.drain()
        assert started(bench) == so_far.split()


@pytest.mark.parametrize("chosen", [{}, {"tenants": ["t0"]}], ids=str)
def test_a_pause_outlasts_the_opening(bench, clock, chosen):
    plan_id = bench.ended(nightly(LONDON))
    bench.client.pause(plan_id, **chosen)
    clock.set(at(1, 1))
    assert bench.drain() == []

    bench.client.resume(plan_id, **chosen)
    bench.drain()

    assert bench.status(plan_id) is PlanStatus.COMPLETED


@pytest.mark.parametrize(("action", "status"), [("cancel", "CANCELLED"), ("rollback", "ROLLED_BACK")])
def test_a_sleeping_plan_is_stopped_at_once_and_leaves_no_key(bench, clock, action, status):
    clock.set(at(16))
    plan_id = bench.ended(nightly(TOKYO, LONDON, NEW_YORK, max_concurrency_per={"db": 1}))

    getattr(bench.client, action)(plan_id)
    bench.drain()

    assert bench.status(plan_id) == status
    assert bench.redis.keys("*asleep*") + bench.redis.keys("*alarms") == []
    assert_holds_nothing(bench, plan_id)


def stopped_by_its_budget(bench, clock):
    clock.set(at(16))
    bench.fail("a", "t0")
    plan_id = bench.ended(nightly(TOKYO, LONDON, max_failures=0))
    assert bench.status(plan_id) is PlanStatus.FAILED
    return plan_id


def test_a_budget_ends_a_plan_with_sleepers_and_a_larger_one_lets_them_start_weeks_later(bench, clock):
    plan_id = stopped_by_its_budget(bench, clock)
    clock.set(at(1, 25))
    assert bench.drain() == []

    bench.client.update(plan_id, max_failures=1)
    bench.drain()

    assert bench.statuses(plan_id) == [TaskStatus.FAILED, TaskStatus.COMPLETED]


def test_the_sweep_deletes_sleepers_and_openings(bench, clock):
    plan_id = stopped_by_its_budget(bench, clock)

    end_retention(bench, plan_id)

    assert bench.redis.keys(f"*:{plan_id}*") + bench.redis.keys("*alarms") == []


def test_a_restored_plan_keeps_its_windows(bench, clock):
    plan_id = stopped_by_its_budget(bench, clock)
    [archived] = bench.client.archive(plan_id)
    bench.client.restore(archived.file)

    bench.client.update(plan_id, max_failures=1)
    bench.drain()

    assert blockers(bench, plan_id) == [("window", 1)]
    assert_holds_nothing(bench, plan_id)
    clock.set(at(1, 1))
    bench.drain()
    assert started(bench) == ["t0", "t1"]


@pytest.mark.parametrize(
    "damage",
    [
        "DEL executor:plan:ID:asleep",
        "DEL executor:plan:ID:asleep:window:1",
        "ZADD executor:plan:ID:asleep:window:2 0 ID-0",
        "HDEL executor:task:ID-0 window",
        "HDEL executor:task:ID-0 closure",
        "HDEL executor:plan:ID windows",
        "DEL executor:task:ID-0",
    ],
)
def test_replay_finds_damage_to_a_sleeping_plan_and_repairs_it(bench, clock, damage):
    plan_id = bench.ended(nightly(LONDON, NEW_YORK))
    bench.redis.execute_command(*damage.replace("ID", plan_id).split())
    assert not bench.client.replay(plan_id).consistent

    bench.client.pause(plan_id)
    bench.client.replay(plan_id, repair=True)
    bench.client.resume(plan_id)

    assert bench.drain() == []
    assert_holds_nothing(bench, plan_id)
    clock.set(at(1, 1))
    bench.drain()
    assert started(bench) == ["t0"]


def test_nothing_starts_once_the_stored_openings_have_run_out_until_they_are_renewed(bench, clock):
    plan_id = bench.ended(nightly(LONDON))

    clock.set(at(2, 60))
    admit(bench.engine)

    assert bench.sent == []
    assert bench.client.status(plan_id).waiting_for == "1 for a worker to work out when the windows open"
    bench.drain()
    assert bench.status(plan_id) is PlanStatus.COMPLETED


def test_a_running_fleet_renews_the_openings_before_they_run_out(bench, clock):
    plan_id = bench.submit(nightly(LONDON), hold=True)

    for week in range(1, 6):
        clock.set(at(12.1, week * 8))
        bench.drain()

    clock.set(at(12, 50), workers=False)
    assert [blocker.until for blocker in bench.client.status(plan_id).blockers if blocker.until] == [
        at(1, 51)
    ]


@pytest.mark.parametrize("at_submit", [True, False])
def test_an_override_starts_tenants_outside_their_windows_and_is_recorded(bench, at_submit):
    client, override = bench.client, {"override_window": "outage 42"}
    plan_id = client.submit(nightly(LONDON), **override if at_submit else {}).id
    if not at_submit:
        client.update(plan_id, **override)
    bench.drain()

    done = client.status(plan_id)
    assert (done.status, done.override_window) == (PlanStatus.COMPLETED, "outage 42")
    [event] = [event for event in client.events(plan_id) if event.type == "PlanUpdated"]
    assert (
        event.data["override_window"] == client.audit.entries()[-1].details["override_window"] == "outage 42"
    )
    assert_holds_nothing(bench, plan_id)


def test_an_idle_fleet_sends_as_many_commands_for_3000_sleepers_as_for_30(bench):
    zones = [f"Etc/GMT{offset:+}" for offset in range(-5, 5)]

    def commands_of_a_round(copies):
        plan_id = bench.ended(nightly(*zones * copies))
        bench.redis.config_resetstat()
        assert bench.take() == []
        stats = bench.redis.info("commandstats")
        bench.client.pause(plan_id)
        bench.take()
        return {name: figures["calls"] for name, figures in stats.items()}

    assert commands_of_a_round(3) == commands_of_a_round(300)
