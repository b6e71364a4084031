"""An undo gives a hash's field its deadline back."""

import pytest

from tests.support.acl import other  # noqa: F401
from tests.support.bench import probe
from tests.support.meddling import before_each_write
from tests.support.plans import plan, stage
from tests.support.waiting import until
from tests.support.writes import retry, undo, write


def state(redis):
    return redis.hgetall("cfg"), redis.hpexpiretime("cfg", "a", "b", "c"), redis.pexpiretime("cfg")


def fill(redis, millis=600_000):
    redis.hset("cfg", mapping={"a": "old", "b": "old"})
    redis.hpexpire("cfg", millis, "a")


@pytest.mark.parametrize("retried", [False, True])
@pytest.mark.parametrize(
    "writes",
    [
        [{"field": "a", "value": "new"}],
        [{"field": "a", "value": "old"}],
        [{"fields": {"a": 1, "b": 2, "c": 3}, "ttl": "1h"}],
        [{"op": "delete", "field": "b"}, {"op": "delete", "field": "a"}],
        [{"field": "a", "value": 1}, {"field": "a", "value": 2}],
        [{"op": "delete"}],
    ],
)
def test_the_deadline_comes_back(bench, writes, retried):
    fill(bench.redis)
    before = state(bench.redis)
    bench.fail("check")
    plan_id = bench.ended(plan(stage("a", *(write(**keys) for keys in writes), probe("check"))))
    if retried:
        retry(bench, plan_id)
    assert state(bench.redis) != before

    assert (undo(bench, plan_id).status, state(bench.redis)) == ("ROLLED_BACK", before)


def test_a_field_that_would_have_expired_by_now_is_not_brought_back(bench):
    fill(bench.redis, 300)
    bench.redis.set("timer", "", px=301)
    plan_id = bench.ended(plan(stage("a", write(field="a", value="new"))))
    until(lambda: not bench.redis.exists("timer"))

    assert (undo(bench, plan_id).status, bench.redis.hgetall("cfg")) == ("ROLLED_BACK", {"b": "old"})


def test_a_deadline_that_is_set_between_the_read_and_the_write_comes_back(bench, monkeypatch):
    fill(bench.redis)
    before_each_write(monkeypatch, lambda: bench.redis.hexpire("cfg", 600, "b"))

    undo(bench, bench.ended(plan(stage("a", write(field="b", value="new")))))

    assert bench.redis.httl("cfg", "b")[0] > 0


@pytest.mark.parametrize("command", ["HPEXPIRETIME", "HPEXPIREAT"])
def test_a_deadline_that_could_not_come_back_is_not_removed(other, bench, command):  # noqa: F811
    fill(other.client)
    other.restrict(f"-{command}")
    before = state(other.client)

    task = bench.task(bench.ended(plan(stage("a", write(field="a", value="new", connection="other")))))

    assert (command in task.failure.message, state(other.client)) == (True, before)
