"""A worker that meets data of a later release."""

import json

import pytest

from executor import Refused
from executor.engine import upkeep
from tests.support.bench import probed
from tests.support.plans import plan, stage
from tests.support.rollbacks import write


def of_a_newer_format(stored):
    stored["format"] += 1


def with_an_unknown_field(stored):
    stored["value"]["novelty"] = "night"


@pytest.mark.parametrize("newer", [of_a_newer_format, with_an_unknown_field])
def test_it_leaves_the_task_as_it_is_to_another_worker(bench, redis, newer):
    plan_id = bench.submit(plan(*probed("a")))
    key = f"executor:task:{plan_id}-0"
    readable = redis.hget(key, "state")
    newer(stored := json.loads(readable))
    redis.hset(key, "state", later := json.dumps(stored, separators=(",", ":")))
    bench.serve()

    for _ in range(6):
        bench.wake()
        assert [bench.run(message) for message in bench.take()] == ["waiting"]
        upkeep.recover(bench.engine)

    assert (redis.hget(key, "state"), bench.ran()) == (later, [])
    assert bench.client.status(plan_id).waiting_for == "1 for a worker of a newer release"
    with pytest.raises(Refused, match="Upgrade Executor"):
        bench.client.cancel(plan_id, tenants="t0")
    redis.hset(key, "state", readable)
    bench.wake()
    bench.drain()
    assert (bench.status(plan_id), bench.ran()) == ("COMPLETED", ["a"])


def test_it_does_not_fail_an_undo_whose_journal_it_cannot_read(bench, redis):
    plan_id = bench.ended(plan(stage("a", write("new"))))
    key = f"executor:journal:{plan_id}-0"
    of_a_newer_format(entry := json.loads(redis.lindex(key, 0)))
    redis.lset(key, 0, json.dumps(entry))

    bench.client.rollback(plan_id)
    bench.drain()

    assert (bench.statuses(plan_id), redis.get("cfg:t0")) == (["ROLLING_BACK"], "new")
