"""What a plan must have seen before it opens a wave, or is called COMPLETED or ROLLED_BACK."""

import pytest

from tests.support.bench import probe, probed
from tests.support.named_redis import there
from tests.support.plans import plan, post, stage
from tests.support.rollbacks import rolled_back
from tests.support.waiting import until

CANARY = [{"name": "canary", "size": 1}]


def test_a_canary_whose_every_stage_was_skipped_opens_no_wave(bench):
    plan_id = bench.ended(
        plan(stage("a", probe("a"), when="{{ tenant.id != 't0' }}"), tenants=3, waves=CANARY)
    )

    view = bench.client.status(plan_id)
    assert (view.status, view.skipped, [wave.skipped for wave in view.waves], bench.calls) == (
        "PAUSED",
        1,
        [1, 0],
        [],
    )
    assert "wave canary completed no Task that ran a stage" in view.waiting_for
    bench.client.approve(plan_id)
    bench.drain()
    assert [(task.status, task.skipped) for task in bench.client.tasks(plan_id)[:2]] == [
        ("COMPLETED", True),
        ("COMPLETED", False),
    ]


@pytest.fixture
def baking(bench):
    return bench.ended(plan(*probed("a"), waves=[{"name": "only", "bake": "1h"}]))


def let_it_bake(bench, plan_id):
    bench.redis.hincrby(f"executor:plan:{plan_id}", "last_end", -3_600_000)
    bench.redis.zadd("executor:due", {plan_id: 0})
    bench.drain()
    return bench.status(plan_id)


def test_the_last_wave_bakes_before_the_plan_is_completed(bench, baking):
    view = bench.client.status(baking)

    assert (view.status, view.waves[0].state, "wave only to bake" in view.waiting_for) == (
        "RUNNING",
        "baking",
        True,
    )
    assert bench.redis.zscore("executor:due", baking) == view.waves[0].baking_until.timestamp() * 1000
    assert let_it_bake(bench, baking) == "COMPLETED"


@pytest.mark.parametrize(
    ("action", "status"), [("cancel", "CANCELLED"), ("rollback", "ROLLED_BACK"), ("pause", "PAUSED")]
)
def test_a_plan_that_is_stopped_in_its_last_bake_is_not_completed(bench, baking, action, status):
    getattr(bench.client, action)(baking)
    bench.drain()

    assert (bench.status(baking), let_it_bake(bench, baking)) == (status, status)


def writing(**keys):
    return plan(
        *probed("first"),
        stage("write", there(key="cfg:{{ tenant.id }}", value="new")),
        *probed("last"),
        **keys,
    )


def losing_the_writes_before(bench, server, tenant):
    server.client.save()
    bench.probes["first"] = lambda context: context.tenant["id"] == tenant and server.crash() and None


def test_tasks_whose_writes_a_target_has_lost_fail_and_a_retry_writes_again(server, bench):
    losing_the_writes_before(bench, server, "t2")

    plan_id = bench.ended(writing(tenants=3, max_concurrency=1))

    assert (bench.status(plan_id), bench.statuses(plan_id)) == (
        "PARTIAL_FAILED",
        ["FAILED", "FAILED", "COMPLETED"],
    )
    task = bench.task(plan_id)
    assert (task.failure.code, task.stage_statuses) == ("WRITE_LOST", ["COMPLETED", "FAILED", "INTERRUPTED"])
    bench.client.retry(plan_id)
    bench.drain()
    assert (bench.status(plan_id), server.client.mget("cfg:t0", "cfg:t1")) == ("COMPLETED", ["new", "new"])
    assert (bench.ran(), bench.client.replay(plan_id).differences) == (["first", "last", "last"], [])


@pytest.mark.parametrize(("policy", "status"), [("keep", "FAILED"), ("rollback_all", "ROLLED_BACK")])
def test_a_canary_whose_write_is_lost_opens_no_wave(server, bench, policy, status):
    server.client.save()
    bench.once("last", server.crash)

    plan_id = bench.ended(writing(tenants=2, waves=CANARY, on_failure=policy))

    assert (bench.status(plan_id), bench.statuses(plan_id)[0], bench.ran("t1")) == (status, status, [])


def test_a_rollback_whose_restore_is_lost_fails_and_can_be_repeated(server, bench):
    plan_id = bench.ended(writing(after_rollback=[probe("check")]))
    server.client.save()
    bench.once("check", server.crash)

    bench.client.rollback(plan_id)
    bench.drain()

    assert (bench.status(plan_id), bench.task(plan_id).failure.code) == ("FAILED", "WRITE_LOST")
    bench.client.rollback(plan_id)
    bench.drain()
    assert (bench.status(plan_id), server.client.get("cfg:t0")) == ("ROLLED_BACK", None)


def test_a_plan_is_not_completed_while_its_target_cannot_be_read(server, bench):
    bench.once("last", server.kill)

    plan_id = bench.ended(writing())

    view = bench.client.status(plan_id)
    assert (view.status, "to confirm its writes (Redis: " in view.waiting_for) == ("RUNNING", True)
    assert bench.client.cancel(plan_id).status == "CANCELLED"


def test_only_a_forced_rollback_ends_while_its_target_cannot_be_read(server, bench):
    plan_id = bench.ended(writing(after_rollback=[probe("check")]))
    bench.once("check", server.kill)

    bench.client.rollback(plan_id)
    bench.drain()

    assert bench.status(plan_id) == "ROLLING_BACK"
    bench.client.rollback(plan_id, force=True)
    bench.drain()
    assert bench.status(plan_id) == "ROLLED_BACK"


def test_the_steps_after_a_lost_write_run_anew_with_new_keys(server, bench, target):
    server.client.save()
    bench.once("last", server.crash)
    spec = writing()
    plan_id = bench.ended({**spec, "stages": [*spec["stages"], stage("reload", post(target, "reload"))]})

    bench.client.retry(plan_id)
    bench.drain()

    assert (bench.status(plan_id), len({request.key for request in target.seen})) == ("COMPLETED", 2)


def test_the_repeat_of_a_lost_restore_does_not_go_over_a_later_plan(server, bench, target):
    write = stage("a", there(key="cfg", value="new"), post(target, "set"), rollback=[post(target, "unset")])
    plan_id = bench.ended(plan(write, after_rollback=[probe("check", reads=True)]))
    server.client.save()
    bench.once("check", server.crash)
    assert rolled_back(bench, plan_id).failure.code == "WRITE_LOST"

    bench.ended(plan(stage("a", post(target, "set"))))

    assert rolled_back(bench, plan_id).failure.code == "SUPERSEDED"


def test_a_plan_that_fails_while_its_target_is_down_checks_its_writes_later(server, bench):
    server.client.save()
    bench.probes["first"] = lambda context: context.tenant["id"] == "t2" and server.kill() and None
    plan_id = bench.ended(writing(tenants=3, max_concurrency=1, retry={"max_retries": 0}))
    view = bench.client.status(plan_id)
    assert (view.status, "to confirm its writes (Redis: " in view.waiting_for) == ("PARTIAL_FAILED", True)

    server.start()

    until(lambda: not bench.drain() and bench.status(plan_id) == "FAILED")
    assert (bench.statuses(plan_id), bench.client.status(plan_id).waiting_for) == (["FAILED"] * 3, None)
    assert bench.client.replay(plan_id).differences == []


AWAITING = [{"name": "a", "size": 1}, {"name": "b", "size": 1}, {"name": "c", "approve": True}]


def test_a_cancelled_plan_checks_its_writes(server, bench):
    server.client.save()
    plan_id = bench.ended(writing(tenants=3, waves=AWAITING))
    server.crash()

    bench.client.cancel(plan_id)
    bench.drain()

    assert (bench.status(plan_id), bench.statuses(plan_id)) == (
        "CANCELLED",
        ["FAILED", "FAILED", "CANCELLED"],
    )


def test_a_lost_restore_is_noticed_while_the_plan_awaits_approval(server, bench):
    plan_id = bench.ended(writing(tenants=3, waves=AWAITING, after_rollback=[probe("check")]))
    server.client.save()
    bench.once("check", server.crash)

    assert rolled_back(bench, plan_id, tenants=["t0"]).failure.code == "WRITE_LOST"
