import json
from datetime import timedelta

import pytest

from executor import BadInput, ExecutorError, Refused, Wait
from executor.replay.replay import check_a_sample
from tests.support.bench import end_retention, probe, probed
from tests.support.plans import plan, stage
from tests.support.waiting import until

WRITE = {"type": "redis_write", "key": "cfg:{{ tenant.id }}", "value": "new"}
STAGES = [stage("one", WRITE, probe("one")), stage("two", probe("two"))]


def edit(redis, key, **values):
    state = json.loads(redis.hget(key, "state"))
    state["value"] |= values
    redis.hset(key, "state", json.dumps(state))


# Of a plan in which t0 has completed, t1 has failed, t2 is paused after a stage, and t3 has not begun.
DAMAGE = {
    "a status": lambda redis, id: edit(redis, f"executor:task:{id}-1", status="COMPLETED"),
    "a checkpoint": lambda redis, id: edit(redis, f"executor:task:{id}-2", checkpoint=None),
    "a Task's state": lambda redis, id: redis.hset(f"executor:task:{id}-0", "state", "{"),
    "a Task's stage": lambda redis, id: redis.hset(f"executor:task:{id}-2", "stage", 0),
    "a Task's queue state": lambda redis, id: redis.hset(f"executor:task:{id}-3", "place", "ended"),
    **{f"Task {n}": lambda redis, id, n=n: redis.delete(f"executor:task:{id}-{n}") for n in range(4)},
    "a counter": lambda redis, id: redis.hincrby(f"executor:plan:{id}:counts", "COMPLETED:0", 5),
    "a counter's type": lambda redis, id: redis.hset(f"executor:plan:{id}:counts", "failed", "x"),
    "in_flight": lambda redis, id: redis.hset(f"executor:plan:{id}", "in_flight", 9),
    "the gate": lambda redis, id: redis.hset(f"executor:plan:{id}", "gate", "closed"),
    "the plan's state": lambda redis, id: edit(redis, f"executor:plan:{id}", status="COMPLETED"),
    "the plan": lambda redis, id: redis.delete(f"executor:plan:{id}"),
    **{
        part: lambda redis, id, part=part: redis.delete(f"executor:plan:{id}:{part}")
        for part in ("counts", "places", "causes", "examples", "ready", "change")
    },
    "a stray": lambda redis, id: redis.zadd(f"executor:plan:{id}:ready", {f"{id}-0": 0}),
    "the tree": lambda redis, id: redis.delete(f"executor:plan:{id}:class:", *redis.keys("*:aside:*")),
    "a group": lambda redis, id: redis.hset(f"executor:plan:{id}:groups", "9:x", 1),
    "a lock": lambda redis, id: redis.hset("executor:holders", "t0", f"{id}-0"),
    **{
        index: lambda redis, _, index=index: redis.delete(f"executor:{index}")
        for index in ("dead", "tenant:t1", "plans", "active")
    },
}


def paused_plan(bench):
    tenants = [{"id": f"t{n}", "db": "a"} for n in range(4)]
    bench.fail("two", "t1")
    plan_id = bench.submit(plan(*STAGES, tenants=tenants, max_concurrency_per={"db": 1}))
    for _ in range(5):
        bench.run(*bench.take())
    bench.client.pause(plan_id)
    bench.drain()
    assert bench.statuses(plan_id) == ["COMPLETED", "FAILED", "PAUSED", "PENDING"]
    return plan_id


def views_of(client, plan_id):
    return client.plans(), client.tasks(plan_id), client.dead_letters(), client.tenant("t1")


def test_damage_is_found_and_repaired_with_no_effect_and_the_plan_goes_on(bench, redis, subtests):
    client = bench.client
    for name, damage in DAMAGE.items():
        with subtests.test(name):
            redis.flushdb()
            bench.calls.clear()
            plan_id = paused_plan(bench)
            before, calls = views_of(client, plan_id), len(bench.calls)
            redis.set("cfg:t3", "old")
            assert client.replay(plan_id).consistent

            damage(redis, plan_id)

            assert not client.replay(plan_id).consistent
            assert client.replay(plan_id, repair=True).repaired
            assert client.replay(plan_id).differences == []
            assert (views_of(client, plan_id), bench.drain(), len(bench.calls)) == (before, [], calls)
            bench.probes.clear()
            client.resume(plan_id)
            client.retry(plan_id)
            bench.drain()
            assert (bench.status(plan_id), bench.ran("t2")) == ("COMPLETED", ["one", "two"])
            client.rollback(plan_id)
            bench.drain()
            assert redis.mget("cfg:t0", "cfg:t1", "cfg:t2", "cfg:t3") == [None, None, None, "old"]
            assert redis.keys("executor:lock:*") + redis.keys("executor:unfinished") == []


def test_a_difference_names_its_tenant_its_field_and_both_values(bench, redis):
    plan_id = paused_plan(bench)
    DAMAGE["a status"](redis, plan_id)
    DAMAGE["a counter"](redis, plan_id)

    found = {
        (difference.tenant, difference.field): (difference.live, difference.replayed)
        for difference in bench.client.replay(plan_id).differences
    }

    assert found == {("t1", "status"): ("COMPLETED", "FAILED"), (None, "counter COMPLETED:0"): (6, 1)}
    assert [event.type for event in bench.client.events()][-1] == "PlanDrifted"


def test_a_plan_that_moves_while_it_is_read_compares_equal_and_is_not_repaired(bench, monkeypatch):
    plan_id = bench.submit(plan(*probed("a", "b"), tenants=250, max_concurrency=1))
    run = bench.system.connection.run

    def with_a_stage_before(script, /, *raw, **input):
        if script.startswith("replay/inspect"):
            bench.run(*bench.take())
        return run(script, *raw, **input)

    monkeypatch.setattr(bench.system.connection, "run", with_a_stage_before)

    found = bench.client.replay(plan_id)
    assert (found.differences, found.counts["COMPLETED"]) == ([], 2)
    with pytest.raises(Refused, match="pause it first"):
        bench.client.replay(plan_id, repair=True)


def test_a_repair_leaves_a_waiting_stage_its_slot(bench, redis):
    bench.probes["a"] = lambda _: Wait(60)
    plan_id = bench.submit(plan(*probed("a"), tenants=3, max_concurrency=2))
    bench.drain()
    bench.client.pause(plan_id)
    redis.delete(f"executor:plan:{plan_id}:places")

    bench.client.replay(plan_id, repair=True)

    assert (bench.client.status(plan_id).in_flight, bench.take()) == (2, [])


def test_as_of_a_time_it_shows_the_plan_as_it_was(bench):
    plan_id = paused_plan(bench)
    then = list(bench.client.events(plan_id))[-1].occurred_at
    until(lambda: bench.system.plans.now() > then.timestamp() * 1000 + 5)
    bench.client.resume(plan_id)
    bench.drain()

    found = bench.client.replay(plan_id, until=then.replace(tzinfo=None))

    assert (found.status, [task.status for task in found.tasks]) == (
        "PAUSED",
        ["COMPLETED", "FAILED", "PAUSED", "PENDING"],
    )
    assert {difference.tenant for difference in found.differences} == {None, "t2", "t3"}
    assert bench.client.replay(plan_id, until=then + timedelta(days=1)).consistent
    with pytest.raises(BadInput, match="did not exist then"):
        bench.client.replay(plan_id, until=then - timedelta(days=1))
    with pytest.raises(BadInput, match="takes all of the events"):
        bench.client.replay(plan_id, until=then, repair=True)


@pytest.mark.parametrize("lost", [0, 1, 4, -1])
def test_a_history_with_a_hole_repairs_nothing(bench, redis, lost):
    plan_id = paused_plan(bench)
    history, before = f"executor:plan:{plan_id}:events", views_of(bench.client, plan_id)
    redis.xdel(history, redis.xrange(history)[lost][0])

    with pytest.raises(ExecutorError, match=r"history of plan \w+ is damaged|Events are missing"):
        bench.client.replay(plan_id, repair=True)

    assert views_of(bench.client, plan_id) == before


@pytest.mark.parametrize("size", [3, 30])
@pytest.mark.parametrize("part", ["Tasks", "counter"])
def test_the_background_check_reports_drift_once_and_a_repair_clears_it(bench, redis, size, part):
    def checked():
        redis.hdel("executor:fleet", "checked")
        check_a_sample(bench.engine, bench.system.stored_plans, 60)
        return [finding.status for finding in bench.client.doctor() if finding.check == "drift"]

    plan_id = bench.ended(plan(*STAGES, tenants=size))
    assert checked() == []
    for at in range(size) if part == "Tasks" else ():
        edit(redis, f"executor:task:{plan_id}-{at}", checkpoint=None)
    redis.hincrby(f"executor:plan:{plan_id}:counts", "COMPLETED:0", int(part == "counter"))

    check_a_sample(bench.engine, bench.system.stored_plans, 60)
    assert bench.system.stored_plans.drifted() == []
    assert checked() == checked() == ["fault"]

    bench.client.replay(plan_id, repair=True)
    assert checked() == []
    assert [event.type for event in bench.client.events() if not event.sequence] == [
        "PlanDrifted",
        "PlanRepaired",
    ]


@pytest.mark.parametrize(
    ("action", "damage", "end"),
    [
        ("rollback", "Task 1", "ROLLED_BACK"),
        ("cancel", "Task 1", "CANCELLED"),
        (None, "the plan", "COMPLETED"),
        (None, "the plan's state", "COMPLETED"),
    ],
)
def test_a_plan_that_cannot_be_paused_is_repaired_as_it_is(bench, redis, action, damage, end):
    spec = plan(*STAGES, tenants=2)
    plan_id = bench.submit(spec, key="k")
    for message in bench.take():
        bench.run(message)
    DAMAGE[damage](redis, plan_id)
    if action:
        getattr(bench.client, action)(plan_id)
        bench.drain()

    assert bench.client.replay(plan_id, repair=True).repaired

    bench.drain()
    assert bench.status(plan_id) == end
    assert (redis.keys("executor:lock:*"), bench.submit(spec, key="k")) == ([], plan_id)


def test_a_state_that_cannot_be_read_says_how_to_repair_it(bench, redis):
    plan_id = paused_plan(bench)
    DAMAGE["a Task's state"](redis, plan_id)

    with pytest.raises(
        ExecutorError, match=f"Task {plan_id}-0 is damaged. Next: executor replay {plan_id} --repair"
    ):
        bench.client.tasks(plan_id)


@pytest.mark.parametrize("size", [3, 30])
def test_a_plan_that_is_swept_away_as_it_is_checked_has_not_drifted(bench, redis, monkeypatch, size):
    plan_id = bench.ended(plan(tenants=size))
    end_retention(bench, plan_id)
    monkeypatch.setattr(bench.system.stored_plans, "due_for_check", lambda _: (plan_id, size))

    check_a_sample(bench.engine, bench.system.stored_plans, 60)

    assert bench.system.stored_plans.drifted() == []


def test_the_background_check_adds_up_the_quotas_sums_anew(bench, redis):
    bench.submit(plan(tenants=3))
    before = redis.hgetall("executor:unfinished")
    redis.hincrby("executor:unfinished", "tasks", 90)

    check_a_sample(bench.engine, bench.system.stored_plans, 60)

    assert redis.hgetall("executor:unfinished") == before
