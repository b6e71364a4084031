"""On real workers, no status claims more than the targets have seen."""

import json
import sys
import threading

import pytest

from tests.support.named import NamedRedis
from tests.support.plans import plan, post, stage
from tests.support.processes import WITH_OWN_CODE, Beat, Process, Worker
from tests.support.target import Reply
from tests.support.waiting import until

WRITE = {"type": "redis_write", "key": "cfg:{{ tenant.id }}", "value": "{{ plan.version }}"}
HELD = {"type": "celery_task", "name": "shop.held", "args": ["{{ tenant.id }}"]}
UNDO = {"type": "redis_write", "op": "lpush", "key": "log:{{ tenant.id }}", "value": "undo"}


def log_of(redis, tenant="t0"):
    return redis.lrange(f"log:{tenant}", 0, -1)[::-1]


@pytest.fixture
def own_worker(start_worker, redis):
    worker = start_worker(env=WITH_OWN_CODE)
    until(lambda: redis.exists("executor:catalog"))
    return worker


@pytest.fixture
def users_worker(redis_server, tmp_path):
    """It runs one task, and keeps another in reserve."""
    worker = Worker(
        tmp_path, "--prefetch-multiplier=1", concurrency=1, env=WITH_OWN_CODE, app="tests.support.own_code"
    )
    yield worker
    worker.teardown()


def test_every_tenant_ends_on_the_newer_of_two_versions_that_race(client, redis, start_worker):
    def routing(version, wait):
        steps = stage("switch", WRITE, {"type": "wait", "duration": wait})
        return client.submit(plan(steps, tenants=60, name="routing", version=version)).id

    start_worker()
    older = routing("41", 1)
    until(lambda: redis.exists("cfg:t0"))
    client.pause(older)
    newer = routing("42", 0.1)
    until(lambda: redis.exists("cfg:t59"))
    client.resume(older)

    older, newer = (client.wait(id, 60) for id in (older, newer))
    assert (set(redis.mget(redis.keys("cfg:*"))), newer.status, older.status) == (
        {"42"},
        "COMPLETED",
        "PARTIAL_FAILED",
    )
    assert older.superseded == 60 - older.counts["COMPLETED"] > 0


def test_a_rollback_waits_for_a_running_celery_task_and_no_other_starts(
    client, redis, users_worker, start_worker
):
    start_worker()
    plan_id = client.submit(plan(stage("a", HELD, rollback=[UNDO]), tenants=4)).id
    (running,) = (key.removeprefix("log:") for key in until(lambda: redis.keys("log:*")))
    until(lambda: redis.llen("celery") == 2)

    client.rollback(plan_id)

    until(
        lambda: (
            "2 for the Celery task shop.held in stage a to end" in (client.status(plan_id).waiting_for or "")
        )
    )
    assert (redis.llen("celery"), log_of(redis, running)) == (0, ["start"])
    redis.rpush(f"go:{running}", 1)
    ended = client.wait(plan_id, 60)
    assert (ended.status, ended.not_undone, log_of(redis, running)) == (
        "ROLLED_BACK",
        0,
        ["start", "end", "undo"],
    )
    assert [number for number in range(4) if "start" in log_of(redis, f"t{number}")] == [int(running[1])]


def test_a_celery_task_that_outlives_its_stage_keeps_its_tenant(client, redis, users_worker, start_worker):
    start_worker()
    users_worker.ready()
    plan_id = client.submit(plan(stage("a", HELD, rollback=[UNDO], timeout=2), on_failure="rollback")).id
    until(lambda: "to end" in (client.status(plan_id).waiting_for or ""))
    until(lambda: redis.time()[0] * 1000 > int(redis.hget(f"executor:task:{plan_id}-0", "deadline")) + 1000)

    redis.rpush("go:t0", 1)

    client.wait(plan_id, 60)
    assert (client.tasks(plan_id)[0].failure.code, log_of(redis)) == (
        "STAGE_TIMEOUT",
        ["start", "end", "undo"],
    )


def test_a_schedules_task_is_not_retried_beside_itself(client, redis, tmp_path):
    worker = Worker(tmp_path, pool="threads", env=WITH_OWN_CODE, app="tests.support.own_code")
    beat = Beat(tmp_path)
    try:
        worker.ready()
        task, retry = {"name": "shop.held", "args": ["t0"]}, {"max_retries": 1, "delay": 0}
        client.schedules.add({"name": "it", "cron": "0 0 1 1 *", "task": task, "timeout": 1, "retry": retry})
        client.schedules.trigger("it")
        (question,) = until(lambda: redis.keys("executor:recall:*"))
        until(lambda: json.loads(redis.get(question))["holder"])
        assert log_of(redis) == ["start"]

        redis.rpush("go:t0", 1)

        until(lambda: client.schedules.history("it")[0].status == "SUCCESS")
        assert log_of(redis) == ["start", "end"]
    finally:
        worker.teardown()
        beat.teardown()


def test_a_delete_does_not_overtake_a_slow_post(client, target, start_worker):
    landed, conflicts = threading.Event(), threading.Semaphore(0)

    def slow(_):
        for _ in range(2):
            conflicts.acquire(timeout=60)
        landed.set()
        return Reply()

    target.on("/make", slow, lambda _: Reply() if landed.is_set() else conflicts.release() or Reply(409))
    make = stage("a", post(target, "make", timeout=0.5), rollback=[post(target, "delete")])
    start_worker()

    ended = client.wait(
        client.submit(plan(make, on_failure="rollback", retry={"delay": 0.1, "max_retries": 6})).id, 60
    )

    assert (ended.status, target.requests("/delete"), len({request.key for request in target.seen})) == (
        "COMPLETED",
        [],
        1,
    )


def test_a_plan_notices_that_its_target_has_restarted_from_a_snapshot(
    tmp_path, monkeypatch, client, target, start_worker
):
    server = NamedRedis(tmp_path, monkeypatch)
    try:
        server.client.save()
        gate = target.hold("/check/t2")
        start_worker()
        spec = plan(
            stage("a", post(target, "check"), {**WRITE, "connection": "other"}), tenants=3, max_concurrency=1
        )
        plan_id = client.submit(spec).id
        until(lambda: target.requests("/check/t2"))

        server.crash()
        gate.set()

        ended = client.wait(plan_id, 60)
        assert (ended.status, [(cause.code, cause.count) for cause in ended.failures]) == (
            "PARTIAL_FAILED",
            [("WRITE_LOST", 2)],
        )
    finally:
        server.teardown()


def test_a_command_that_is_killed_in_mid_action_is_finished_by_the_workers(
    client, redis, tmp_path, start_worker
):
    plan_id = client.submit(plan(tenants=3000, waves=[{"name": "all"}]), hold=True).id
    command = Process([sys.executable, "-m", "executor", "cancel", plan_id, "--wave=all"], tmp_path)
    until(lambda: "CANCELLED" in client.status(plan_id).counts)

    command.kill()
    start_worker()

    until(lambda: client.status(plan_id).counts == {"CANCELLED": 3000})


def test_a_celery_task_that_retries_itself_does_not_run_after_its_undo(
    client, redis, users_worker, start_worker
):
    start_worker()
    plan_id = client.submit(plan(stage("a", {**HELD, "name": "shop.retrying"}, rollback=[UNDO]))).id
    until(lambda: log_of(redis))
    client.rollback(plan_id)
    (question,) = until(lambda: redis.keys("executor:recall:*"))
    until(lambda: json.loads(redis.get(question))["holder"])

    redis.rpush("go:t0", 1)

    ended = client.wait(plan_id, 60)
    (result,) = redis.keys("celery-task-meta-????????-????-*")
    assert (ended.status, ended.not_undone, log_of(redis)[-1]) == ("ROLLED_BACK", 0, "undo")
    assert json.loads(redis.get(result))["status"] in ("SUCCESS", "REVOKED")
