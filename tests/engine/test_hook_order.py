"""Hooks keep their order whatever people, later plans and failing targets do meanwhile."""

import pytest

from executor import Refused
from executor.domain.outcomes import Wait
from executor.domain.request import Action
from executor.engine import actions
from executor.steps.http import Http
from tests.support.bench import Killed, probe
from tests.support.hooks import calls, hooked, undoable
from tests.support.named_redis import there
from tests.support.plans import plan, stage


def run_until(bench, hook):
    """Runs stages until the hook's message is sent, and returns that."""
    while True:
        for message in (messages := bench.take()):
            (stored,) = bench.engine.tasks.read([message.task_id])
            if stored.task.hook == hook:
                return message
            bench.run(message)
        assert messages


def test_a_retried_before_waits_for_the_running_finally(bench, redis):
    on, off = ({"type": "redis_write", "key": "maintenance", "value": value} for value in ("on", "off"))
    seen = []
    bench.probes["a"] = lambda _: seen.append(redis.get("maintenance"))
    bench.fail("check")
    plan_id = bench.submit(
        hooked(tenants=1, before=[probe("check"), on], **{"finally": [probe("drain"), off]})
    )
    bench.probes["drain"] = lambda _: Wait(100)
    bench.drain()
    del bench.probes["check"]
    bench.client.retry(plan_id)
    bench.drain()
    del bench.probes["drain"]
    bench.wake()
    bench.drain()

    assert (bench.status(plan_id), seen) == ("COMPLETED", ["on"])


def test_a_rollback_replaces_a_finally_that_has_not_begun(bench):
    plan_id = bench.submit(hooked(tenants=1))
    late = run_until(bench, "finally")
    calls(bench)
    bench.client.rollback(plan_id)
    bench.drain()
    bench.run(late)
    bench.drain()

    assert calls(bench) == ["undo after", "undo a", "undo before", "finally ROLLED_BACK"]


def test_after_does_not_start_once_a_tenant_is_rolled_back(bench):
    plan_id = bench.submit(hooked())
    message = run_until(bench, "after")
    bench.client.pause(plan_id)
    bench.run(message)
    bench.client.rollback(plan_id, tenants=["t0"])
    bench.drain()
    assert bench.statuses(plan_id) == ["ROLLED_BACK", "COMPLETED"]
    calls(bench)
    bench.client.resume(plan_id)
    bench.drain()

    assert calls(bench) == ["finally PARTIAL_FAILED"]


@pytest.mark.parametrize("moment", ["during the last tenant", "during after"])
def test_a_plan_that_was_cancelled_at_after_can_go_on(bench, moment):
    plan_id = bench.submit(hooked(tenants=1))
    if moment == "during after":
        bench.probes["after"] = lambda _: Wait(100)
        bench.drain()
        bench.client.cancel(plan_id, terminate=True)
    else:
        bench.once("a", lambda: bench.client.cancel(plan_id))
    bench.drain()
    assert (bench.status(plan_id), bench.statuses(plan_id)) == ("CANCELLED", ["COMPLETED"])
    bench.probes.clear()

    bench.client.retry(plan_id)
    bench.drain()
    assert bench.status(plan_id) == "COMPLETED"


@pytest.mark.parametrize("stop", ["cancel", "rollback"])
def test_a_second_terminate_stops_a_finally_that_hangs(bench, stop):
    bench.probes["a"] = bench.probes["finally"] = lambda _: Wait(100)
    plan_id = bench.ended(hooked())
    getattr(bench.client, stop)(plan_id, terminate=True, force=True)
    bench.drain()
    assert bench.client.status(plan_id).hooks[-1].status == "RUNNING"

    getattr(bench.client, stop)(plan_id, terminate=True, force=True)
    bench.drain()
    assert bench.status(plan_id).ended


def test_a_plan_that_never_started_runs_no_finally_in_its_rollback(bench):
    plan_id = bench.submit(hooked(), hold=True)
    bench.client.cancel(plan_id)
    bench.drain()
    bench.client.rollback(plan_id)
    bench.drain()

    assert calls(bench) == []


def test_a_failed_before_ends_the_plan_although_a_tenant_is_held(bench):
    bench.fail("before")
    plan_id = bench.submit(hooked())
    bench.client.pause(plan_id, tenants=["t1"])
    bench.drain()

    view = bench.client.status(plan_id)
    assert (view.status, calls(bench)) == ("FAILED", ["before", "finally FAILED"]), view.waiting_for


def versioned(version, **keys):
    route = {"type": "redis_write", "key": "{{ tenant.id }}", "value": "{{ plan.version }}"}
    return plan(stage("a", route), name="app", version=version, **keys)


def test_an_older_plans_after_does_not_go_over_a_newer_one(bench, redis):
    after = [probe("check"), {"type": "redis_write", "key": "current", "value": "{{ plan.version }}"}]
    bench.fail("check")
    old = bench.ended(versioned("1", after=after))
    bench.probes.clear()
    bench.ended(versioned("2", after=after))

    bench.client.retry(old)
    bench.drain()
    assert (redis.get("t0"), redis.get("current")) == ("2", "2"), bench.status(old)


def test_an_older_plans_rollback_does_not_undo_after_over_a_newer_one(bench, redis):
    redis.set("live", "no")
    after = [{"type": "redis_write", "key": "live", "value": "yes"}]
    old = bench.ended(versioned("1", after=after))
    bench.ended(versioned("2", after=after))

    bench.client.rollback(old)
    bench.drain()

    assert bench.task(old).failure.code == "SUPERSEDED"
    assert redis.get("live") == "yes"


def test_an_older_plans_rollback_does_not_undo_before_under_a_newer_one(bench):
    """The tenant failed before it wrote anything, so nothing of the old plan is refused."""
    before = {"steps": [probe("before")], "rollback": [probe("undo before")]}
    bench.fail("check")
    old = bench.ended(
        plan(
            stage("a", probe("a")),
            name="app",
            version="1",
            before=before,
            preflight=[probe("check", reads=True)],
        )
    )
    bench.probes.clear()
    bench.ended(plan(stage("a", probe("a")), name="app", version="2", before=before))
    calls(bench)
    bench.client.rollback(old)
    bench.drain()

    assert "undo before" not in calls(bench), bench.status(old)


def test_a_flag_that_before_sets_and_finally_clears_can_be_rolled_back(bench, redis):
    redis.set("mode", "normal")
    on, off = ({"type": "redis_write", "key": "mode", "value": value} for value in ("closed", "open"))
    plan_id = bench.ended(hooked(before=[on], **{"finally": [off]}))
    bench.client.rollback(plan_id)
    bench.drain()

    view = bench.client.status(plan_id)
    assert (view.status, view.leaves_effects) == ("ROLLED_BACK", False), str(view.hooks[0].failure)


def test_a_lost_write_of_before_is_made_again_by_retry(server, bench):
    bench.once("a", server.crash)
    plan_id = bench.ended(hooked(tenants=1, before=[there(value="v")]))
    view = bench.client.status(plan_id)
    assert (view.status, view.hooks[0].failure.code) == ("FAILED", "WRITE_LOST")

    bench.client.retry(plan_id)
    bench.drain()

    view = bench.client.status(plan_id)
    assert (view.status, view.hooks[0].status, server.client.exists("cfg")) == ("COMPLETED", "COMPLETED", 1)


@pytest.mark.parametrize("waves", [[], [{"name": "all"}]])
def test_no_tenant_starts_on_a_write_of_before_that_is_lost(server, bench, waves):
    bench.once("before", server.crash)
    plan_id = bench.ended(hooked(before=[there(value="v"), probe("before")], waves=waves))

    view = bench.client.status(plan_id)
    assert (view.status, view.hooks[0].failure.code, bench.keys("a")) == ("FAILED", "WRITE_LOST", [])

    bench.client.retry(plan_id)
    bench.drain()
    assert (bench.status(plan_id), server.client.exists("cfg")) == ("COMPLETED", 1)


def test_a_finally_that_always_loses_its_write_does_not_run_for_ever(server, bench):
    bench.probes["crash"] = lambda _: server.client.flushall() and None
    plan_id = bench.submit(hooked(tenants=1, **{"finally": [there(value="v"), probe("crash")]}))
    for _ in range(30):
        for message in bench.take():
            bench.run(message)
    assert (bench.status(plan_id), len(bench.keys("crash"))) == ("FAILED", 1)


def test_what_a_stopped_finally_may_still_do_is_not_forgotten(bench, target):
    slow = {"type": "http", "method": "POST", "url": f"{target.url}/x"}
    plan_id = bench.submit(hooked(tenants=1, **{"finally": [slow]}))
    message = run_until(bench, "finally")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Http, "run", lambda *_: Killed.throw())
        with pytest.raises(Killed):
            bench.run(message)
    bench.client.cancel(plan_id, terminate=True)
    bench.expire_lease(message)
    bench.engine.backlog.recover()
    bench.drain()
    assert "may still take effect" in bench.client.status(plan_id).hooks[-1].not_undone[0]

    bench.client.rollback(plan_id)
    bench.drain()
    view = bench.client.status(plan_id)
    assert (view.status, view.leaves_effects) == ("ROLLED_BACK", True)


@pytest.mark.parametrize("hook", ["before", "after", "finally"])
def test_a_revoked_hook_fails_the_plan_and_can_be_retried(bench, hook):
    plan_id = bench.submit(hooked())
    message = run_until(bench, hook)
    actions.revoke(bench.engine, message, actions.ask(bench.engine, Action.CANCEL, "me"))
    bench.drain()
    assert bench.client.status(plan_id).stopped_by == f"`{hook}` was cancelled"
    bench.client.retry(plan_id)
    bench.drain()
    assert bench.status(plan_id) == "COMPLETED"


def test_an_irreversible_after_keeps_the_tenants_from_being_undone_without_force(bench):
    plan_id = bench.ended(hooked(tenants=1, after={"steps": [probe("after")], "irreversible": True}))
    calls(bench)

    with pytest.raises(Refused, match="irreversible"):
        bench.client.rollback(plan_id)
    bench.client.rollback(plan_id, force=True)
    bench.drain()

    assert calls(bench) == ["undo a", "undo before", "finally FAILED"]


@pytest.mark.parametrize("on_failure", ["rollback", "rollback_all"])
def test_a_before_that_has_lost_a_write_stops_the_plan_and_stays_under_its_tenants(server, bench, on_failure):
    bench.once("a", server.crash)
    before = {"steps": [there(value="v"), probe("before")], "rollback": [probe("undo before")]}
    plan_id = bench.ended(hooked(before=before, waves=[{"name": "canary", "size": 1}], on_failure=on_failure))

    assert (bench.status(plan_id), calls(bench)) == ("FAILED", ["before", "a", "finally FAILED"])


def test_a_superseded_plan_runs_no_before(bench, redis):
    before = [{"type": "redis_write", "key": "schema", "value": "{{ plan.version }}"}]
    old = bench.submit(versioned("1", before=before), hold=True)
    bench.ended(versioned("2", before=before))

    bench.client.start(old)
    bench.drain()

    assert (bench.status(old), redis.get("schema"), redis.get("t0")) == ("FAILED", "2", "2")
    assert "superseded" in bench.client.status(old).stopped_by


def test_unrelated_plans_that_share_a_before_do_not_block_each_other(bench):
    first, _ = (
        bench.ended(hooked(tenants=[tenant], after=[], before=undoable("snapshot"))) for tenant in "ab"
    )

    bench.client.rollback(first)
    bench.drain()

    assert bench.status(first) == "ROLLED_BACK"
