import pytest

from executor import BadInput, NotFound, Overloaded
from executor.engine import upkeep
from executor.engine.admit import admit
from tests.support.plans import plan, stage
from tests.support.waiting import until


def age_messages(redis):
    """As if an hour had passed since they were sent."""
    for task_id in redis.zrange("executor:sent", 0, -1):
        redis.zincrby("executor:sent", -3_600_000, task_id)


def test_with_no_worker_the_queue_stays_short_and_does_not_grow(client, redis):
    client.submit(plan(tenants=1000, max_concurrency=1000))
    assert redis.llen("executor.stages") == 16

    for _ in range(3):
        age_messages(redis)
        upkeep.recover(client._engine)
        admit(client._engine)

    assert redis.llen("executor.stages") == 16


def test_a_message_is_lost_once_a_later_one_has_been_claimed(bench, redis):
    bench.submit(plan())
    (lost,) = bench.take()
    age_messages(redis)
    redis.lpush("executor.stages", "the queue is not empty")
    bench.system.backlog.recover()
    assert bench.take() == []

    bench.submit(plan(tenants=["other"]))
    bench.begin(*bench.take())
    bench.system.backlog.recover()

    (again,) = bench.take()
    assert (bench.run(lost), bench.run(again)) == ("duplicate", "completed")


def test_a_stage_takes_as_many_redis_commands_in_a_large_plan_as_in_a_small_one(bench, redis):
    def commands(size):
        plan_id = bench.submit(plan(tenants=[f"{size}-{n}" for n in range(size)], max_concurrency=1))
        redis.config_resetstat()
        for _ in range(20):
            bench.run(*bench.take())
        bench.client.status(plan_id)
        spent = redis.info("stats")["total_commands_processed"]
        bench.client.pause(plan_id)
        bench.drain()
        return spent

    commands(50)  # Loads the scripts.

    assert commands(20_000) == pytest.approx(commands(100), rel=0.02)


def test_a_plan_ends_even_if_the_worker_of_its_last_task_dies_at_once(bench, monkeypatch):
    plan_id = bench.submit(plan())
    monkeypatch.setattr("executor.engine.runner.stage.follow_up", lambda *_: None)
    bench.run(*bench.take())
    assert bench.client.status(plan_id).status == "RUNNING"

    upkeep.advance_plans(bench.engine)

    assert bench.system.celery.AsyncResult(plan_id).result["status"] == "COMPLETED"


@pytest.mark.parametrize("settings", [{"checkpoint_ttl": 1}])
def test_checkpoints_expire_from_the_plans_end_and_journals_stay(bench, redis):
    write = {"type": "redis_write", "id": "write", "key": "cfg", "value": 1}
    plan_id = bench.submit(plan(stage("one", write), stage("two")))
    bench.run(*bench.take())
    assert redis.zcard("executor:sweeps") == 0
    assert bench.task(plan_id).has_checkpoint
    bench.drain()

    until(bench.system.backlog.sweep)

    assert not bench.task(plan_id).has_checkpoint
    assert not redis.hexists(f"executor:task:{plan_id}-0", "outputs")
    assert bench.journal(f"{plan_id}-0")


def test_a_full_redis_refuses_a_plan_shows_none_of_it_and_can_still_be_read(client, redis):
    earlier = client.submit(plan())
    redis.config_set("maxmemory", redis.info("memory")["used_memory"] + 2_000_000)

    # As where INFO is forbidden, so that the plan is not refused beforehand.
    client._system.get().connection.has_info = False

    with pytest.raises(Overloaded, match="out of memory"):
        client.submit(plan(tenants=20_000))

    redis.config_set("maxmemory", 1)
    assert client.plans() == [client.status(earlier.name)] == [earlier]
    assert len(client.tasks(earlier.id)) == 1
    assert list(client.events(earlier.id))


def test_a_clock_that_is_set_back_does_not_make_every_message_look_lost(bench, client, redis):
    client.submit(plan())
    redis.hset("executor:fleet", "claimed", bench.system.plans.now() + 3_600_000)
    age_messages(redis)

    bench.system.backlog.recover()

    assert bench.take() == []


def test_heartbeats_are_kept_for_only_a_minute(bench, redis):
    bench.submit(plan())
    commit = bench.begin(*bench.take())
    redis.xadd("executor:progress", {"plan": "old"}, id=f"{bench.system.plans.now() - 61_000}-0")
    feed = redis.xlen("executor:feed")

    bench.system.tasks.announce([commit.task])

    assert (redis.xlen("executor:progress"), redis.xlen("executor:feed")) == (1, feed)


def test_a_plan_is_found_by_id_prefix_or_name(client, redis):
    plans = [client.submit(plan(name="nightly")).id for _ in range(2)]
    shared = plans[0][:6]
    redis.zadd("executor:ids", {f"{shared}0000000000": 0})

    assert client.status("nightly").id == plans[-1]
    assert client.status(plans[0][:10]).id == plans[0]
    with pytest.raises(BadInput, match="Several plans"):
        client.status(shared)
    with pytest.raises(NotFound):
        client.status("")


@pytest.mark.parametrize(("gate", "sent"), [("open", 2), ("damaged", 0)])
def test_only_an_open_gate_lets_tasks_start(bench, redis, gate, sent):
    plan_id = bench.submit(plan(tenants=2), hold=True)
    redis.hset(f"executor:plan:{plan_id}", "gate", gate)
    redis.zadd("executor:admissible", {plan_id: 3e13})

    assert len(bench.take()) == sent
