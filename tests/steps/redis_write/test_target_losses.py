"""A named Redis restarts from an older snapshot."""

import pytest

from executor.domain.outcomes import StepError
from executor.engine import upkeep
from executor.steps.redis_write.losses import find_losses
from tests.support.bench import Killed, probe
from tests.support.keys import snapshot
from tests.support.meddling import before_each_write
from tests.support.named_redis import there
from tests.support.plans import plan, stage
from tests.support.waiting import until
from tests.support.writes import WRITES, retry, undo, write


def journals(bench, plan_id):
    return {task.id: bench.journal(task.id) for task in bench.client.tasks(plan_id)}


def losses(bench, plan_id, undone=False):
    """The stage of each tenant that has lost something."""
    found = find_losses(bench.system._targets(), plan_id, journals(bench, plan_id), undone=undone)
    return {task.tenant: found[task.id][0] for task in bench.client.tasks(plan_id) if task.id in found}


def evict_marks(server):
    assert server.client.delete(*server.client.keys("*:marks"))


def plan_for_each_op(bench, server):
    plans = []
    for at, ((command, *arguments), keys) in enumerate(WRITES):
        if keys.get("op") in ("sadd", "lpush"):
            keys = {**keys, "value": "added"}
        server.client.execute_command(command, f"cfg:{at}", *arguments)
        plans.append(plan(stage("a", there(key=f"cfg:{at}", **keys)), scope=f"op-{at}"))
    return plans


def test_the_tasks_since_the_snapshot_are_found_with_their_earliest_lost_stage(server, bench):
    bench.probes["save"] = lambda context: context.tenant["id"] == "t1" and server.client.save()
    first, second = (there(key=name + ":{{ tenant.id }}", value="hunter2") for name in ("first", "second"))
    stages = [stage("a", first, probe("save")), stage("b", second), stage("c", write(value="here"))]
    plan_id = bench.ended(plan(*stages, tenants=3, max_concurrency=1))
    assert losses(bench, plan_id) == {}

    server.crash()

    assert losses(bench, plan_id) == {"t1": 1, "t2": 0}
    found = find_losses(bench.system._targets(), plan_id, journals(bench, plan_id), undone=False)
    assert {why for _, why in found.values()} == {
        "the Redis of the connection 'other' has lost a write; it may have restarted from an older snapshot"
    }


def test_each_op_is_found_lost_and_its_undo_succeeds(server, bench):
    plans = plan_for_each_op(bench, server)
    server.client.save()
    before = snapshot(server, "cfg:*")
    ids = [bench.ended(spec) for spec in plans]
    evict_marks(server)
    assert [losses(bench, plan_id) for plan_id in ids] == [{}] * len(ids)

    server.crash()

    assert [losses(bench, plan_id) for plan_id in ids] == [{"t0": 0}] * len(ids)
    assert {undo(bench, plan_id).status for plan_id in ids} == {"ROLLED_BACK"}
    assert (snapshot(server, "cfg:*"), any(losses(bench, plan_id, undone=True) for plan_id in ids)) == (
        before,
        False,
    )


def test_a_lost_push_is_found_though_the_list_had_an_equal_item(server, bench):
    server.client.lpush("jobs", "reload")
    server.client.save()
    plan_id = bench.ended(plan(stage("a", there(key="jobs", op="lpush", value="reload")), tenants=2))
    evict_marks(server)
    assert losses(bench, plan_id) == {}

    server.crash()

    assert losses(bench, plan_id) == {"t0": 0, "t1": 0}


def test_another_tenants_equal_item_does_not_pass_for_a_lost_push(server, bench):
    server.client.save()
    bench.once("crash", server.crash)
    push = there(key="jobs", op="lpush", value="reload")

    plan_id = bench.ended(plan(stage("a", push, probe("crash")), tenants=2, max_concurrency=1))

    assert (bench.statuses(plan_id), server.client.llen("jobs")) == (["FAILED", "COMPLETED"], 1)


def test_each_ops_lost_restore_is_found(server, bench):
    ids = [bench.ended(spec) for spec in plan_for_each_op(bench, server)]
    server.client.save()
    for plan_id in ids:
        undo(bench, plan_id)
    assert not any(losses(bench, plan_id, undone=True) for plan_id in ids)

    server.crash()

    assert [losses(bench, plan_id, undone=True) for plan_id in ids] == [{"t0": 0}] * len(ids)
    server.client.set("cfg:0", "theirs")
    assert losses(bench, ids[0], undone=True) == {}


REBUILD = [{"op": "delete"}, {"op": "sadd", "value": "m1"}, {"op": "sadd", "value": "added"}]


@pytest.mark.parametrize("retried", [False, True])
@pytest.mark.parametrize("crash_after", [0, 1, 2])
@pytest.mark.parametrize("rebuilds", [False, True])
def test_after_a_loss_a_retry_writes_again_and_an_undo_restores(
    server, bench, rebuilds, crash_after, retried
):
    redis = server.client
    if rebuilds:
        redis.sadd("cfg", *(f"m{number}" for number in range(20)))
    else:
        redis.hset("cfg", "a", "old")
    redis.expire("cfg", 600)
    redis.save()
    before = snapshot(server, "cfg")
    writes = (
        REBUILD
        if rebuilds
        else [{"field": "a", "value": 1}, {"fields": {"a": 2, "b": 2}}, {"field": "c", "value": 3}]
    )
    steps = [there(**keys) for keys in writes]
    steps.insert(crash_after + 1, probe("crash"))
    bench.once("crash", server.crash)
    bench.fail("check")
    plan_id = bench.ended(plan(stage("a", *steps, probe("check"))))
    # A later write has made up for the first.
    assert losses(bench, plan_id) == ({} if (rebuilds, crash_after) == (False, 0) else {"t0": 0})

    if retried:
        retry(bench, plan_id)
        wanted = {b"m1", b"added"} if rebuilds else {b"a": b"2", b"b": b"2", b"c": b"3"}
        assert (snapshot(server, "cfg")[b"cfg"][0], losses(bench, plan_id)) == (wanted, {})

    assert (undo(bench, plan_id).status, snapshot(server, "cfg")) == ("ROLLED_BACK", before)


@pytest.mark.parametrize("older", [None, "older"])
def test_a_snapshot_from_before_the_replaced_value(server, bench, older):
    if older:
        server.client.set("cfg", older)
    server.client.save()
    server.client.set("cfg", "old")
    plan_id = bench.ended(plan(stage("a", there(value="new"))))

    server.crash()

    assert losses(bench, plan_id) == {"t0": 0}
    assert (undo(bench, plan_id).status, server.client.get("cfg")) == ("ROLLED_BACK", older)


@pytest.mark.parametrize(("expiry", "ttl"), [(None, "1h"), (600, None)])
def test_a_lost_change_of_only_the_expiry(server, bench, expiry, ttl):
    server.client.set("cfg", "same", ex=expiry)
    server.client.save()
    plan_id = bench.ended(plan(stage("a", there(value="same", ttl=ttl))))

    server.crash()

    assert losses(bench, plan_id) == {"t0": 0}


def test_a_rollback_steps_lost_write_gives_its_part_of_the_undo(server, bench):
    server.client.set("cfg", "old")
    stages = [
        stage("a", there(value="on"), rollback=[there(key="state", value="off")]),
        stage("b", rollback=[there(value="draining"), probe("save")]),
    ]
    bench.once("save", server.client.save)
    undo(bench, plan_id := bench.ended(plan(*stages)))
    evict_marks(server)
    assert losses(bench, plan_id, undone=True) == {}

    server.crash()

    assert losses(bench, plan_id, undone=True) == {"t0": -2}
    server.client.set("state", "off")
    assert losses(bench, plan_id, undone=True) == {"t0": 0}


def test_what_is_no_loss(server, bench, monkeypatch):
    steps = [there(key="changed", value="new"), there(key="brief", value="new", ttl="1ms")]
    steps += [there(**keys) for keys in REBUILD] + [there(key="twice", value=value) for value in (1, 2)]
    before_each_write(monkeypatch, Killed.throw, lambda: server.client.set("changed", "theirs"))
    plan_id = bench.submit(plan(stage("a", *steps)))
    (message,) = bench.take()
    with pytest.raises(Killed):
        bench.run(message)
    bench.expire_lease(message)
    upkeep.recover(bench.engine)
    bench.drain()
    until(lambda: not server.client.exists("brief"))

    server.client.set("changed", "later")
    assert (bench.status(plan_id), losses(bench, plan_id)) == ("COMPLETED", {})
    server.client.set("changed", "new")
    evict_marks(server)
    assert losses(bench, plan_id) == {}


def test_records_from_before_there_were_receipts_are_not_judged(server, bench):
    plan_id = bench.ended(plan(stage("a", there(value="new"))))
    ((entry,),) = (stored := journals(bench, plan_id)).values()
    del entry.record["receipt"], entry.record["field_expiries"]
    server.client.flushall()

    assert find_losses(bench.system._targets(), plan_id, stored, undone=False) == {}


def test_a_server_that_cannot_be_read_is_no_pass(server, bench):
    plan_id = bench.ended(plan(stage("a", there(value="new"))))
    server.kill()

    with pytest.raises(StepError, match="Redis"):
        losses(bench, plan_id)
