"""Requests on the control queue, from a sender with only Celery: none is lost, and none goes unanswered."""

import gc
import json
import os
import signal
import threading
import time

import pytest
from celery import Celery
from celery.exceptions import NotRegistered, TaskRevokedError

from executor import Client
from executor.domain.task import POISON_LOSSES
from tests.support.plans import plan, stage
from tests.support.processes import Worker, both_pools
from tests.support.requests import GATED, QUEUE, SUBMIT, Gate, submit
from tests.support.schedules import YEARLY
from tests.support.target import Reply
from tests.support.waiting import until

ONLY_REQUESTS = f"--queues={QUEUE}"
SOURCE = {"source_module": "reminders", "source_entity_id": 7}


@pytest.fixture
def settings():
    return {"lease_seconds": 1}


@pytest.fixture
def sender(redis_server):
    with Celery(broker=redis_server.url, backend=redis_server.url, set_as_current=False) as app:
        yield app
        # A result unsubscribes as it is collected, and that needs Redis.
        gc.collect()


def ask(app, action, *args, task_id=None, **kwargs):
    return app.send_task(f"executor.schedule.{action}", args, kwargs, queue=QUEUE, task_id=task_id)


def schedule(name, **keys):
    return {"name": name, "cron": YEARLY, **keys}


def nothing_is_kept(redis):
    return until(lambda: not redis.keys("executor:request*") and not redis.keys(f"{QUEUE}*"))


def stream_through_kills(sender, client, redis, start_worker, requests, kills):
    worker, sent = start_worker(ONLY_REQUESTS), []
    for _ in range(kills):
        batch = [submit(sender, f"p{len(sent) + at}", priority=at % 10) for at in range(requests // kills)]
        sent += batch
        until(batch[0].ready)
        worker.kill()
        worker = start_worker(ONLY_REQUESTS)

    answers = [result.get(60) for result in sent]

    assert sorted(answers) == sorted(found.id for found in client.plans(limit=1000))
    assert len(set(answers)) == requests
    nothing_is_kept(redis)


@both_pools
def test_every_request_makes_one_plan_and_is_answered_through_kills(sender, client, redis, start_worker):
    stream_through_kills(sender, client, redis, start_worker, requests=40, kills=1)


def test_a_request_outlasts_a_worker_that_dies_as_it_arrives(sender, redis, start_worker):
    worker = start_worker(pool="threads")
    until(lambda: any(line["cmd"] == "brpop" for line in redis.client_list()))
    worker.kill("SIGSTOP")
    sent = submit(sender)
    worker.kill()
    start_worker(pool="threads")

    assert sent.get(30)


def test_a_repeat_answers_as_the_first_try_would_and_leaves_later_changes_alone(
    sender, client, redis, start_worker
):
    paused, deleted = (client.schedules.add(schedule(name)).id for name in ("paused", "deleted"))
    old = client.schedules.add(schedule("old", **SOURCE)).id
    gate, worker = Gate("after"), start_worker(pool="threads", concurrency=5, **GATED)
    sent = [
        ask(sender, "put", schedule("put")),
        ask(sender, "pause", "paused"),
        ask(sender, "delete", "deleted"),
        ask(sender, "delete", **SOURCE),
        submit(sender),
    ]
    gate.reached(5)
    worker.kill()
    put = client.schedules.get("put").id
    client.schedules.delete(put)
    client.schedules.resume(paused)
    client.schedules.add(schedule("deleted"))
    client.schedules.add(schedule("new", **SOURCE))
    start_worker(pool="threads")

    assert [result.get(30) for result in sent] == [put, [paused], [deleted], [old], client.plans()[0].id]
    assert {found.name: found.status for found in client.schedules.list()} == dict.fromkeys(
        ["paused", "deleted", "new"], "ACTIVE"
    )
    assert len(client.plans()) == 1

    # So it is when the sender repeats itself.
    ask(sender, "pause", "paused", task_id=sent[1].id)
    nothing_is_kept(redis)
    assert client.schedules.get(paused).status == "ACTIVE"
    assert all(redis.ttl(key) > 0 for key in redis.keys("executor:applied:*"))


def test_a_repeat_returns_its_plan_whatever_the_tenants_url_gives_by_then(
    sender, client, start_worker, target
):
    def send(name, path, **keys):
        spec = {**plan(name=name), "tenants": {"url": target.url + path}}
        return sender.send_task(SUBMIT, [spec], keys, queue=QUEUE)

    target.on("/", Reply(200, ["a", "b"]))
    gate, worker = Gate("after"), start_worker(ONLY_REQUESTS, pool="threads", **GATED)
    sent = {"down": send("down", "/down"), "grown": send("grown", "/grown", key="ours")}
    gate.reached(2)
    worker.kill()
    target.forget()
    target.on("/down", Reply(503))
    target.on("/grown", Reply(200, ["a", "b", "c"]))
    start_worker(ONLY_REQUESTS, pool="threads")

    assert {name: result.get(30) for name, result in sent.items()} == {
        listed.name: listed.id for listed in client.plans()
    }
    with pytest.raises(ValueError, match="differs from this one"):
        send("other", "/grown", key="ours").get(30)


def test_a_request_that_has_taken_effect_is_not_refused_as_poison(sender, client, redis, start_worker):
    gate, worker = Gate("after"), start_worker(ONLY_REQUESTS, pool="threads", concurrency=3, **GATED)
    sent = []
    for send in (submit, submit, lambda app: ask(app, "put", schedule("it"))):
        sent.append(send(sender))
        gate.reached(len(sent))
    worker.kill()
    for key in redis.keys("executor:request:*"):
        # Past twice the limit, a request is not even run.
        far_past = sent[0].id in redis.hget(key, "message")
        redis.hset(key, "tries", POISON_LOSSES * (2 if far_past else 1))
    start_worker(ONLY_REQUESTS, pool="threads")

    assert {result.get(30) for result in sent} == {
        listed.id for listed in (*client.plans(), *client.schedules.list())
    }
    nothing_is_kept(redis)


def test_a_worker_that_wakes_after_a_refusal_makes_no_plan(sender, client, start_worker, target):
    arrived, released = threading.Event(), threading.Event()
    target.on("/", lambda _: (arrived.set(), released.wait(60), Reply(200, ["a"]))[-1], Reply(404))
    late = start_worker(ONLY_REQUESTS, pool="threads")
    sent = sender.send_task(SUBMIT, [{**plan(), "tenants": {"url": target.url}}], queue=QUEUE)
    assert arrived.wait(30)
    late.kill("SIGSTOP")
    released.set()
    start_worker(ONLY_REQUESTS, pool="threads")
    with pytest.raises(ValueError, match="404"):
        sent.get(30)

    late.kill("SIGCONT")

    until(lambda: "raised" in late.logs() or "succeeded" in late.logs())
    assert client.plans() == []


def test_a_worker_that_wakes_after_the_answer_changes_nothing(sender, client, start_worker):
    client.schedules.add(schedule("it"))
    gate, late = Gate("before"), start_worker(pool="threads", **GATED)
    sent = ask(sender, "put", schedule("it", enabled=True))
    gate.reached()
    late.kill("SIGSTOP")
    start_worker(pool="threads")
    client.schedules.pause(sent.get(30))

    gate.open()
    late.kill("SIGCONT")

    until(lambda: "succeeded" in late.logs())
    assert client.schedules.get("it").status == "PAUSED"


@pytest.mark.parametrize("settings", [{"lease_seconds": 2}])
def test_a_slow_request_keeps_its_lease(sender, redis, start_worker):
    gate = Gate("before")
    start_worker(**GATED)
    sent = submit(sender)
    gate.reached()
    ((id, first_end),) = redis.zrange("executor:requests", 0, -1, withscores=True)

    until(lambda: redis.zscore("executor:requests", id) > first_end + 2000)

    assert redis.hget(f"executor:request:{id}", "tries") == "1"
    gate.open()
    assert sent.get(30)


@both_pools
def test_a_worker_that_is_asked_to_stop_answers_what_it_has_and_takes_no_more(sender, redis, start_worker):
    gate, worker = Gate("before"), start_worker(concurrency=1, **GATED)
    sent, _ = submit(sender), submit(sender)
    gate.reached()

    worker.process.terminate()
    until(lambda: "Warm shutdown" in worker.logs())
    gate.open()

    assert sent.get(30)
    worker.process.wait(30)
    assert (redis.llen(QUEUE), redis.zcard("executor:requests")) == (1, 0)


def test_a_request_that_keeps_killing_its_process_is_refused(sender, redis, start_worker):
    gate = Gate("before")
    start_worker(concurrency=2, **GATED)
    sent = submit(sender)
    (first,) = gate.reached()
    (id,) = redis.zrange("executor:requests", 0, -1)
    redis.hset(f"executor:request:{id}", "tries", POISON_LOSSES - 1)

    os.kill(first, signal.SIGKILL)
    (second,) = set(gate.reached(2)) - {first}
    os.kill(second, signal.SIGKILL)
    gate.open()

    with pytest.raises(ValueError, match=f"{POISON_LOSSES} times"):
        sent.get(30)
    nothing_is_kept(redis)


@both_pools
def test_an_outage_is_not_an_answer(sender, redis_server, redis, start_worker):
    gate = Gate("before")
    worker = start_worker(ONLY_REQUESTS, **GATED)
    sent = ask(sender, "put", schedule("full"))
    gate.reached()
    after = Gate("after")
    redis.config_set("maxmemory", 1)
    gate.open()
    until(lambda: "The request waits" in worker.logs())
    redis.config_set("maxmemory", 0)
    after.reached()
    redis.config_set("maxmemory", 1)
    after.open()
    until(lambda: redis.exists(f"celery-task-meta-{sent.id}"))
    redis.config_set("maxmemory", 0)
    assert sent.get(30)

    gate = Gate("after")
    id = submit(sender, "down").id
    gate.reached()
    redis_server.kill()
    gate.open()
    until(lambda: "The answer waits" in worker.logs())
    redis_server.start()

    until(lambda: redis_server.logs().count(redis_server.ready_prompt) == 2)
    with Celery(backend=redis_server.url, set_as_current=False) as again:
        assert again.AsyncResult(id).get(30)


def test_a_try_that_an_outage_ends_is_no_lost_worker(sender, redis, start_worker):
    gate = Gate("before")
    start_worker(ONLY_REQUESTS, pool="threads", **GATED)
    sent = ask(sender, "put", schedule("it"))
    gate.reached()
    (key,) = redis.keys("executor:request:*")
    redis.hset(key, "tries", POISON_LOSSES)
    redis.config_set("maxmemory", 1)
    gate.open()

    until(lambda: int(redis.hget(key, "tries")) < POISON_LOSSES)
    redis.config_set("maxmemory", 0)

    assert sent.get(30)


@both_pools
def test_no_odd_message_stays_or_blocks_the_rest(sender, client, redis, start_worker):
    redis.lpush(QUEUE, "not JSON", b"\xff\xfe", "[]", "{}", '{"properties": {}, "headers": {"id": 1}}')
    failures = [
        (NotRegistered, sender.send_task("executor.submit", queue=QUEUE)),
        (TypeError, sender.send_task(SUBMIT, kwargs={"plan": {}}, queue=QUEUE)),
        (ValueError, submit(sender, serializer="pickle")),
        (ValueError, submit(sender, time_limit="soon")),
        (ValueError, submit(sender, headers={"stamped_headers": 1})),
        (TaskRevokedError, submit(sender, expires=0.001)),
        (TaskRevokedError, submit(sender, task_id="revoked")),
    ]
    sender.backend.mark_as_revoked("revoked")
    for id, body in {"not-json": "{", "not-a-call": "[[], 1, {}]"}.items():
        with sender.producer_or_acquire() as producer:
            headers = {"id": id, "task": SUBMIT}
            producer.publish(body, QUEUE, headers=headers, content_type="application/json", exchange="")
        failures.append((ValueError, sender.AsyncResult(id)))
    redis.set("celery-task-meta-ignored", "left by another program")
    submit(sender, "ignored", task_id="ignored", ignore_result=True)
    plain = submit(sender, "plain", task_id="ours: é", expires=600, priority=9, compression="zlib")
    then = sender.signature("executor.schedule.delete", queue=QUEUE)
    chained = (sender.signature("executor.schedule.put", [schedule("it")], queue=QUEUE) | then).delay()
    with Celery(broker=sender.conf.broker_url, set_as_current=False) as older:
        older.conf.task_protocol = 1
        first_protocol = sender.AsyncResult(submit(older, "older").id)
    worker = start_worker(ONLY_REQUESTS, concurrency=1)

    nothing_is_kept(redis)
    assert plain.get(30)
    assert chained.get(30) == [chained.parent.get(30)]
    assert first_protocol.get(30)
    for error, result in failures:
        with pytest.raises(error):
            result.get(30)
    assert {found.name for found in client.plans()} == {"ignored", "plain", "older"}
    assert redis.get("celery-task-meta-ignored") == "left by another program"
    assert worker.status == "running"


def test_a_countdown_waits_in_redis_and_an_expiry_counts_only_until_the_first_try(
    sender, redis, start_worker
):
    gate, worker = Gate("after"), start_worker(pool="threads", concurrency=1, **GATED)
    began = time.monotonic()
    later, expiring = submit(sender, "later", countdown=3), submit(sender, "expiring", expires=3)
    gate.reached()
    worker.kill()
    until(lambda: time.monotonic() > began + 3.2)
    start_worker(pool="threads")

    assert expiring.get(30) != later.get(30)
    began = time.monotonic()
    assert submit(sender, countdown=0.5).get(30)
    assert time.monotonic() - began >= 0.5


def test_a_request_that_an_earlier_release_kept_is_not_starved_by_a_busy_queue(sender, redis, start_worker):
    arguments = json.dumps({"format": 1, "value": {"spec": plan(), "key": None, "submitter": "celery"}})
    redis.hset("executor:request:kept", mapping={"task": SUBMIT, "arguments": arguments, "tries": 1})
    redis.zadd("executor:requests", {"kept": 0})
    sent = [submit(sender) for _ in range(5)]
    start_worker(ONLY_REQUESTS, pool="threads", concurrency=1)

    kept = sender.AsyncResult("kept")
    assert kept.get(30) != sent[-1].get(30)
    assert kept.date_done < sent[2].date_done


def test_only_a_worker_that_takes_the_queue_takes_requests(sender, client, redis, start_worker):
    sent = submit(sender)
    start_worker("--queues=executor.stages", pool="threads")
    assert client.wait(client.submit(plan(stage("only"))).id, 30).status == "COMPLETED"
    assert redis.llen(QUEUE) == 1

    client._system.get().celery.control.add_consumer(QUEUE, reply=True, limit=1, timeout=30)

    assert sent.get(30)


def test_requests_are_answered_in_memory(tmp_path):
    with Client("memory://") as client:
        system = client._system.get()
        environment = {"EXECUTOR_REDIS_URL": "memory://", "_EXECUTOR_MEMORY_URL": system.store.url}
        worker = Worker(tmp_path, pool="threads", env=environment)
        try:
            worker.ready()
            sent = [submit(system.celery, priority=9), ask(system.celery, "put", schedule("it"))]
            sent.append(submit(system.celery, "other"))
            until(lambda: all(result.ready() for result in sent))
            assert ask(system.celery, "delete", "it").get(30) == [sent[1].get()]
            assert len(client.plans()) == 2
        finally:
            worker.teardown()


@pytest.mark.parametrize("by_schedule", [False, True])
def test_plans_that_wait_for_their_tenants_leave_room_for_other_work(
    start_worker, sender, client, target, by_schedule
):
    start_worker("--concurrency=2")
    answer = threading.Event()
    target.on("/", lambda _: answer.wait(60) and Reply(200, ["a"]))
    for number in range(3):
        slow = plan(name=f"slow-{number}", tenants={"url": f"{target.url}/{number}"})
        if by_schedule:
            client.schedules.add(schedule(slow["name"], plan=slow))
            client.schedules.trigger(slow["name"])
        else:
            sender.send_task(SUBMIT, [slow], queue=QUEUE, ignore_result=True)
    until(lambda: target.seen)

    assert client.wait(submit(sender).get(15), 15).status == "COMPLETED"
    assert len(target.seen) == 1

    answer.set()
    until(lambda: [listed.status for listed in client.plans()] == ["COMPLETED"] * 4)
    assert target.paths() == ["/0", "/1", "/2"]


def test_a_firing_with_an_id_that_is_no_text_does_not_stop_the_worker(start_worker, sender):
    start_worker()

    sender.send_task("executor.schedule.run_plan", ["\ud800-1", 0], queue=QUEUE, ignore_result=True)

    assert submit(sender).get(30)
