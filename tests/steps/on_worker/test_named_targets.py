"""`service` and `connection`."""

import threading
from secrets import token_hex

import pytest

from executor import InvalidPlan
from tests.support.plans import plan, stage
from tests.support.target import HANG_UP, Reply


def call(**keys):
    return {"type": "http", "service": "gateway", "path": "/call/{{ tenant.id }}", "json": {}, **keys}


def test_round_robin_takes_each_instance_in_turn(run, instances):
    assert run(*[call()] * 6).status == "COMPLETED"

    assert [instance.paths() for instance in instances] == [["/call/t0"] * 2] * 3


def test_random_takes_one_instance_each_time(run, instances):
    run(*[call(pick="random")] * 60)

    counts = [len(instance.seen) for instance in instances]
    assert (sum(counts), min(counts) > 0) == (60, True)


@pytest.mark.parametrize("idempotent", [True, False])
def test_another_instance_is_taken_after_a_connection_error(run, instances, idempotent):
    task = run(*[call(service="ailing", idempotent=idempotent)] * 2, retry={"max_retries": 0})

    assert (task.status, len(instances[0].seen)) == ("COMPLETED", 2)


def test_a_request_that_may_have_arrived_goes_to_no_other_instance_unless_it_is_idempotent(run, instances):
    for instance in instances:
        instance.on("/", HANG_UP)

    assert run(call(idempotent=False)).failure.code == "OUTCOME_UNKNOWN"
    assert sum(len(instance.seen) for instance in instances) == 1


def test_all_asks_each_instance_and_a_retry_only_the_rest(output, instances):
    instances[1].on("/", Reply(503), Reply(200, {"late": True}))

    result = output(call(pick="all"))

    assert [len(instance.seen) for instance in instances] == [1, 2, 1]
    assert [answer["body"] for answer in result["instances"]] == [{}, {"late": True}, {}]


def test_a_check_asks_all_instances_at_once(run, instances):
    together = threading.Barrier(3, timeout=8)
    for instance in instances:
        instance.on("/health", lambda _: (together.wait(), Reply(200, {"version": 2}))[1])

    assert run({"type": "health_check", "service": "gateway", "attempts": 1}).status == "COMPLETED"


def test_a_tenants_value_stays_data_in_a_path(run, instances):
    tenant = {"odd": '../a?b#"c"\n{{ 1 }}', "up": "..", "own": "/x/y"}

    run(
        *(call(path=path, pick="all") for path in ("{{ tenant.odd }}", "{{ tenant.own | safe }}")),
        tenant=tenant,
    )

    assert instances[0].paths() == ["/..%2Fa%3Fb%23%22c%22%0A%7B%7B%201%20%7D%7D", "/x/y"]
    with pytest.raises(InvalidPlan, match="cannot be a segment"):
        run(call(path="{{ tenant.up }}/admin"), tenant=tenant)


def test_a_named_connection_is_written_to_and_undone_apart_from_the_default(run, client, redis, servers):
    key, other = token_hex(4), servers[1].client
    redis.set(key, "here")
    other.set(key, "there", ex=600)
    write = {"type": "redis_write", "key": key}

    task = run({**write, "value": "one"}, {**write, "value": "two", "connection": "other"})

    assert (redis.get(key), other.get(key)) == ("one", "two")
    other.set(key, "one")
    assert client.rollback(task.plan_id, wait=True, timeout=60).failures[0].code == "CHANGED"
    client.rollback(task.plan_id, force=True, wait=True, timeout=60)
    assert (redis.get(key), other.get(key), other.ttl(key) > 0) == ("here", "there", True)


def test_a_publish_on_a_named_connection(output, servers):
    with servers[1].client.pubsub() as changes:
        changes.subscribe("there")
        changes.get_message(timeout=10)

        assert output({"type": "publish", "channel": "there", "message": "m", "connection": "other"}) == {
            "receivers": 1
        }


def test_a_name_that_the_workers_lack_is_refused_at_submit_or_else_fails(client, run):
    steps = [call(service="gatewey"), {"type": "publish", "channel": "c", "message": "m", "connection": "x"}]

    with pytest.raises(InvalidPlan, match=r"(?s)did you mean 'gateway'.*no connection is named 'x'"):
        client.submit(plan(stage("a", *steps)))
    assert run(call(service="{{ 'none' if secret('TOKEN') }}")).failure.code == "UNKNOWN_SERVICE"
