"""Control with real workers: while they are down, while a stage runs, and while they are killed."""

import subprocess
import sys

import pytest

from tests.support.keys import snapshot
from tests.support.plans import plan, post, stage
from tests.support.processes import both_pools
from tests.support.waiting import until

WRITE = {"type": "redis_write", "key": "cfg", "field": "{{ tenant.id }}", "value": "new"}


def two_stages(target, **keys):
    return plan(
        stage("one", post(target, "one"), post(target, "rest")), stage("two", post(target, "two")), **keys
    )


def test_actions_given_with_every_worker_down_take_effect_when_one_returns(client, start_worker, target):
    def submit(tenant, **options):
        return client.submit(two_stages(target, tenants=[tenant]), **options).id

    paused, cancelled, undone = submit("paused"), submit("cancelled"), submit("undone")
    held, started = submit("held", hold=True), submit("started", hold=True)
    client.pause(paused)
    client.cancel(cancelled)
    client.rollback(undone)
    client.start(started)

    start_worker()

    assert client.wait(started, 60).status == "COMPLETED"
    assert client.pause(paused, wait=True, timeout=60).in_flight == 0
    statuses = [client.status(id).status for id in (paused, cancelled, undone, held)]
    assert statuses == ["PAUSED", "CANCELLED", "ROLLED_BACK", "READY"]
    assert target.paths() == ["/one/started", "/rest/started", "/two/started"]
    assert client.resume(paused, wait=True, timeout=60).status == "COMPLETED"


@both_pools
def test_terminate_ends_a_stage_in_the_middle_of_a_request(celery_setup, client, target):
    target.hold("/one")
    plan_id = client.submit(two_stages(target, tenants=2)).id
    until(lambda: len(target.seen) == 2)

    ended = client.cancel(plan_id, terminate=True, wait=True, timeout=20)

    assert (ended.status, len(target.seen), client.tenant("t0").held_by) == ("CANCELLED", 2, None)
    assert client.rollback(plan_id, wait=True, timeout=60).not_undone == 2


@both_pools
def test_celery_control_terminate_cancels_the_task(celery_setup, client, target):
    target.hold("/one/t0")
    plan_id = client.submit(two_stages(target, tenants=2)).id
    until(lambda: target.paths("/one/t0"))

    command = ["-m", "celery", "-A", "workers", "control", "--timeout=0.2", "terminate", "TERM"]
    subprocess.run([sys.executable, *command, f"{plan_id}-0-0-1"], capture_output=True)

    assert client.wait(plan_id, 20).counts == {"CANCELLED": 1, "COMPLETED": 1}
    assert [path for path in target.paths() if path.endswith("t0")] == ["/one/t0"]


@pytest.mark.parametrize("settings", [{"lease_seconds": 2}])
def test_a_rollback_survives_kill_9_half_way(celery_setup, start_worker, client, redis_server, redis, target):
    redis.hset("cfg", mapping={"t0": "old", "t2": "older", "neighbour": "theirs"})
    redis.expire("cfg", 600)
    before = snapshot(redis_server, "cfg")
    stages = [
        stage("a", {**WRITE, "ttl": "1h"}),
        stage("b", {**WRITE, "value": "newer"}, rollback=[post(target, "undo")]),
    ]
    plan_id = client.wait(client.submit(plan(*stages, tenants=8)).id, 60).id
    gate = target.hold("/undo")
    client.rollback(plan_id)
    until(lambda: len(target.seen) == 4)

    celery_setup.worker.kill()
    gate.set()
    start_worker()

    assert client.wait(plan_id, 60).counts == {"ROLLED_BACK": 8}
    assert snapshot(redis_server, "cfg") == before
    assert (len(target.seen), len({seen.key for seen in target.seen})) == (12, 8)


def test_a_rollback_runs_on_its_own_queue_while_the_stages_queue_is_jammed(
    client, start_worker, redis, target
):
    start_worker("--queues=executor.stages", concurrency=1)
    done = client.wait(client.submit(plan(stage("a", WRITE))).id, 60)
    target.hold("/one")
    client.submit(two_stages(target, tenants=[f"other{n}" for n in range(40)], max_concurrency=40))
    until(target.requests)

    assert client.rollback(done.id).waiting_for == "no worker is running on the queue executor.rollback"
    start_worker("--queues=executor.rollback", concurrency=1)

    assert (client.wait(done.id, 60).status, redis.exists("cfg")) == ("ROLLED_BACK", 0)
    assert len(target.seen) == 1
