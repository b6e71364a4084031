import re
from pathlib import Path

import pytest

from executor import Overloaded, Wait
from executor.engine import upkeep
from tests.support.bench import probed
from tests.support.metrics import having, scrape
from tests.support.plans import plan

ROOT = Path(__file__).parents[2]


def backdate(redis, *plan_ids):
    """As if their last events were long ago."""
    for id in plan_ids:
        redis.delete(events := f"executor:plan:{id}:events")
        redis.xadd(events, {"events": ""}, id="1-0")


def test_plans_and_tasks_are_counted_through_ends_reopenings_archives_and_sweeps(bench, redis):
    def by_status():
        found = scrape(bench.client)
        return having(found, "plans"), having(found, "tasks")

    bench.fail("a", "t1")
    plan_id = bench.ended(plan(*probed("a"), tenants=4, max_concurrency=1, max_failures=0))
    bench.submit(plan(tenants=["x", "y"], waves=[{"name": "first", "size": 1}]), hold=True)
    assert by_status() == (
        {"READY": 1, "FAILED": 1},
        {"CREATED": 2, "PENDING": 2, "COMPLETED": 1, "FAILED": 1},
    )

    bench.client.cancel(plan_id, tenants="t3")
    bench.client.retry(plan_id)
    assert by_status() == (
        {"READY": 1, "RUNNING": 1},
        {"CREATED": 2, "PENDING": 2, "COMPLETED": 1, "CANCELLED": 1},
    )

    bench.drain()
    ended, (archived,) = by_status(), bench.client.archive()
    assert by_status() == ({"READY": 1}, {"CREATED": 2})
    bench.client.restore(archived.file)
    assert by_status() == ended

    redis.hset(f"executor:plan:{plan_id}", "drop_at", 0)
    redis.zadd("executor:sweeps", {plan_id: 0})
    upkeep.sweep(bench.engine)
    assert by_status() == ({"READY": 1}, {"CREATED": 2})


@pytest.mark.parametrize("settings", [{"quota__tasks": 3}])
def test_each_fault_is_counted_once(bench):
    bench.fail("a", "t1", transient=True)
    plan_id = bench.submit(plan(*probed("a"), tenants=3, retry={"max_retries": 1}))
    with pytest.raises(Overloaded):
        bench.submit(plan())
    first, second, third = bench.take()
    bench.begin(third)
    bench.expire_lease(third)
    upkeep.recover(bench.engine)
    for message in (first, first, second):
        bench.run(message)
    bench.wake()
    bench.drain()
    bench.client.retry(plan_id)
    bench.client.rollback(plan_id)
    bench.drain()

    found = scrape(bench.client)

    assert {
        name.replace("_total", ""): value for name, value in found.items() if "_total" in name and value
    } == {
        "tasks_ended completed": 2,
        "tasks_ended failed": 1,
        "retries step": 1,
        "retries task": 1,
        "rollbacks rolled_back": 3,
        "refusals quota": 1,
        "duplicates": 2,
        "lease_expiries": 1,
        "dead_letters": 1,
    }
    assert having(found, "stage_seconds_count") == {"completed": 2, "failed": 1}


def test_slots_wanted_are_what_more_workers_could_start(bench, redis):
    bench.serve()
    bench.submit(plan(tenants=100, max_concurrency=40))
    bench.submit(plan(tenants=["a", "b", "c"], rate="1/h"))
    bench.submit(plan(tenants=["x", "y", "z"], queue="eu", max_concurrency=2))
    first, second, *_ = bench.take()
    bench.begin(first)
    redis.zincrby("executor:sent", -90_000, second.task_id)

    found = scrape(bench.client)

    assert having(found, "slots_wanted") == {"executor.stages": 41, "executor.stages.eu": 2}
    assert having(found, "worker_capacity") == {"executor.stages": 1, "executor.rollback": 1}
    assert (having(found, "slots_busy"), having(found, "queue_depth")) == (
        {"executor.stages": 1},
        {"executor.stages": 15},
    )
    assert 90 <= found["queue_age_seconds executor.stages"] < 200


@pytest.mark.parametrize(
    ("keys", "stalled"),
    [
        ({"queue": "unserved"}, True),
        ({"rate": "1/h"}, False),
        ({"stages": probed("waits")}, False),
        ({"waves": [{"name": "a", "size": 1, "bake": "1h"}]}, False),
        ({"waves": [{"name": "a", "approve": True}]}, False),
    ],
)
def test_a_plan_is_stalled_only_if_it_should_be_moving(bench, keys, stalled):
    bench.serve()
    bench.probes["waits"] = lambda _: Wait(600)
    plan_id = bench.ended(plan(tenants=2, **keys))
    backdate(bench.redis, plan_id)

    assert (scrape(bench.client)["plan_idle_seconds"] > 600) == stalled


def test_the_alert_rules_and_the_docs_name_the_metrics_that_there_are(client):
    client.subscribe("s")
    served = {name.split()[0] for name in scrape(client)}
    in_rules = set(re.findall(r"executor_(\w+)", (ROOT / "deploy/alerts.yml").read_text()))
    in_docs = set(re.findall(r"`(\w+)`", (ROOT / "docs/reference/http.md").read_text()))

    assert len(in_rules) > 8
    assert in_rules <= served
    assert {re.sub("_(bucket|count|sum)$", "", name) for name in served} <= in_docs


@pytest.mark.parametrize("paused", [False, True])
def test_a_scrape_takes_no_more_round_trips_for_more_blocked_plans(bench, redis, paused):
    def round_trips():
        redis.config_resetstat()
        assert scrape(bench.client)["plans RUNNING"]
        return redis.info("stats")["total_reads_processed"]

    bench.serve()
    holder = bench.submit(plan(*probed("a", "b")))
    bench.run(*bench.take())
    if paused:
        bench.client.pause(holder)
        bench.drain()
    bench.submit(plan())
    bench.take()
    round_trips()
    for_one = round_trips()
    for _ in range(30):
        bench.submit(plan())
    bench.take()

    assert round_trips() < for_one + 10


def test_plans_that_wait_behind_a_paused_one_are_not_stalled(bench, redis):
    bench.serve()
    holder = bench.submit(plan(*probed("a", "b"), tenants=3))
    for message in bench.take():
        bench.run(message)
    bench.client.pause(holder)
    # More Tasks than one script reads.
    waiters = [bench.submit(plan(tenants=3)) for _ in range(70)]
    while len(redis.keys("executor:plan:*:blocked")) < len(waiters):
        bench.drain()
    bench.drain()
    backdate(redis, *waiters)
    assert scrape(bench.client)["plan_idle_seconds"] == 0

    bench.client.resume(holder)
    assert scrape(bench.client)["plan_idle_seconds"] > 600
