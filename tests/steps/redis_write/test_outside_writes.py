"""`redis_write` replaces only what it has journalled, and only if it can put that back."""

from functools import partial

import pytest

from executor.net.redis_url import connect
from executor.steps.redis_write import write as write_script
from executor.testing import executor_client, executor_longest_wait, executor_real_connections  # noqa: F401
from tests.support.keys import snapshot
from tests.support.meddling import before_each_write
from tests.support.plans import plan, stage
from tests.support.writes import HASH, SET, STRING, WRITES, ZSET, fill, undo, write


@pytest.mark.parametrize(
    ("contents", "keys", "outside"),
    [
        (STRING, {"value": "new"}, "SET cfg theirs"),
        (None, {"value": "new"}, "SET cfg theirs"),
        (STRING, {"value": "new"}, "DEL cfg"),
        (STRING, {"value": "new"}, "EXPIRE cfg 600"),
        (HASH, {"fields": {"t0": 1, "added": 2}}, "HSET cfg added theirs"),
        (HASH, {"op": "delete", "field": "t0"}, "HSET cfg t0 theirs"),
        (HASH, {"op": "delete"}, "HSET cfg added theirs"),
        (SET, {"op": "sadd", "value": "added"}, "SADD cfg added"),
        (ZSET, {"op": "zadd", "value": "t0", "score": 3}, "ZADD cfg 2 t0"),
    ],
)
def test_a_write_between_the_read_and_the_write_is_what_comes_back(
    bench, redis_server, monkeypatch, contents, keys, outside
):
    fill(bench.redis, contents)
    theirs = {}

    def meddle():
        bench.redis.execute_command(*outside.split())
        theirs.update(snapshot(redis_server, "cfg"))

    before_each_write(monkeypatch, meddle)
    plan_id = bench.ended(plan(stage("a", write(**keys))))

    assert (bench.status(plan_id), undo(bench, plan_id).status) == ("COMPLETED", "ROLLED_BACK")
    assert snapshot(redis_server, "cfg") == theirs


def test_other_fields_of_a_shared_hash_and_its_expiry_may_change_meanwhile(bench, monkeypatch):
    before_each_write(monkeypatch, lambda: (bench.redis.hset("cfg", "t1", 1), bench.redis.expire("cfg", 600)))

    task = bench.task(bench.ended(plan(stage("a", write(field="t0", value="new")))))

    assert (task.status, len(bench.journal(task.id))) == ("COMPLETED", 1)


def test_a_key_that_changes_its_type_meanwhile_is_left_alone(bench, monkeypatch):
    before_each_write(monkeypatch, lambda: bench.redis.rpush("cfg", "theirs"))
    plan_id = bench.ended(plan(stage("a", write(value="new"))))

    assert bench.task(plan_id).failure.code == "WRONG_TYPE"
    assert (undo(bench, plan_id, force=True).status, bench.redis.llen("cfg")) == ("ROLLED_BACK", 1)


def test_a_value_that_never_rests_is_not_written_and_not_undone(bench, monkeypatch):
    before_each_write(monkeypatch, *[partial(bench.redis.incr, "cfg")] * 100)
    plan_id = bench.ended(plan(stage("a", write(value="new")), retry={"max_retries": 0}))

    assert bench.task(plan_id).failure.code == "CONTENDED"
    assert (undo(bench, plan_id, force=True).status, bench.redis.get("cfg")) == ("ROLLED_BACK", "10")


@pytest.mark.parametrize("between", [None, "theirs"])
def test_a_script_that_is_sent_twice_writes_once(bench, monkeypatch, between):
    bench.redis.set("cfg", "old")
    send = write_script.run_fenced

    def twice(*arguments):
        send(*arguments)
        if between:
            bench.redis.set("cfg", between)
        return send(*arguments)

    monkeypatch.setattr(write_script, "run_fenced", twice)
    plan_id = bench.ended(plan(stage("a", write(value="new"))))

    assert (bench.status(plan_id), bench.redis.get("cfg")) == ("COMPLETED", between or "new")
    undo(bench, plan_id, force=True)
    assert bench.redis.get("cfg") == "old"


def test_every_op_works_in_memory(executor_client):  # noqa: F811
    steps = [write(key=f"cfg:{at}", **keys) for at, (_, keys) in enumerate(WRITES)]
    with connect(executor_client.redis_url) as redis:
        for at, ((command, *arguments), _) in enumerate(WRITES):
            redis.execute_command(command, f"cfg:{at}", *arguments)
            redis.expire(f"cfg:{at}", 600)

        done = executor_client.run(plan(stage("a", *steps)), timeout=60)
        undone = executor_client.rollback(done.id, wait=True, timeout=60)

        assert (done.status, undone.status, redis.get("cfg:0")) == ("COMPLETED", "ROLLED_BACK", STRING[1])
