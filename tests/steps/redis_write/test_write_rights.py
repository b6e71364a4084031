"""A write is refused if the Redis user could not finish it, or undo it."""

import pytest

from tests.support.plans import plan, stage
from tests.support.writes import HASH, LIST, SET, STRING, ZSET, fill, undo, write


def state(redis):
    return redis.dump("cfg"), redis.ttl("cfg") > 0


def test_a_collection_that_could_not_be_restored_is_not_deleted(other, bench):
    other.restrict("-@dangerous")
    other.client.hset("cfg", "a", "old")

    plan_id = bench.ended(plan(stage("a", write(op="delete", connection="other"))))

    failure = bench.task(plan_id).failure
    assert (failure.code, "may not run RESTORE" in failure.message) == ("NOT_PERMITTED", True)
    assert (undo(bench, plan_id).status, other.client.hgetall("cfg")) == ("ROLLED_BACK", {"a": "old"})


def test_a_rollback_step_needs_no_undo_of_its_own(other, bench):
    other.restrict("-@dangerous")
    other.client.hset("cfg", "a", "old")

    plan_id = bench.ended(plan(stage("a", rollback=[write(op="delete", connection="other")])))

    assert (undo(bench, plan_id).status, other.client.exists("cfg")) == ("ROLLED_BACK", 0)


@pytest.mark.parametrize(
    ("contents", "expires", "keys"),
    [
        (None, False, {"value": "new", "ttl": "1h"}),
        (STRING, True, {"op": "delete"}),
        (HASH, False, {"fields": {"t0": 1, "added": 2}, "ttl": "1h"}),
        (("HSET", "t0", "last"), True, {"op": "delete", "field": "t0"}),
        (None, False, {"op": "sadd", "value": "added"}),
        (SET, False, {"op": "delete"}),
        (ZSET, True, {"op": "zadd", "value": "added", "score": 1, "ttl": "1h"}),
        (LIST, False, {"op": "lpush", "value": "added"}),
    ],
)
def test_without_any_one_command_a_write_is_refused_or_else_can_be_undone(
    other, bench, contents, expires, keys
):
    redis = other.client

    def run():
        redis.delete("cfg")
        fill(redis, contents)
        if expires:
            redis.expire("cfg", 600)
        before = state(redis)
        plan_id = bench.ended(plan(stage("a", write(connection="other", **keys))))
        if failure := bench.task(plan_id).failure:
            return failure, state(redis) == before
        return None, undo(bench, plan_id).status == "ROLLED_BACK" and redis.exists("cfg") == bool(contents)

    assert run() == (None, True)
    used = {name.removeprefix("cmdstat_") for name in redis.info("commandstats")}
    for command in sorted(name for name in used if not name.startswith(("client", "hello", "auth"))):
        other.restrict(f"+@all -{command}")
        failure, as_it_was = run()
        assert as_it_was, (command, failure)
        if failure and failure.code == "NOT_PERMITTED":
            assert f"may not run {command.upper()}," in failure.message
