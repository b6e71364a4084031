"""`before`, `after` and `finally` run once for the plan, in their order, and are no tenants."""

import re

import pytest
import yaml

from executor import InvalidPlan, NotFound, Refused
from executor.domain.outcomes import Wait
from tests.support.bench import Killed, end_retention, probe, probed
from tests.support.docs import blocks
from tests.support.hooks import calls, hooked, undoable
from tests.support.plans import plan, stage


def hooks_of(bench, plan_id):
    return [hook.status for hook in bench.client.status(plan_id).hooks]


@pytest.fixture(autouse=True)
def every_plan_replays(bench):
    yield
    for view in bench.client.plans():
        assert bench.client.replay(view.id).differences == []


@pytest.mark.parametrize("waves", [[], [{"name": "canary", "size": 1}]])
def test_the_hooks_run_once_around_the_tenants_and_are_not_counted(bench, waves):
    plan_id = bench.ended(hooked(waves=waves, max_concurrency=1, rate="1000/s"))

    view = bench.client.status(plan_id)
    assert calls(bench) == ["before", "a", "a", "after", "finally COMPLETED"]
    assert (view.status, view.total, view.counts) == ("COMPLETED", 2, {"COMPLETED": 2})
    assert [(hook.name, hook.status) for hook in view.hooks] == [
        (name, "COMPLETED") for name in ("before", "after", "finally")
    ]
    assert [task.tenant for task in bench.client.tasks(plan_id)] == ["t0", "t1"]
    assert bench.engine.fleet.ended() == {"plans:COMPLETED": 1, "tasks:COMPLETED": 2}
    assert {event.tenant for event in bench.client.events(plan_id)} == {None, "t0", "t1"}


def test_no_tenant_starts_or_is_locked_while_before_runs(bench):
    bench.serve()
    bench.probes["before"] = lambda _: Wait(100, "the snapshot")
    plan_id = bench.ended(hooked())

    view = bench.client.status(plan_id)
    assert (calls(bench), view.in_flight, bench.client.tenant("t0").held_by) == (["before"], 0, None)
    assert view.waiting_for == "`before` to end (it waits for the snapshot in stage before)"
    assert bench.task(plan_id).waiting_for == "the plan's `before` to complete"


def test_tenants_and_later_hooks_read_the_outputs_of_before(bench):
    bench.probes["before"] = lambda _: {"snapshot": "s7"}
    reads = probe("saw {{ steps.taken.snapshot }}")
    stages = [stage("a", reads, rollback=[reads])]
    spec = plan(*stages, before=[probe("before", id="taken")], after=[reads], **{"finally": [reads]})
    plan_id = bench.ended(spec)

    bench.client.rollback(plan_id)
    bench.drain()

    assert calls(bench) == ["before", "saw s7", "saw s7", "saw s7 COMPLETED", "saw s7", "saw s7 ROLLED_BACK"]
    assert [(kept.tenant, kept.output) for kept in bench.client.outputs(plan_id)] == [
        (None, {"snapshot": "s7"})
    ]


def test_a_sensitive_output_of_before_is_masked_for_the_tenants(bench):
    bench.probes["before"] = lambda _: {"token": "hunter2-hunter2"}
    bench.probes["a"] = lambda context: context.log("using hunter2-hunter2") or {"echo": "hunter2-hunter2"}
    plan_id = bench.ended(
        plan(stage("a", probe("a", id="a")), before=[probe("before", id="key", sensitive=True)])
    )

    shown = f"{list(bench.client.logs(plan_id, tenant='t0'))} {bench.client.outputs(plan_id)}"
    assert "using" in shown
    assert "echo" in shown
    assert "hunter2" not in shown


def test_a_failed_before_starts_no_tenant_and_retry_goes_on(bench):
    bench.fail("before")
    plan_id = bench.ended(hooked())

    view = bench.client.status(plan_id)
    assert (view.status, view.counts, view.stopped_by) == (
        "FAILED",
        {"PENDING": 2},
        "`before` failed: BROKEN: broken",
    )
    assert (calls(bench), bench.client.dead_letters()) == (["before", "finally FAILED"], [])

    bench.probes.clear()
    bench.client.retry(plan_id)
    bench.client.retry(plan_id)
    bench.drain()

    assert calls(bench) == ["before", "a", "a", "after", "finally COMPLETED"]
    assert (bench.status(plan_id), bench.client.status(plan_id).stopped_by) == ("COMPLETED", None)


@pytest.mark.parametrize("on_failure", ["rollback", "rollback_all"])
def test_a_failed_before_undoes_itself_as_a_tenant_would(bench, on_failure):
    bench.fail("before")
    plan_id = bench.ended(hooked(on_failure=on_failure))
    assert (bench.status(plan_id), calls(bench)) == ("FAILED", ["before", "undo before", "finally FAILED"])

    bench.probes.clear()
    bench.client.retry(plan_id)
    bench.drain()

    assert bench.status(plan_id) == "COMPLETED"


@pytest.mark.parametrize(
    ("failing", "first", "then"),
    [
        ("after", ["after", "finally FAILED"], ["after", "finally COMPLETED"]),
        ("finally", ["after", "finally COMPLETED"], ["finally COMPLETED"]),
    ],
)
def test_a_failed_after_or_finally_fails_the_plan_and_retry_goes_on_with_it(bench, failing, first, then):
    bench.fail(failing)
    plan_id = bench.ended(hooked(tenants=1, on_failure="rollback_all"))
    view = bench.client.status(plan_id)
    assert (view.status, view.counts, calls(bench)[2:]) == ("FAILED", {"COMPLETED": 1}, first)
    assert view.stopped_by == f"`{failing}` failed: BROKEN: broken"

    bench.probes.clear()
    bench.client.retry(plan_id)
    bench.drain()

    assert (bench.status(plan_id), calls(bench)) == ("COMPLETED", then)
    with pytest.raises(Refused):
        bench.client.retry(plan_id)


def test_a_retried_finally_keeps_its_keys_and_a_new_one_does_not(bench):
    bench.fail("finally")
    plan_id = bench.ended(hooked())
    bench.probes.clear()

    for action in (bench.client.retry, bench.client.rollback):
        action(plan_id)
        bench.drain()

    failed, retried, anew = bench.keys("finally")
    assert failed == retried != anew


def test_after_waits_for_every_tenant_and_finally_runs_again_after_a_retry(bench):
    bench.fail("a", "t1")
    plan_id = bench.ended(hooked())
    assert calls(bench) == ["before", "a", "a", "finally PARTIAL_FAILED"]

    bench.probes.clear()
    bench.client.retry(plan_id, tenants=["t1"])
    bench.drain()

    assert calls(bench) == ["a", "after", "finally COMPLETED"]


def test_a_tenant_that_is_retried_during_finally_waits_for_it_and_gets_another(bench):
    bench.fail("a", "t1")

    def retry():
        del bench.probes["a"]
        bench.client.retry(plan_id)
        assert bench.take() == []

    bench.once("finally", retry)
    plan_id = bench.submit(hooked())
    bench.drain()

    assert calls(bench)[3:] == ["finally PARTIAL_FAILED", "a", "after", "finally COMPLETED"]
    assert bench.status(plan_id) == "COMPLETED"


def test_a_rollback_undoes_after_first_and_before_last(bench):
    plan_id = bench.ended(hooked())
    calls(bench)

    bench.client.rollback(plan_id)
    bench.drain()

    assert calls(bench) == ["undo after", "undo a", "undo a", "undo before", "finally ROLLED_BACK"]
    assert bench.status(plan_id) == "ROLLED_BACK"
    assert hooks_of(bench, plan_id) == ["ROLLED_BACK", "ROLLED_BACK", "COMPLETED"]


def test_the_rollback_of_one_tenant_leaves_the_hooks(bench):
    plan_id = bench.ended(hooked())
    calls(bench)

    bench.client.rollback(plan_id, tenants=["t0"])
    bench.drain()

    assert calls(bench) == ["undo a", "finally PARTIAL_FAILED"]


@pytest.mark.parametrize("again", ["retry", "rollback"])
@pytest.mark.parametrize(
    ("failing", "then"),
    [
        ("undo after", ["undo after", "undo before"]),
        ("undo a", ["undo a", "undo before"]),
        ("undo before", ["undo before"]),
    ],
)
def test_before_stays_until_every_other_undo_has_succeeded(bench, failing, then, again):
    plan_id = bench.ended(hooked(tenants=1))
    bench.fail(failing)
    bench.client.rollback(plan_id)
    bench.drain()
    assert bench.status(plan_id) == "FAILED"
    assert ("undo before" in calls(bench)) == (failing == "undo before")

    bench.probes.clear()
    getattr(bench.client, again)(plan_id)
    bench.drain()

    assert (bench.status(plan_id), calls(bench)) == ("ROLLED_BACK", [*then, "finally ROLLED_BACK"])


def test_a_rollback_whose_finally_fails_is_not_called_done(bench):
    plan_id = bench.ended(hooked())
    bench.fail("finally")
    bench.client.rollback(plan_id)
    bench.drain()
    assert bench.status(plan_id) == "FAILED"

    bench.probes.clear()
    calls(bench)
    bench.client.retry(plan_id)
    bench.drain()

    assert (bench.status(plan_id), calls(bench)) == ("ROLLED_BACK", ["finally ROLLED_BACK"])


def test_what_a_rollback_leaves_of_before_is_shown(bench):
    plan_id = bench.ended(hooked(before=[probe("before")]))

    bench.client.rollback(plan_id)
    bench.drain()

    view = bench.client.status(plan_id)
    assert (view.status, view.not_undone, view.leaves_effects) == ("ROLLED_BACK", 0, True)
    assert view.hooks[0].not_undone == ["before: probe"]
    assert "a rollback cannot undo before: probe; it has no `rollback` steps" in view.beyond_undo


def test_a_rollback_during_before_undoes_it(bench):
    bench.once("before", lambda: bench.client.rollback(plan_id))
    plan_id = bench.submit(hooked())
    bench.drain()

    assert (bench.status(plan_id), calls(bench)) == (
        "ROLLED_BACK",
        ["before", "undo before", "finally ROLLED_BACK"],
    )


@pytest.mark.parametrize("terminate", [False, True])
def test_finally_follows_a_cancel(bench, terminate):
    bench.once("a", lambda: bench.client.cancel(plan_id, terminate=terminate))
    plan_id = bench.submit(hooked(max_concurrency=1))
    bench.drain()

    assert (bench.status(plan_id), calls(bench)) == ("CANCELLED", ["before", "a", "finally CANCELLED"])


def test_a_tenant_of_a_plan_that_was_cancelled_early_gets_before_first(bench):
    plan_id = bench.submit(hooked())
    bench.client.cancel(plan_id)
    bench.drain()
    assert calls(bench) == ["finally CANCELLED"]

    bench.client.retry(plan_id, tenants=["t0"])
    bench.drain()

    assert calls(bench) == ["before", "a", "finally CANCELLED"]


def test_a_plan_that_never_started_runs_no_hook(bench):
    plan_id = bench.submit(hooked(), hold=True)
    bench.drain()
    bench.client.cancel(plan_id)
    bench.drain()

    assert (bench.status(plan_id), calls(bench)) == ("CANCELLED", [])


def test_only_a_terminate_stops_a_finally_that_hangs(bench):
    bench.probes["finally"] = lambda _: Wait(100)
    plan_id = bench.ended(hooked())

    bench.client.cancel(plan_id)
    bench.drain()
    assert bench.status(plan_id) == "RUNNING"
    bench.client.cancel(plan_id, terminate=True)
    bench.drain()

    view = bench.client.status(plan_id)
    assert (view.status, view.stopped_by) == ("FAILED", "`finally` was cancelled")


def test_a_pause_keeps_every_hook_from_starting(bench):
    plan_id = bench.submit(hooked(tenants=1))
    for during, expected in [("a", []), ("after", ["before", "a"]), (None, ["after"])]:
        if not expected:
            bench.client.pause(plan_id)
        bench.drain()
        assert (bench.status(plan_id), calls(bench)) == ("PAUSED", expected)
        if during:
            bench.once(during, lambda: bench.client.pause(plan_id))
        bench.client.resume(plan_id)
    bench.drain()

    assert (bench.status(plan_id), calls(bench)) == ("COMPLETED", ["finally COMPLETED"])


def test_a_hook_goes_on_from_its_step_when_its_worker_is_lost(bench):
    plan_id = bench.submit(hooked(before=[probe("one"), probe("two")], tenants=1))
    (message,) = bench.take()
    bench.once("two", Killed.throw)
    with pytest.raises(Killed):
        bench.run(message)

    bench.expire_lease(message)
    bench.engine.backlog.recover()
    bench.drain()

    assert len(set(bench.keys("two"))) == 1
    assert (bench.status(plan_id), calls(bench)[:4]) == ("COMPLETED", ["one", "two", "two", "a"])


def test_a_hooks_write_is_journalled_and_restored(bench, redis):
    redis.set("mode", "open")
    plan_id = bench.ended(plan(before=[{"type": "redis_write", "key": "mode", "value": "closed"}]))
    assert redis.get("mode") == "closed"

    bench.client.rollback(plan_id)
    bench.drain()

    assert (bench.status(plan_id), redis.get("mode")) == ("ROLLED_BACK", "open")


def test_the_hooks_of_two_plans_and_a_tenant_with_a_hooks_name_do_not_wait_for_each_other(bench):
    bench.probes["slow"] = lambda _: Wait(100)
    bench.ended(plan(before=[probe("slow")]))

    assert bench.status(bench.ended(hooked(tenants=["(before)", "before"]))) == "COMPLETED"


def test_a_hook_has_a_log(bench):
    bench.probes["before"] = lambda context: context.log("taking a snapshot")
    plan_id = bench.submit(hooked())
    with pytest.raises(NotFound, match=r"`after` of plan .* has not run"):
        bench.client.logs(plan_id, stage="after")
    bench.drain()

    assert [entry.text for entry in bench.client.logs(plan_id, stage="before")] == ["taking a snapshot"]


def test_a_hooks_task_is_not_acted_on_by_itself(bench):
    plan_id = bench.ended(hooked())

    with pytest.raises(NotFound, match="runs the `before` of a whole plan"):
        bench.client.rollback(bench.client.status(plan_id).hooks[0].task_id)


def test_a_restored_plan_undoes_its_hooks(bench, redis, tmp_path):
    plan_id = bench.ended(hooked(before=[{"type": "redis_write", "key": "mode", "value": "closed"}]))
    (archived,) = bench.client.archive(plan_id, to=tmp_path)
    bench.client.restore(archived.file)
    calls(bench)

    bench.client.rollback(plan_id)
    bench.drain()

    assert (calls(bench), redis.get("mode")) == (
        ["undo after", "undo a", "undo a", "finally ROLLED_BACK"],
        None,
    )


def test_a_repair_brings_back_a_hooks_lost_task(bench, redis):
    plan_id = bench.ended(hooked())
    redis.delete(f"executor:task:{plan_id}-2")

    assert bench.client.replay(plan_id, repair=True).repaired
    assert hooks_of(bench, plan_id) == ["COMPLETED"] * 3


def test_nothing_of_the_hooks_outlives_the_plan(bench, redis):
    bench.probes["before"] = lambda context: context.log("text")
    plan_id = bench.ended(hooked())

    end_retention(bench, plan_id)

    assert [key for key in redis.keys("executor:*") if plan_id in key] == []
    assert redis.hgetall("executor:holders") == {}


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        (
            {"before": [probe("{{ tenant.id }}")]},
            "`before` runs once for the whole plan, so it has no `tenant`",
        ),
        ({"after": [probe("{{ plan.status }}")]}, "there is no plan.status"),
        ({"after": [probe("{{ steps.own }}")]}, "no earlier step has the id 'own'"),
        ({"finally": undoable("x")}, "`finally` is never undone"),
        ({"before": [{"type": "wait", "duration": "2h"}]}, "does not fit in its time-out of 1h"),
        ({"before": {"steps": [], "timeout": "2h"}}, "must not be empty"),
        ({"before": "snapshot"}, "before: must be"),
    ],
)
def test_a_bad_hook_is_refused(bench, keys, problem):
    with pytest.raises(InvalidPlan, match=problem):
        bench.submit(plan(stage("a", probe("a", id="own")), **keys))


def test_diff_shows_the_hooks_once(bench):
    write = {"type": "redis_write", "key": "mode", "value": "{{ plan.version }}"}

    found = bench.client.diff(plan(*probed("a"), tenants=3, before=[write], **{"finally": [write]}))

    assert [(change.stage, change.new, change.changes) for change in found.hooks] == [
        ("before", "2", True),
        ("finally", "2", False),
    ]


@pytest.mark.parametrize("example", blocks("docs/reference/hooks.md", "yaml"))
def test_the_manuals_hooks_run(bench, target, example):
    hooks = yaml.safe_load(re.sub(r"https://\w+\.internal", target.url, example))

    view = bench.client.status(bench.ended(plan(**hooks)))

    assert {hook.name: hook.status for hook in view.hooks} == dict.fromkeys(hooks, "COMPLETED")
    assert len(target.seen) == (2 if "finally" in hooks else 1)


def test_validate_warns_that_a_renewal_ends_with_before(bench):
    spec = plan(before=[{"type": "renew", "keys": "maintenance", "ttl": "1m"}])
    assert "before: `renew` stops when `before` ends" in "".join(bench.client.validate(spec).warnings)
