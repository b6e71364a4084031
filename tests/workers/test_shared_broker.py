"""Executor beside a user's own Celery app, on one broker."""

import json

import pytest
from celery import Celery

from tests.support.plans import plan, post, stage
from tests.support.processes import WITH_OWN_CODE
from tests.support.schedules import YEARLY
from tests.support.waiting import until

ORDER = {
    "id": "00000000-0000-0000-0000-000000000001",
    "times": ["2030-01-02T03:04:00+00:00", "2030-01-02", "03:04:00"],
    "price": "1.10",
    "text": "é",
    "binary": "/w==",
    "own": [1.0, 2.0],
}


@pytest.fixture
def pool():
    return "threads"


@pytest.fixture
def start_shop(start_worker):
    return lambda: start_worker(app="tests.support.shop", env=WITH_OWN_CODE)


@pytest.fixture
def other_app(redis_server):
    with Celery(broker=redis_server.url, backend=redis_server.url, set_as_current=False) as app:
        yield app


def name_of(worker):
    return next(argument for argument in worker._command if argument.startswith("--hostname=")).partition(
        "="
    )[2]


def test_results_are_plain_json_and_priorities_need_no_common_settings(
    client, redis, start_worker, start_shop, other_app
):
    start_worker()
    start_shop()
    task = {"name": "shop.order", "queue": "shop"}
    write = {"type": "redis_write", "key": "order", "value": "{{ steps.order.result }}"}
    spec = plan(stage("a", {"type": "celery_task", "id": "order", **task}, write))

    client.schedules.add({"name": "it", "cron": YEARLY, "task": task, "priority": "low", "timeout": 20})
    client.schedules.trigger("it")
    assert until(lambda: client.schedules.history("it")[0].result, 20) == ORDER

    other_app.conf.broker_transport_options = {"sep": ":", "priority_steps": list(range(10))}
    sent = other_app.send_task("executor.submit_plan", [spec], queue="executor.control", priority=5)
    assert client.wait(sent.get(20), 60).status == "COMPLETED"
    assert json.loads(redis.get("order")) == ORDER


def test_a_broadcast_changes_only_the_workers_of_its_own_app(
    client, redis, start_worker, start_shop, other_app, target
):
    ours, own_app = start_worker(pool="prefork", concurrency=2), client._system.get().celery
    # A worker takes commands in order, so it has seen the others once it answers this.
    inspect = other_app.control.inspect([name_of(ours)], timeout=30)

    other_app.control.cancel_consumer("executor.stages")
    other_app.control.pool_shrink(1)
    other_app.control.rate_limit("executor.run_stage", "1/h")
    other_app.control.broadcast("shutdown", pattern="*", matcher="glob")
    other_app.control.shutdown()
    # This is how an app with another `sep` awaits replies.
    redis.sadd("_kombu.binding.reply.celery.pidbox", "id::id.reply.celery.pidbox")
    assert len(inspect.stats()[name_of(ours)]["pool"]["processes"]) == 2
    redis.delete("_kombu.binding.reply.celery.pidbox")

    target.hold("/one/t0")
    plan_id = client.submit(plan(stage("a", post(target, "one")), tenants=2)).id
    until(lambda: len(target.seen) == 2)
    other_app.control.revoke(f"{plan_id}-0-0-1", terminate=True)
    assert client.wait(plan_id, 60).counts == {"CANCELLED": 1, "COMPLETED": 1}

    theirs = start_shop()
    replies = own_app.control.cancel_consumer("executor.rollback", reply=True, limit=1, timeout=30)
    assert [list(reply) for reply in replies] == [[name_of(ours)]]
    own_app.control.shutdown()
    ours.process.wait(60)
    # A command that names its worker is obeyed from any app, as Flower needs.
    own_app.control.add_consumer("more", destination=[name_of(theirs)])
    until(lambda: "Started consuming from more" in theirs.logs())
