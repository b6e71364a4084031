"""Workers are killed and frozen, messages are lost and doubled, Redis restarts. No beat is running."""

import os
import re
import signal
import threading
from collections import Counter

import psutil
import pytest
from redis import Redis

from tests.support.plans import event_types, plan, post, stage
from tests.support.processes import WITH_OWN_CODE, both_pools
from tests.support.target import Reply
from tests.support.waiting import until


@pytest.fixture
def settings():
    return {"lease_seconds": 3}


def three_stages(target, **keys):
    return plan(
        stage("first", post(target, "a")),
        stage("second", post(target, "b"), post(target, "c"), post(target, "d")),
        stage("third", post(target, "e")),
        **keys,
    )


def each_once(tenants):
    return Counter(f"/{name}/t{number}" for name in "abcde" for number in range(tenants))


@both_pools
def test_after_kill_9_only_the_interrupted_step_repeats_with_the_same_key(
    celery_setup, start_worker, client, redis, target
):
    target.hold("/c", times=1)
    submitted = client.submit(three_stages(target))
    until(lambda: target.paths("/c"))

    celery_setup.worker.kill()
    start_worker()

    assert client.wait(submitted.id, 60).status == "COMPLETED"
    assert target.paths() == [f"/{name}/t0" for name in "abccde"]
    interrupted, repeated = target.requests("/c")
    assert interrupted.key == repeated.key
    assert len({seen.key for seen in target.seen}) == 5
    assert event_types(client, submitted.id).count("TaskWorkerLost") == 1
    assert redis.xlen("executor:progress")
    assert celery_setup.app.AsyncResult(f"{submitted.id}-0-1-1").state == "FAILURE"


@both_pools
def test_a_worker_frozen_past_its_lease_commits_nothing_and_starts_no_step(
    celery_setup, start_worker, client, target
):
    gate = target.hold("/c", times=1)
    submitted = client.submit(three_stages(target))
    until(lambda: target.paths("/c"))

    celery_setup.worker.kill("SIGSTOP")
    gate.set()
    start_worker()
    assert client.wait(submitted.id, 60).status == "COMPLETED"
    history = list(client.events(submitted.id))
    celery_setup.worker.kill("SIGCONT")

    celery_setup.worker.assert_log_exists("the lease expired")
    assert target.paths() == [f"/{name}/t0" for name in "abccde"]
    assert list(client.events(submitted.id)) == history


def test_a_late_copy_does_not_make_an_abandoned_stage_a_success(start_worker, client, target):
    worker, gate = start_worker(pool="threads"), target.hold("/a", times=1)
    plan_id = client.submit(plan(stage("call", post(target, "a")))).id
    until(target.requests)
    worker.kill("SIGSTOP")
    gate.set()
    start_worker(pool="threads")
    client.wait(plan_id, 60)

    client._system.get().celery.backend.mark_as_done(f"{plan_id}-0-0-1", "duplicate")
    worker.kill("SIGCONT")

    assert until(lambda: re.search(rf"{plan_id}-0-0-1\] (succeeded|raised)", worker.logs()))[1] == "raised"


def test_a_stage_whose_commit_went_unanswered_is_not_shown_as_failed(start_worker, client):
    worker = start_worker(
        pool="threads", env=WITH_OWN_CODE | {"EXECUTOR_INCLUDE": "tests.support.lost_reply"}
    )

    ended = client.wait(client.submit(plan(stage("first"), stage("second"))).id, 60)

    outcome = until(lambda: re.search(rf"{ended.id}-0-0-1\] (succeeded|raised).*", worker.logs()))
    assert (ended.status, outcome[1]) == ("COMPLETED", "succeeded")
    assert outcome[0].endswith("'completed'")


@both_pools
def test_deleted_messages_are_sent_again(celery_setup, client, redis, target):
    gate = target.hold("/a", times=4)
    submitted = client.submit(three_stages(target, tenants=12, max_concurrency=12))
    until(lambda: len(target.seen) == 4)

    assert redis.llen("executor.stages") >= 7
    redis.delete("executor.stages")
    gate.set()

    assert client.wait(submitted.id, 60).status == "COMPLETED"
    assert Counter(target.paths()) == each_once(12)


@both_pools
def test_every_message_delivered_twice_runs_once(celery_setup, start_worker, client, redis_server, target):
    celery_setup.worker.kill()
    for _ in range(2):
        start_worker("--queues=doubled")
    broker, done, relayed = Redis.from_url(redis_server.url), threading.Event(), []

    def relay():
        while not done.is_set():
            if popped := broker.brpop("executor.stages", timeout=0.1):
                relayed.append(broker.lpush("doubled", popped[1], popped[1]))

    target.on("/e/t0", Reply(400))
    thread = threading.Thread(target=relay)
    thread.start()
    try:
        ended = client.wait(client.submit(three_stages(target, tenants=20)).id, 60)
    finally:
        done.set()
        thread.join()

    assert ended.counts == {"COMPLETED": 19, "FAILED": 1}
    assert len(relayed) >= 60
    assert Counter(target.paths()) == each_once(20)
    # The copy that lost does not pass itself off as the stage's result.
    until(
        lambda: any(
            b"HTTP_400" in broker.get(key) for key in broker.scan_iter(f"celery-task-meta-{ended.id}-0-2-*")
        )
    )


@pytest.mark.parametrize("settings", [{"lease_seconds": 2}])
def test_a_stage_that_kills_its_process_five_times_is_poison(celery_setup, client, target):
    worker = psutil.Process(celery_setup.worker.container.process.pid)

    def kill_the_caller(seen):
        for child in worker.children(recursive=True):
            if any(
                link.raddr and link.raddr.port == target.server_port for link in child.net_connections("tcp")
            ):
                os.kill(child.pid, signal.SIGKILL)
        return Reply()

    target.on("/crash", kill_the_caller)
    submitted = client.submit(plan(stage("crash", post(target, "crash"))))

    assert client.wait(submitted.id, 120).status == "FAILED"
    (task,) = client.tasks(submitted.id)
    assert (task.failure.type, task.failure.code) == ("INFRASTRUCTURE", "POISON")
    assert event_types(client, submitted.id).count("TaskWorkerLost") == 5
    assert next(finding.message for finding in client.doctor() if finding.check == "dead letters").startswith(
        "1; "
    )
    assert [(letter.code, letter.attempts) for letter in client.dead_letters()] == [("POISON", 5)]
    assert client.wait(client.submit(plan()).id, 60).status == "COMPLETED"


def test_a_request_that_is_not_idempotent_never_goes_out_twice(celery_setup, start_worker, client, target):
    target.hold("/charge")
    submitted = client.submit(plan(stage("charge", post(target, "charge", idempotent=False))))
    until(lambda: target.seen)

    celery_setup.worker.kill()
    start_worker()

    assert [cause.code for cause in client.wait(submitted.id, 60).failures] == ["OUTCOME_UNKNOWN"]
    assert len(target.seen) == 1


@both_pools
def test_a_plan_goes_on_after_redis_is_killed_and_restarted(celery_setup, client, redis_server, target):
    gate = target.hold("/c")
    submitted = client.submit(three_stages(target, tenants=10))
    until(lambda: len(target.paths("/c")) == 4)

    redis_server.kill()
    gate.set()
    redis_server.start()
    until(lambda: redis_server.logs().count(redis_server.ready_prompt) == 2)

    assert client.wait(submitted.id, 90).status == "COMPLETED"
    assert set(target.paths()) == set(each_once(10))
    assert all(times == 1 for path, times in Counter(target.paths()).items() if path.startswith("/b"))


@both_pools
def test_a_warm_shutdown_finishes_its_stage_and_repeats_nothing(celery_setup, start_worker, client, target):
    gate = target.hold("/c")
    submitted = client.submit(three_stages(target))
    until(lambda: target.paths("/c"))

    process = celery_setup.worker.container.process
    process.terminate()
    until(lambda: client.status(submitted.id).waiting_for == "no worker is running")
    start_worker()
    # It keeps its lease while it waits for the stage.
    assert not gate.wait(4)
    gate.set()

    assert process.wait(60) == 0
    assert client.wait(submitted.id, 60).status == "COMPLETED"
    assert Counter(target.paths()) == each_once(1)


@both_pools
def test_a_plan_goes_on_after_redis_has_been_full(celery_setup, client, redis, target):
    gate = target.hold("/c")
    submitted = client.submit(three_stages(target, tenants=10))
    until(lambda: len(target.paths("/c")) == 4)

    redis.config_set("maxmemory", 1)
    gate.set()
    until(lambda: celery_setup.worker.logs().count("was not stored") >= 4)
    redis.config_set("maxmemory", 0)

    assert client.wait(submitted.id, 90).status == "COMPLETED"


def test_a_plan_of_a_newer_format_holds_up_no_other(start_worker, client, redis):
    newer = client.submit(plan(tenants=[f"n{number}" for number in range(100)], max_concurrency=100))
    redis.set(f"executor:plan:{newer.id}:change", '{"format": 1000}')
    other = client.submit(plan(tenants=40))

    worker = start_worker()

    assert client.wait(other.id, 60).status == "COMPLETED"
    assert "Upgrade Executor" in worker.logs()


@pytest.mark.parametrize("pool", ["threads"])
def test_a_plan_goes_on_after_redis_has_stalled_past_the_lease(celery_setup, client, redis_server, target):
    gate = target.hold("/c")
    submitted = client.submit(three_stages(target, tenants=10))
    until(lambda: len(target.paths("/c")) == 4)

    redis_server.kill("SIGSTOP")
    gate.set()
    until(lambda: celery_setup.worker.logs().count("was not stored") >= 4, timeout=90)
    redis_server.kill("SIGCONT")

    assert client.wait(submitted.id, 60).status == "COMPLETED"
