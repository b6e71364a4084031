import json
from secrets import token_hex

import pytest

from executor import InvalidPlan
from tests.support.plans import plan, stage
from tests.support.target import Reply
from tests.support.waiting import until

NEW = {"version": "{{ plan.version }}"}


@pytest.fixture
def key():
    return f"cfg:{token_hex(4)}"


def ack(key, write=None, verify=None, **keys):
    return {
        "type": "ack",
        "write": {"key": key, **(write or {"value": NEW})},
        "publish": {"channel": key, "message": "changed", "undo_message": "restored"},
        "verify": {"service": "gateway", "interval": "20ms", **(verify or {})},
        **keys,
    }


@pytest.fixture
def adopting(redis, instances, key):
    """Makes the instances read a value when they hear of it, once they have missed so many messages."""
    listeners = []

    def start(read, misses=(0, 0, 0)):
        for instance, missed in zip(instances, misses, strict=True):
            state = {"value": read(), "heard": []}

            def hear(message, state=state, missed=missed):
                state["heard"].append(message["data"])
                if len(state["heard"]) > missed:
                    state["value"] = read()

            changes = redis.pubsub()
            changes.subscribe(**{key: hear})
            listeners.append(changes.run_in_thread(sleep_time=0.02))
            instance.on(
                "/", lambda _, own=state: Reply(200, own["value"].encode()) if own["value"] else Reply(404)
            )
            instance.state = state
        until(lambda: redis.pubsub_numsub(key) == [(key, 3)])

    yield start
    for listener in listeners:
        listener.stop()
        listener.join()


def test_a_client_that_missed_the_message_gets_it_again(output, adopting, redis, instances, key):
    redis.hset(key, "t0", '{"version": 1}')
    adopting(lambda: redis.hget(key, "t0"), misses=(0, 2, 0))

    result = output(ack(key, {"field": "{{ tenant.id }}", "value": NEW}, timeout="50s"))

    assert (result["footprint"], len(result["instances"]), result["attempts"] > 3) == ("2", 3, True)
    assert set(instances[1].paths()) == {"/health"}


def test_one_stale_instance_fails_it_and_is_named(run, instances, key):
    for number, instance in enumerate(instances):
        instance.on("/", Reply(200, {"version": 1 if number == 1 else 2}))

    failure = run(ack(key, verify={"attempts": 3})).failure

    assert (failure.code, failure.attempts) == ("MISMATCH", 3)
    assert failure.message == (
        f"after 3 attempts on 1 of 3 instances, GET {instances[1].url}/health: the footprint is 1, expected 2"
        f"; the channel {key} had no subscribers"
    )


@pytest.mark.parametrize("expect", [{}, {"version": 2}])
def test_a_change_that_keeps_its_footprint_is_not_written(run, redis, instances, key, expect):
    for instance in instances:
        instance.on("/", Reply(200, {"version": 2}))
    redis.set(key, old := '{"unit": "blue", "version": "2"}')

    task = run(ack(key, {"value": {**NEW, "unit": "green"}}, {"expect": expect}), on_failure="rollback")

    assert (task.status, task.failure.code, task.not_undone) == ("ROLLED_BACK", "SAME_FOOTPRINT", [])
    assert (redis.get(key), instances[0].seen) == (old, [])
    assert run(ack(key, {"value": {**NEW, "unit": "blue"}})).status == "COMPLETED"


def test_a_new_score_or_a_new_field_is_a_change_too(run, redis, key):
    redis.zadd(f"{key}:z", {'{"version":"2"}': 1})
    redis.hset(f"{key}:h", "version", 2)

    scored = run(ack(f"{key}:z", {"op": "zadd", "value": NEW, "score": 2}))
    added = run(ack(f"{key}:h", {"fields": {**NEW, "unit": "green"}}))

    assert (scored.failure.code, added.failure.code) == ("SAME_FOOTPRINT", "SAME_FOOTPRINT")


def test_a_retry_finds_its_own_value_and_passes(run, client, redis, instances, key):
    redis.set(key, '{"version": 1}')
    task = run(ack(key, verify={"attempts": 1}))
    for instance in instances:
        instance.on("/", Reply(200, {"version": 2}))

    client.retry(task.plan_id)

    assert (task.failure.code, client.wait(task.plan_id, 60).status) == ("MISMATCH", "COMPLETED")


def test_its_deadline(run, instances, key):
    failure = run(ack(key, verify={"interval": "1h"}, timeout="300ms")).failure

    assert (failure.type, failure.code) == ("TIMEOUT", "ACK_TIMEOUT")
    assert "the footprint is missing, expected 2" in failure.message


def test_a_regular_expression_and_a_footprint_that_clients_report_elsewhere(output, target, key):
    target.on("/state/a%2Fb", Reply(200, {"data": {"rev": 7}}))
    verify = {
        "service": None,
        "url": target.url + "/state/{{ 'a/b' }}",
        "json": {},
        "footprint": "$.data.rev",
    }

    result = output(ack(key, {"value": "unit=green rev=7"}, verify, footprint={"regex": r"rev=(\d+)"}))

    assert (result["footprint"], target.seen[0].method) == ("7", "POST")


@pytest.mark.parametrize("before", [None, {"version": "1"}])
def test_an_undo_restores_publishes_and_verifies_the_old_footprint(
    run, client, adopting, redis, instances, key, before
):
    if before:
        redis.hset(key, mapping=before)
    adopting(lambda: (found := redis.hgetall(key)) and json.dumps(found))
    task = run(ack(key, {"fields": {**NEW, "unit": "green"}}, {"expect": {"unit": "green"}}, timeout="50s"))

    undone = client.rollback(task.plan_id, wait=True, timeout=60)

    assert (task.status, undone.status, undone.not_undone) == ("COMPLETED", "ROLLED_BACK", 0)
    assert {(instance.state["value"] or None, instance.state["heard"][-1]) for instance in instances} == {
        (before and json.dumps(before), "restored")
    }


@pytest.mark.parametrize(("before", "said"), [(None, "is still 2"), ('{"version": 1}', "is 2, expected 1")])
def test_it_is_not_undone_while_a_client_has_the_new_value(run, client, redis, instances, key, before, said):
    if before:
        redis.set(key, before)
    for instance in instances:
        instance.on("/", Reply(200, {"version": 2}))
    task = run(ack(key, verify={"attempts": 2}))

    client.rollback(task.plan_id, wait=True, timeout=60)

    (task,) = client.tasks(task.plan_id)
    assert (task.status, said in task.failure.message, redis.get(key)) == (
        "ROLLBACK_FAILED",
        True,
        before,
    )


def test_an_undo_of_a_write_that_was_refused_tells_nobody(run, redis, instances, key):
    redis.lpush(key, "a list")

    task = run(ack(key), on_failure="rollback")

    assert (task.status, task.failure.code, instances[0].seen) == ("ROLLED_BACK", "WRONG_TYPE", [])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"footprint": "revision"}, "the written value has no footprint at 'revision'"),
        ({"write": {"op": "delete"}}, "has no footprint"),
        ({"footprint": {"regex": "("}}, "regular expression"),
        ({"write": {"value": NEW, "sensitive": True}}, "go on the ack step itself"),
        ({"write": {"valeu": NEW}}, "write.valeu: unknown key; did you mean 'value'"),
        ({"verify": {"path": "/{{ tenant.region }}"}}, "tenant.region is missing"),
        ({"timeout": "2h"}, "does not fit"),
    ],
)
def test_what_cannot_work_is_refused_at_submit(client, keys, message):
    with pytest.raises(InvalidPlan, match=message):
        client.submit(plan(stage("a", ack("cfg", **keys))))


def test_a_value_that_only_a_worker_knows(run, target, key):
    target.on("/", Reply(200, {"version": 9}))
    ask = {"type": "http", "id": "asked", "url": target.url}
    verify = {"service": None, "url": target.url + "/{{ steps.asked.status }}"}

    task = run(
        ask, ack(key, {"value": {"v": "{{ steps.asked.body }}"}}, verify, footprint="v.version || version")
    )

    assert (task.status, target.paths()) == ("COMPLETED", ["/", "/200"])


def test_a_diff_shows_its_parts(client, redis, key):
    redis.set(key, "old")

    changes = client.diff(plan(stage("a", ack(key)))).tenants[0].changes

    assert [(change.type, change.target, change.current, change.new) for change in changes] == [
        ("redis_write", key, "old", '{"version":"2"}'),
        ("publish", key, None, "changed"),
        ("health_check", "GET (all of gateway)/health", None, None),
    ]


@pytest.mark.parametrize("op", [{"op": "lpush"}, {"op": "sadd"}, {"op": "zadd", "score": 1}])
def test_a_new_item_whose_footprint_a_client_reports_already_is_not_written(run, redis, instances, key, op):
    def add(**value):
        return run(ack(key, {"value": value, **op}))

    for instance in instances:
        instance.on("/", Reply(200, {"version": 2}))
    assert [add(version=2, unit="blue").status for _ in range(2)] == ["COMPLETED"] * 2
    before = redis.dump(key)

    assert (add(version=2, unit="green").failure.code, redis.dump(key)) == ("SAME_FOOTPRINT", before)
    for instance in instances:
        instance.forget()
        instance.on("/", Reply(200, {"version": 2}), Reply(200, {"version": 3}))
    assert add(version=3, unit="green").status == "COMPLETED"


@pytest.mark.parametrize(("unit", "code"), [("green", "SAME_FOOTPRINT"), ("blue", None)])
def test_a_delete_before_it_does_not_hide_an_unchanged_footprint(run, redis, instances, key, unit, code):
    redis.hset(key, mapping=(old := {"version": "2", "unit": "blue"}))
    for instance in instances:
        instance.on("/", Reply(200, old))
    delete = {"type": "redis_write", "key": key, "op": "delete"}

    task = run(delete, ack(key, {"fields": {**NEW, "unit": unit}}), on_failure="rollback")

    assert (task.failure and task.failure.code, redis.hgetall(key)) == (code, old)


@pytest.mark.parametrize(
    ("answer", "status"),
    [(b"<html>Log in</html>", "FAILED"), (b"", "ROLLED_BACK"), ({}, "ROLLED_BACK")],
)
def test_an_unreadable_answer_does_not_show_that_a_client_let_go(run, client, target, key, answer, status):
    target.on("/", Reply(200, {"version": 2}), Reply(200, answer))
    task = run(ack(key, verify={"service": None, "url": target.url, "attempts": 1}))

    assert client.rollback(task.plan_id, wait=True, timeout=60).status == status
