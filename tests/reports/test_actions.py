import json
from pathlib import Path

from executor.access.finder import Finder
from executor.access.permissions import Permissions
from executor.access.reports import plan_actions
from tests.support.bench import probe, probed
from tests.support.dumps import load
from tests.support.plans import plan, stage
from tests.support.rollbacks import undoable

WAVES = [{"name": "canary", "size": 1}, {"name": "rest", "approve": True}]


def actions(bench, plan_id, **limits):
    return plan_actions(Finder(bench.engine, Permissions(**limits), bench.system.memo), plan_id)


def told(bench, plan_id, **limits):
    return [(action.text, action.reason) for action in actions(bench, plan_id, **limits)]


def test_it_tells_what_people_and_executor_did_and_why(bench):
    plan_id = bench.ended(plan(*probed("a"), tenants=4, waves=WAVES, max_concurrency=1))
    assert told(bench, plan_id)[-1] == (
        "Asked for approval of wave rest",
        "the plan asks for approval of this wave",
    )
    bench.fail("a", "t1")
    bench.client.pause(plan_id, reason="lunch")
    bench.client.update(plan_id, rate="none", priority="high", override_window="urgent")
    bench.client.resume(plan_id)
    bench.client.approve(plan_id, reason="CHG-1")
    bench.drain()
    bench.client.retry(plan_id, from_start=True)
    bench.drain()
    bench.client.drop(plan=plan_id, reason="edited the row")
    bench.client.rollback(plan_id, reason="giving up")
    bench.drain()

    stop = (
        "Stopped the plan: 1 completed, 1 failed, 2 still to go",
        "1 failed in wave rest, and max_failures allows 0",
    )
    assert told(bench, plan_id) == [
        ("Submitted the plan", None),
        ("Started the plan", None),
        ("Opened wave canary", None),
        ("Asked for approval of wave rest", "the plan asks for approval of this wave"),
        ("Paused the plan", "lunch"),
        ("Set priority to high", None),
        ("Overrode the windows", "urgent"),
        ("Resumed the plan", None),
        ("Approved wave rest", "CHG-1"),
        ("Opened wave rest", None),
        stop,
        ("Retried 1 tenant, with --from-start", None),
        stop,
        ("Marked 1 tenant as fixed by hand", "edited the row"),
        ("Started the rollback of the plan", "giving up"),
        ("Ended the plan as rolled back", None),
    ]
    by = {action.action: action.by for action in actions(bench, plan_id)}
    assert (by["submit"], by["approve"], by["stop"]) == ("test", bench.client._actor.by, "executor")


def test_an_action_on_many_tasks_is_one_entry_and_a_token_sees_only_its_share(bench):
    plan_id = bench.submit(plan(tenants=500), hold=True)
    bench.client.cancel(plan_id, tenants=[f"t{n}" for n in range(450)], reason="left")
    bench.client.cancel(plan_id, tenants=["t460"], reason="t460 is special")
    bench.client.cancel(plan_id, reason="t499 is broken")

    many = actions(bench, plan_id)[1]
    assert (many.text, many.count, many.tenants) == (
        "Cancelled 450 tenants",
        450,
        ["t0", "t1", "t2", "t3", "t4"],
    )
    assert told(bench, plan_id, tenants=("t7", "t8"))[:3] == [
        ("Submitted the plan", None),
        ("Cancelled 2 tenants", "left"),
        ("Cancelled the plan", None),
    ]
    assert actions(bench, plan_id, tenants=("t7", "t8"))[1].tenants == ["t7", "t8"]


def test_a_history_that_has_lost_its_end_is_read_again(bench, redis):
    plan_id = bench.submit(plan())
    bench.client.pause(plan_id)
    assert actions(bench, plan_id)[-1].action == "pause"
    history = f"executor:plan:{plan_id}:events"
    redis.xdel(history, redis.xrevrange(history, count=1)[0][0])

    assert [action.action for action in actions(bench, plan_id)] == ["submit", "start"]


def test_plans_of_the_first_format_have_their_actions(redis, client):
    load(redis, json.loads((Path(__file__).parents[1] / "stored/format-1/redis.json").read_text()))

    found = {view.name: plan_actions(client._actor.finder, view.id) for view in client.plans()}

    assert [action.action for action in found["finished"]] == ["submit", "start", "end"]
    assert found["paused"][-1].action == "pause"


def test_the_end_counts_skipped_tenants_apart(bench):
    bench.fail("a", "t0")
    only_some = stage("a", probe("a"), when="{{ tenant.id < 't2' }}")

    plan_id = bench.ended(plan(only_some, tenants=5))

    assert told(bench, plan_id)[-1][0] == "Ended the plan: 1 completed, 3 skipped, 1 failed"


def test_a_retry_that_also_goes_on_with_an_undo_is_not_told_as_a_rollback_of_all(bench):
    bench.fail("a")
    bench.fail("undo a", "t0")
    plan_id = bench.ended(plan(undoable("a"), tenants=3, on_failure="rollback", max_failures=3))

    bench.client.retry(plan_id, reason="mended")

    assert {text for text, reason in told(bench, plan_id) if reason == "mended"} == {
        "Started the rollback of 1 tenant",
        "Retried 2 tenants",
    }
