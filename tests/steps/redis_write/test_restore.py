"""What `redis_write` puts back."""

import pytest

from executor.engine import upkeep
from executor.steps.redis_write import restore
from executor.steps.redis_write import write as write_script
from tests.support.bench import Killed, probe, probed
from tests.support.keys import snapshot
from tests.support.plans import plan, stage
from tests.support.waiting import until
from tests.support.writes import OWN, WRITES, retry, undo, write


@pytest.mark.parametrize("expiry", ["absent", "none", "deadline"])
@pytest.mark.parametrize("ttl", [None, "1h"])
def test_each_op_is_undone_to_the_byte_and_the_millisecond(bench, redis_server, expiry, ttl):
    steps = []
    for number, ((command, *arguments), keys) in enumerate(WRITES):
        key = f"cfg:{number}"
        steps.append(write(key=key, ttl=None if keys.get("op") == "delete" else ttl, **keys))
        if expiry != "absent":
            bench.redis.execute_command(command, key, *arguments)
        if expiry == "deadline":
            bench.redis.expire(key, 600)
    before = snapshot(redis_server, "cfg:*")
    plan_id = bench.ended(plan(stage("a", *steps), tenants=3, max_concurrency=1))
    assert (bench.status(plan_id), snapshot(redis_server, "cfg:*") == before) == ("COMPLETED", False)

    undo(bench, plan_id)

    assert bench.client.status(plan_id).failures == []
    assert snapshot(redis_server, "cfg:*") == before


@pytest.mark.parametrize("keys", [{"field": OWN, "value": "new"}, {"op": "sadd", "value": OWN}])
def test_one_tenant_of_a_shared_collection_is_undone_alone_and_the_last_puts_back_its_expiry(bench, keys):
    plan_id = bench.ended(plan(stage("a", write(**keys, ttl="1h")), tenants=3))
    members = bench.redis.hkeys if "field" in keys else bench.redis.smembers
    bench.redis.execute_command(
        *(("HSET", "cfg", "other", 1) if "field" in keys else ("SADD", "cfg", "other"))
    )

    undo(bench, plan_id, tenants="t0")

    assert (set(members("cfg")), bench.redis.ttl("cfg") > 0) == ({"t1", "t2", "other"}, True)
    undo(bench, plan_id)
    assert (set(members("cfg")), bench.redis.ttl("cfg")) == ({"other"}, -1)


def test_several_writes_to_one_key_are_undone(bench, redis_server):
    bench.redis.hset("cfg", "a", "old")
    before = snapshot(redis_server, "cfg")
    steps = [write(field="a", value=1), write(op="delete"), write(value="x", ttl="1h"), write(value="y")]
    plan_id = bench.ended(plan(stage("a", *steps[:3]), stage("b", steps[3])))

    assert undo(bench, plan_id).status == "ROLLED_BACK"
    assert snapshot(redis_server, "cfg") == before


def test_a_changed_field_leaves_all_of_that_write_alone(bench):
    plan_id = bench.ended(plan(stage("a", write(fields={"a": 1, "b": 2}))))
    bench.redis.hset("cfg", "b", "theirs")

    assert undo(bench, plan_id).failure.code == "CHANGED"
    assert bench.redis.hgetall("cfg") == {"a": "1", "b": "theirs"}


@pytest.mark.parametrize("meddle", [["DEL cfg"], ["DEL cfg", "SET cfg theirs"]])
def test_a_key_that_someone_deleted_or_gave_another_type_has_been_changed(bench, meddle):
    bench.redis.hset("cfg", "a", "old")
    plan_id = bench.ended(plan(stage("a", write(field="a", value="new"))))
    for command in meddle:
        bench.redis.execute_command(*command.split())

    assert undo(bench, plan_id).failure.code == "CHANGED"
    undo(bench, plan_id, force=True)
    assert bench.redis.hgetall("cfg") == {"a": "old"}


def test_a_value_that_would_have_expired_by_now_is_not_brought_back(bench):
    bench.redis.set("cfg", "old", px=300)
    bench.redis.set("timer", "", px=301)
    plan_id = bench.ended(plan(stage("a", write(value="new"))))
    until(lambda: not bench.redis.exists("timer"))

    assert (undo(bench, plan_id).status, bench.redis.exists("cfg")) == ("ROLLED_BACK", 0)


def test_a_value_that_the_plans_own_ttl_took_away_is_restored(bench):
    bench.redis.set("cfg", "old")
    plan_id = bench.ended(plan(stage("a", write(value="new", ttl="1ms"))))
    until(lambda: not bench.redis.exists("cfg"))

    assert (undo(bench, plan_id).status, bench.redis.get("cfg")) == ("ROLLED_BACK", "old")


def test_a_collection_that_the_plans_ttl_took_away_is_not_called_undone(bench):
    bench.redis.hset("cfg", "other", "theirs")
    plan_id = bench.ended(plan(stage("a", write(field="a", value="new", ttl="1ms"))))
    until(lambda: not bench.redis.exists("cfg"))

    assert "has expired under the plan's ttl" in undo(bench, plan_id).failure.message


def test_a_pushed_item_that_was_taken_from_its_list_is_not_undone(bench):
    plan_id = bench.ended(plan(stage("a", write(op="lpush", value="job"))))
    bench.redis.rpop("cfg")

    assert undo(bench, plan_id).not_undone == ["a: the item pushed to cfg had left the list"]


def test_the_journal_is_in_no_event(bench):
    bench.redis.set("cfg", "hunter2")
    plan_id = bench.ended(plan(stage("a", write(value="new"))))
    undo(bench, plan_id)

    history = str(list(bench.client.events(plan_id)))

    assert ("hunter2" in history, "aHVudGVyMg" in history, "TaskRolledBack" in history) == (
        False,
        False,
        True,
    )


def test_a_retried_stage_that_rebuilds_a_list_leaves_the_list(bench):
    bench.fail("check")
    plan_id = bench.ended(plan(stage("a", write(op="delete"), write(op="lpush", value="x"), probe("check"))))
    assert bench.redis.lrange("cfg", 0, -1) == ["x"]
    retry(bench, plan_id)
    assert (bench.status(plan_id), bench.redis.lrange("cfg", 0, -1)) == ("COMPLETED", ["x"])


def test_previous_is_not_the_tasks_own_write_after_a_retry(bench):
    bench.redis.set("cfg", "old")
    bench.fail("check")
    back = write(key="remote", value="{{ steps.it.previous }}")
    plan_id = bench.ended(plan(stage("a", write(value="new", id="it"), probe("check"), rollback=[back])))
    retry(bench, plan_id)
    assert (undo(bench, plan_id).status, bench.redis.get("remote")) == ("ROLLED_BACK", "old")


def test_an_undo_after_a_forced_retry_does_not_wipe_the_plan_in_between(bench):
    bench.redis.set("cfg", "old")
    bench.fail("check")
    first = bench.ended(plan(stage("a", write(value="A"), probe("check"))))
    bench.ended(plan(stage("a", write(value="B"))))
    retry(bench, first, force=True)
    assert undo(bench, first).failure.code == "SUPERSEDED"
    assert (undo(bench, first, force=True).status, bench.redis.get("cfg")) == ("ROLLED_BACK", "B")


def test_a_forced_retry_does_not_lift_the_guard_on_earlier_stages(bench):
    bench.redis.set("cfg", "old")
    bench.fail("b")
    first = bench.ended(plan(stage("a", write(value="same")), *probed("b")))
    bench.ended(plan(stage("a", write(value="same"))))
    retry(bench, first, force=True)
    assert (undo(bench, first).status, bench.redis.get("cfg")) == ("ROLLBACK_FAILED", "same")


def test_a_write_by_another_between_two_tries_is_what_comes_back(bench, monkeypatch):
    bench.redis.set("cfg", "old")
    plan_id = bench.submit(plan(stage("a", write(value="new"))))
    (message,) = bench.take()
    with monkeypatch.context() as patch:
        patch.setattr(write_script, "run_fenced", lambda *_: Killed.throw())
        with pytest.raises(Killed):
            bench.run(message)
    bench.redis.set("cfg", "theirs")
    bench.expire_lease(message)
    upkeep.recover(bench.engine)
    bench.drain()
    assert (undo(bench, plan_id).status, bench.redis.get("cfg")) == ("ROLLED_BACK", "theirs")


def test_a_shared_value_does_not_stay_in_a_plan_that_is_rolled_back(bench):
    bench.redis.set("cfg", "old")
    bench.fail("check", "t1")
    plan_id = bench.ended(plan(stage("a", write(value="new"), probe("check")), tenants=2, max_concurrency=1))
    undo(bench, plan_id, tenants="t0")
    retry(bench, plan_id, tenants="t1")
    undo(bench, plan_id)
    assert (bench.status(plan_id), bench.redis.get("cfg")) == ("ROLLED_BACK", "old")


@pytest.mark.parametrize("force", [False, True])
def test_an_expiry_that_someone_else_has_put_off_is_put_back_only_by_force(bench, force):
    bench.redis.hset("cfg", "other", "theirs")
    bench.redis.expire("cfg", 600)
    first = bench.ended(plan(stage("a", write(field=OWN, value="new", ttl="1h")), tenants=["t0"]))
    bench.ended(plan(stage("a", write(field=OWN, value="new", ttl="2h")), tenants=["t1"]))

    task = undo(bench, first, force=force)

    assert (task.status, bench.redis.hgetall("cfg")) == ("ROLLED_BACK", {"other": "theirs", "t1": "new"})
    assert (bench.redis.ttl("cfg") <= 600, len(task.not_undone)) == (force, 0 if force else 1)


def test_a_collection_lost_to_the_plans_ttl_is_not_called_undone_once_it_is_made_again(bench):
    bench.redis.hset("cfg", "other", "theirs")
    plan_id = bench.ended(plan(stage("a", write(field="a", value="new", ttl="1ms"))))
    until(lambda: not bench.redis.exists("cfg"))
    bench.redis.hset("cfg", "later", "x")
    assert undo(bench, plan_id).failure.code == "CHANGED"


def test_a_shared_hash_that_was_emptied_on_the_way_gets_its_expiry_back(bench):
    bench.redis.hset("cfg", mapping={"t0": "old", "t1": "old"})
    bench.redis.expire("cfg", 600)
    steps = [stage("a", write(op="delete", field=OWN)), stage("b", write(field=OWN + ":v2", value="new"))]
    plan_id = bench.ended(plan(*steps, tenants=2))
    undo(bench, plan_id, tenants="t1")
    undo(bench, plan_id)
    assert (bench.status(plan_id), bench.redis.hgetall("cfg")) == ("ROLLED_BACK", {"t0": "old", "t1": "old"})
    assert bench.redis.ttl("cfg") > 0


def test_a_rollback_steps_write_is_not_taken_for_someone_elses(bench):
    bench.redis.set("cfg", "old")
    stages = [stage("a", write(value="on")), stage("b", probe("b"), rollback=[write(value="draining")])]
    task = undo(bench, bench.ended(plan(*stages)))
    assert (task.status, bench.redis.get("cfg")) == ("ROLLED_BACK", "old")


def test_force_that_arrives_while_an_undo_runs_is_not_lost(bench, monkeypatch):
    plan_id = bench.ended(plan(stage("a", write(value="new"))))
    bench.redis.set("cfg", "theirs")
    bench.client.rollback(plan_id)
    real = restore.run_fenced

    def late(*arguments):
        monkeypatch.setattr(restore, "run_fenced", real)
        bench.client.rollback(plan_id, force=True)
        return real(*arguments)

    monkeypatch.setattr(restore, "run_fenced", late)
    bench.drain()
    assert (bench.status(plan_id), bench.redis.get("cfg")) == ("ROLLED_BACK", None)
