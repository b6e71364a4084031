"""The default worker: how much it runs at once, and what it leaves room for."""

import os

import psutil
import pytest
from celery.utils.sysinfo import cpu_budget

from tests.support.plans import plan, post, stage
from tests.support.processes import WITH_OWN_CODE
from tests.support.waiting import until


def control_of(client):
    return client._system.get().celery.control


def pool_of(client):
    (stats,) = until(lambda: control_of(client).inspect(limit=1).stats()).values()
    return stats["pool"]


def test_with_no_options_a_worker_runs_256_stages_at_once_on_every_core(start_worker, client, target):
    start_worker(concurrency=None)
    gate = target.hold("/a")
    plan_id = client.submit(plan(stage("a", post(target, "a")), tenants=300, max_concurrency=300)).id

    until(lambda: len(target.seen) >= 256)

    (active,) = until(lambda: control_of(client).inspect(limit=1).active()).values()
    assert len(active) == len(target.seen) == 256
    assert len({task["worker_pid"] for task in active}) == cpu_budget(use_cgroup_quota=True).count
    gate.set()
    assert client.wait(plan_id, 60).status == "COMPLETED"
    assert len(set(target.paths())) == len(target.seen) == 300


def test_slow_custom_steps_reach_max_concurrency(start_worker, client, redis):
    start_worker(concurrency=None, env=WITH_OWN_CODE)
    until(lambda: redis.exists("executor:catalog"))
    plan_id = client.submit(plan(stage("a", {"type": "held"}), tenants=30, max_concurrency=30)).id

    until(lambda: len(redis.keys("log:*")) == 30)

    for number in range(30):
        redis.rpush(f"go:t{number}", 1)
    assert client.wait(plan_id, 60).status == "COMPLETED"


@pytest.mark.parametrize("queue", [{}, {"queue": "eu"}])
def test_a_full_worker_has_room_for_a_rollback_and_a_request(start_worker, client, target, queue):
    start_worker(
        "--queues=executor.stages,executor.stages.eu,executor.rollback,executor.control", concurrency=2
    )
    undoable = stage("a", post(target, "a"), rollback=[post(target, "undo")])
    done = client.wait(client.submit(plan(undoable, tenants=["done"], **queue)).id, 60).id
    target.hold("/slow")
    client.submit(plan(stage("slow", post(target, "slow")), tenants=10, **queue))
    until(lambda: len(target.requests("/slow")) == 2)

    assert client.rollback(done, wait=True, timeout=60).status == "ROLLED_BACK"
    celery = client._system.get().celery
    assert celery.send_task("executor.submit_plan", [plan()], queue="executor.control").get(60)
    assert len(target.requests("/slow")) == 2


@pytest.mark.parametrize("settings", [{"lease_seconds": 2}])
def test_a_pool_process_that_dies_is_replaced_and_its_stage_repeated(start_worker, client, target):
    start_worker(concurrency=1)
    target.hold("/a", times=1)
    plan_id = client.submit(plan(stage("a", post(target, "a")))).id
    until(lambda: target.seen)

    os.kill(*pool_of(client)["processes"], 9)

    assert client.wait(plan_id, 60).status == "COMPLETED"
    assert len(target.seen) == 2


def test_a_cold_shutdown_does_not_wait_for_stages(start_worker, client, target):
    worker = start_worker()
    target.hold("/a")
    client.submit(plan(stage("a", post(target, "a"))))
    until(lambda: target.seen)

    worker.kill("SIGQUIT")

    worker.process.wait(60)
    assert "The shutdown has taken" not in worker.logs()
    assert "Traceback" not in worker.logs()


def test_a_worker_that_has_lost_its_fork_server_shuts_down(start_worker):
    worker = start_worker()
    (fork_server,) = psutil.Process(worker.process.pid).children()

    fork_server.kill()

    worker.process.wait(60)
    assert "fork server has died" in worker.logs()


@pytest.mark.parametrize(
    ("options", "module"),
    [
        ([], "workers.pool"),
        (["--pool=prefork"], "celery.concurrency.prefork"),
        (["--max-tasks-per-child=100"], "celery.concurrency.prefork"),
        (["--pool=solo"], "celery.concurrency.solo"),
    ],
)
def test_the_options_choose_the_pool(start_worker, client, options, module):
    start_worker(*options, concurrency=2)

    assert client.wait(client.submit(plan(tenants=5)).id, 60).status == "COMPLETED"
    assert pool_of(client)["implementation"].startswith(f"{module}:")
