"""Priorities, groups, rates and queues."""

from collections import Counter, deque
from itertools import islice

import pytest

from executor import BadInput, Client, InvalidPlan, Wait
from executor.engine import upkeep
from tests.support.bench import probe, probed
from tests.support.plans import plan, stage
from tests.support.waiting import until


def big(prefix, *stages, size=200, **keys):
    return plan(*stages, tenants=[f"{prefix}{n}" for n in range(size)], max_concurrency=size, **keys)


def one_slow_worker(bench):
    """Takes messages in the broker's order, a chain's next link last. Yields each stage's plan."""
    queue = deque()
    while True:
        queue += bench.take()
        if not queue:
            return
        message = queue.popleft()
        for task_id in bench.redis.zrange("executor:sent", 0, -1):
            bench.redis.zincrby("executor:sent", -200, task_id)
        result = bench.runner.run(message, {"list": "links", "body": "next", "channel": "", "event": ""})
        if bench.redis.rpop("links"):
            queue.append(type(message)(message.task_id, message.stage + 1, message.epoch))
        if result.outcome != "requeued":
            yield message.plan_id


def test_an_urgent_plan_overtakes_at_the_next_stage_boundary_even_what_is_queued(bench):
    normal = bench.submit(big("n", *probed("a", "b", "c"), size=30))
    worker = one_slow_worker(bench)
    assert list(islice(worker, 3)) == [normal] * 3

    urgent = bench.submit(big("u", *probed("a", "b", "c"), size=2, priority="urgent"))

    assert list(islice(worker, 6)) == [urgent] * 6
    assert bench.status(urgent) == "COMPLETED"
    assert set(worker) == {normal}
    assert Counter(name for name, _ in bench.calls) == {"a": 32, "b": 32, "c": 32}


def test_a_low_plan_still_moves_behind_an_urgent_one(bench):
    urgent = bench.submit(big("u", priority="urgent"))
    low = bench.submit(big("l", priority="low"))

    ran = Counter(islice(one_slow_worker(bench), 120))

    assert 3 <= ran[low] <= 15
    assert bench.status(urgent) == "RUNNING"


def test_a_stage_that_has_begun_is_not_kept_waiting_by_a_higher_priority(bench):
    bench.probes["poll"] = lambda context: None if context.state.pop("waited", 0) else wait_once(context)
    low = bench.submit(big("l", *probed("poll"), size=6, priority="low"))
    bench.drain()
    bench.submit(big("u", priority="urgent"))
    bench.wake()

    assert Counter(islice(one_slow_worker(bench), 30))[low] == 6


def wait_once(context):
    context.state["waited"] = 1
    return Wait(60)


def test_a_small_plan_behind_a_large_one_with_long_chains_gets_half_of_the_turns(bench):
    stages = probed(*"abcdefgh")
    bench.submit(big("large", *stages, size=2000))
    worker = one_slow_worker(bench)
    next(worker)
    small = bench.submit(big("small", *stages[:2], size=10))

    assert Counter(islice(worker, 70))[small] == 20


def test_a_raised_priority_applies_at_once(bench):
    bench.submit(big("a"))
    later = bench.submit(big("b"))
    worker = one_slow_worker(bench)
    next(worker)

    bench.client.update(later, priority="high")

    assert Counter(islice(worker, 20))[later] >= 18


def tenants_on(**sizes):
    return [{"id": f"{db}{n}", "db": db} for db, size in sizes.items() for n in range(size)]


def tenants_of(bench, messages):
    return [
        stored.task.tenant_id for stored in bench.system.tasks.read(message.task_id for message in messages)
    ]


def test_a_full_group_blocks_no_other_and_costs_nothing_however_large(bench, redis):
    bench.serve()
    plan_id = bench.submit(plan(tenants=tenants_on(a=5000, b=3), max_concurrency_per={"db": 2}))
    first = bench.take()
    assert tenants_of(bench, first) == ["a0", "a1", "b0", "b1"]
    assert (
        "4,999 for a slot in a full group (max_concurrency_per db: 2)"
        in bench.client.status(plan_id).waiting_for
    )

    redis.config_resetstat()
    bench.run(first[0])

    assert tenants_of(bench, bench.take()) == ["a2"]
    assert redis.info("stats")["total_commands_processed"] < 400


def test_a_group_is_the_same_in_any_case(bench):
    tenants = [{"id": "a", "db": "db1"}, {"id": "b", "db": "DB1"}, {"id": "c", "db": "db2"}]
    plan_id = bench.submit(plan(tenants=tenants, max_concurrency_per={"db": 1}))

    assert tenants_of(bench, bench.take()) == ["a", "c"]
    assert bench.client.replay(plan_id).differences == []


def test_several_fields_each_hold_and_leave_no_slot_idle(bench):
    tenants = [{"id": n, "db": n % 5, "Region": n % 3} for n in range(60)]
    caps = {"db": 1, "Region": 2}
    plan_id = bench.submit(plan(tenants=tenants, max_concurrency_per=caps))
    flying, left = [], dict(enumerate(tenants))
    while flying := flying + bench.take():
        up = [tenants[int(message.task_id.rpartition("-")[2])] for message in flying]
        left = {n: tenant for n, tenant in left.items() if tenant not in up}
        counts = {name: Counter(tenant[name] for tenant in up) for name in caps}
        assert all(max(counts[name].values()) <= cap for name, cap in caps.items())
        assert not [
            tenant
            for tenant in left.values()
            if all(counts[name][tenant[name]] < caps[name] for name in caps)
        ]
        bench.run(flying.pop(len(left) % len(flying)))

    assert bench.status(plan_id) == "COMPLETED"


def test_groups_hold_in_a_rollback_and_when_a_tenant_is_handed_over(bench):
    other = bench.submit(plan(tenants=["a0", "a1"]))
    holding = bench.take()
    plan_id = bench.submit(plan(*probed("x"), tenants=tenants_on(a=3), max_concurrency_per={"db": 1}))
    (only,) = bench.take()
    for message in holding:
        bench.run(message)
    assert (bench.take(), bench.status(other)) == ([], "COMPLETED")
    bench.run(only)
    bench.drain()

    bench.client.rollback(plan_id)

    assert tenants_of(bench, bench.take()) == ["a2"]


def test_a_rate_lets_tasks_start_one_by_one_and_can_be_raised_or_lifted(bench):
    bench.serve()
    plan_id = bench.submit(plan(*probed("a", "b"), tenants=9, rate="1/h"))
    assert len(bench.drain()) == 2
    assert bench.client.status(plan_id).waiting_for == "8 for the rate (1/h)"
    assert bench.client.tasks(plan_id)[1].waiting_for == "the rate (1/h)"

    assert bench.client.update(plan_id, rate="20 per Second").rate == "20/s"
    # On a slow machine, a drain would keep up with the rate and end the plan.
    until(lambda: [bench.run(message) for message in bench.take()] and bench.ran("t1"))
    bench.client.update(plan_id, rate="1/d")
    assert bench.client.update(plan_id, rate="none").rate is None
    bench.drain()

    assert bench.status(plan_id) == "COMPLETED"
    with pytest.raises(BadInput, match="rate must be like 20/s"):
        bench.client.update(plan_id, rate="0/s")


def test_tasks_that_bunched_up_in_the_queue_still_start_at_the_rate(bench, redis):
    plan_id = bench.submit(plan(tenants=3, rate="1/m"))
    messages = bench.take()
    for _ in range(2):  # As if two minutes had passed with no worker.
        redis.hdel(f"executor:plan:{plan_id}", "admitted_until")
        redis.zadd("executor:paced", {plan_id: 0})
        messages += bench.take()

    assert [bench.run(message) for message in messages] == ["completed", "requeued", "requeued"]
    assert not redis.keys("executor:lock:*")


def test_a_rollback_does_not_wait_for_the_rate(bench):
    plan_id = bench.ended(plan(*probed("a"), tenants=5))
    bench.client.rollback(plan_id, tenants=["t0"])
    bench.client.update(plan_id, rate="1/d")
    bench.client.rollback(plan_id)
    bench.drain()

    assert bench.status(plan_id) == "ROLLED_BACK"


def test_a_queue_with_no_worker_is_named_and_takes_no_slot_or_tenant(bench, redis):
    bench.serve("us")
    tenants = tenants_on(eu=20, us=3)
    plan_id = bench.submit(plan(*probed("a"), tenants=tenants, queue="{{ tenant.db }}", max_concurrency=2))
    assert len(bench.drain()) == 3

    named = "no worker is running on the queue executor.stages.eu"
    assert bench.client.status(plan_id).waiting_for == bench.task(plan_id).waiting_for == named
    assert not redis.keys("executor:lock:*")
    (finding,) = [finding for finding in bench.client.doctor() if finding.check == "queues"]
    assert f"no worker serves executor.stages.eu, which is needed by {plan_id}" in finding.message

    bench.serve("eu")
    bench.drain()
    assert bench.status(plan_id) == "COMPLETED"


def test_queues_share_a_plans_slots_and_an_undo_keeps_to_its_queue(client, bench, redis):
    bench.serve("eu", "us")
    spec = plan(
        stage("a", probe("a")), tenants=tenants_on(eu=9, us=9), queue="{{ tenant.db }}", max_concurrency=4
    )
    plan_id = bench.submit(spec)
    first = bench.take()
    assert sorted(tenants_of(bench, first)) == ["eu0", "eu1", "us0", "us1"]
    bench.run(first[0])

    client.rollback(plan_id, tenants=tenants_of(bench, first[:1]))
    bench.run(first[1])

    assert [queue.name for queue in bench.system.backlog.queues() if queue.unclaimed] == [
        "executor.stages.eu",
        "executor.stages.us",
    ]
    assert not redis.exists("executor.rollback", "executor:undo:sent")


def test_a_lost_message_on_a_queue_of_its_own_is_sent_again_and_an_unused_queue_is_forgotten(bench, redis):
    bench.serve("eu")
    plan_id = bench.submit(plan(queue="eu"))
    (lost,) = bench.take()
    redis.zincrby("executor:to:eu:sent", -60_000, lost.task_id)

    upkeep.recover(bench.engine)
    bench.drain()
    assert bench.status(plan_id) == "COMPLETED"

    bench.system.backlog.register("bench", ["executor.stages.eu"], 0)
    upkeep.recover(bench.engine)
    assert [key for key in [*redis.keys(), *redis.hkeys("executor:fleet")] if "eu" in key.split(":")] == []


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"max_concurrency_per": {"dbs": 2}}, "tenant.dbs is missing for a0; did you mean 'db'"),
        ({"max_concurrency_per": {"db": 0}}, "max_concurrency_per.db: must be greater than or equal to 1"),
        ({"queue": "{{ tenant.region }}"}, "queue: tenant.region is missing for a0"),
        ({"queue": "eu:{{ tenant.db }}"}, r"'eu:a' cannot end a queue's name.*\(for a0\)"),
        ({"queue": "{{ secret('Q') }}"}, "can use neither `steps` nor `secret`"),
        (
            {"queue": "{{ tenant.id }}", "tenants": tenants_on(a=101)},
            "101 queues, more than the limit of 100",
        ),
        *(
            ({"rate": rate}, "rate: must be like 20/s")
            for rate in ("fast", "0/s", "1/0s", "1/week", "999999/s", "/s")
        ),
    ],
)
def test_what_cannot_work_is_refused_at_submit(keys, problem):
    with pytest.raises(InvalidPlan, match=problem):
        Client().validate(plan(**{"tenants": tenants_on(a=1), **keys}))


def test_a_low_plan_ages_beside_another_that_polls(bench):
    bench.probes["poll"] = lambda _: Wait(60)
    bench.submit(big("p", *probed("poll"), size=12, priority="low"))
    bench.drain()
    bench.submit(big("u", priority="urgent"))
    low = bench.submit(big("l", priority="low"))

    assert any(bench.wake() or plan_id == low for plan_id in islice(one_slow_worker(bench), 150))


def test_a_stage_that_has_begun_does_not_wait_for_a_turn_of_every_other_plan(bench):
    bench.probes["poll"] = lambda _: Wait(60)
    polls = bench.submit(big("p", *probed("poll"), size=1, priority="low"))
    bench.drain()
    bench.submit(big("u", priority="urgent"))
    for n in range(10):
        bench.submit(big(f"l{n}-", size=2, priority="low"))
    bench.take()

    bench.wake()

    assert [message.plan_id for message in bench.take()] == [polls]


def test_a_stage_costs_the_same_in_a_large_plan_with_crossed_groups(bench, redis):
    def cost(size):
        pairs = [(0, 0), (1, 1), (0, 1), (1, 0)]
        tenants = [
            {"id": f"{size}-{n}", "host": n // 2, "region": pairs[n % 4][0], "tier": pairs[n % 4][1]}
            for n in range(size)
        ]
        plan_id = bench.submit(plan(tenants=tenants, max_concurrency_per={"host": 2, "region": 1, "tier": 1}))
        flying = deque(bench.take())
        redis.config_resetstat()
        for _ in range(30):
            bench.run(flying.popleft())
            flying += bench.take()
        spent = redis.info("stats")["total_commands_processed"]
        bench.client.pause(plan_id)
        return spent

    assert cost(2000) == pytest.approx(cost(100), rel=0.1)


def test_one_late_claim_does_not_cost_a_whole_period_of_the_rate(bench, redis):
    plan_id = bench.submit(plan(tenants=2, rate="1/h"))
    bench.run(*bench.take())
    # An hour later by admission's bucket, and a minute less by the claim's.
    redis.hset(
        f"executor:plan:{plan_id}",
        mapping={"admitted_until": 0, "started_until": bench.system.plans.now() + 60_000},
    )
    redis.zadd("executor:paced", {plan_id: 0})

    assert bench.run(*bench.take()) == "requeued"

    assert 30 < bench.system.backlog.admit().next_in <= 60


def test_a_resumed_task_does_not_wait_for_the_rate_behind_a_retried_one(bench):
    bench.fail("a", "t0")
    plan_id = bench.submit(plan(*probed("a", "b"), tenants=2))
    for message in bench.take():
        bench.run(message)
    bench.client.pause(plan_id, tenants="t1")
    bench.client.update(plan_id, rate="1/h")
    for _ in range(2):  # The first takes this hour's token.
        bench.client.retry(plan_id, tenants="t0")
        bench.drain()

    bench.client.resume(plan_id, tenants="t1")
    bench.drain()

    assert (bench.ran("t0"), bench.ran("t1")) == (["a", "a"], ["a", "b"])


def test_a_skipped_tenant_takes_no_token(bench):
    bench.submit(plan())
    bench.take()

    plan_id = bench.ended(plan(tenants=2, rate="1/h", on_conflict="skip"))

    assert bench.statuses(plan_id) == ["CANCELLED", "COMPLETED"]


@pytest.mark.parametrize("limit", [{"rate": "1/h"}, {"max_concurrency": 1}])
def test_queues_take_turns_for_tokens_and_for_slots(bench, redis, limit):
    bench.serve("eu", "us")
    plan_id = bench.submit(
        plan(*probed("a"), tenants=tenants_on(eu=5, us=5), queue="{{ tenant.db }}", **limit)
    )
    for _ in range(6):
        bench.run(*bench.take())
        redis.hdel(f"executor:plan:{plan_id}", "admitted_until", "started_until")
        redis.zadd("executor:paced", {plan_id: 0})

    assert Counter(context.tenant["db"] for _, context in bench.calls) == {"eu": 3, "us": 3}


def test_a_usual_queue_with_no_worker_takes_no_slot_from_one_that_has(bench, redis):
    bench.system.backlog.register("bench", ["executor.stages.eu"], 1)
    redis.zincrby("executor:to:eu:workers", 3_600_000, "bench")
    tenants = [{"id": n, "zone": "eu" if n % 2 else ""} for n in range(10)]
    plan_id = bench.ended(plan(tenants=tenants, queue="{{ tenant.zone }}", max_concurrency=2))
    assert bench.statuses(plan_id) == ["PENDING", "COMPLETED"] * 5

    bench.serve()

    until(lambda: bench.drain() and bench.status(plan_id) == "COMPLETED")
