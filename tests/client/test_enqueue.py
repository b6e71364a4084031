"""Enqueueing from another service: with the client, or with nothing but Celery."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from executor import BadInput, Client, PlanSpec, Refused, WaitTimeout
from tests.support.plans import plan, post, stage
from tests.support.target import Reply
from tests.support.waiting import until


def send(app, spec, **kwargs):
    return app.send_task("executor.submit_plan", args=[spec], kwargs=kwargs, queue="executor.control")


def test_plain_celery_submits_a_plan_and_gets_it_back_whatever_its_status(celery_setup, target):
    target.on("/call/t1", Reply(400))
    spec = plan(stage("call", post(target, "call")), tenants=2)

    plan_id = send(celery_setup.app, spec, key="deploy-42").get(timeout=60)
    ended = celery_setup.app.AsyncResult(plan_id).get(timeout=60)

    assert (ended["id"], ended["status"]) == (plan_id, "PARTIAL_FAILED")
    assert ended["counts"] == {"COMPLETED": 1, "FAILED": 1}
    assert send(celery_setup.app, spec, key="deploy-42").get(timeout=60) == plan_id
    with pytest.raises(ValueError, match="belongs to plan"):
        send(celery_setup.app, plan(), key="deploy-42").get(timeout=60)


def test_each_stage_has_a_celery_result_that_expires(celery_setup, client, redis, target):
    target.on("/call", Reply(400))
    plan_id = client.wait(client.submit(plan(stage("one"), stage("two", post(target, "call")))).id, 60).id
    first, second = (celery_setup.app.AsyncResult(f"{plan_id}-0-{at}-1") for at in range(2))

    assert first.get(timeout=60) == "completed"
    assert "HTTP_400" in str(second.get(timeout=60, propagate=False))
    assert second.state == "FAILURE"
    assert all(0 < redis.ttl(f"celery-task-meta-{sent.id}") <= 86_400 for sent in (first, second))


def test_a_plan_sent_over_celery_cannot_name_a_file(celery_setup, client, redis, tmp_path):
    (tmp_path / "tenants.csv").write_text("id\nacme\n")
    (tmp_path / "plan.json").write_text(json.dumps(plan()))

    with pytest.raises(ValueError, match="only a local caller may name a file"):
        send(celery_setup.app, plan(tenants="tenants.csv")).get(timeout=60)
    with pytest.raises(ValueError, match="a plan is a map"):
        send(celery_setup.app, "plan.json").get(timeout=60)
    assert client.plans() == []
    assert not redis.exists("executor:requests")


@pytest.mark.parametrize("settings", [{"lease_seconds": 3}])
def test_a_plan_survives_the_worker_that_was_storing_it(celery_setup, start_worker, client, redis):
    sent = send(celery_setup.app, plan(stage("bake", {"type": "wait", "duration": "50m"}), tenants=40_000))
    # Blocking, so as to catch the draft however slowly this process is scheduled.
    with redis.pipeline(transaction=False) as pipe:
        pipe.bzpopmin("executor:sweeps", 60).client_pause(60_000, all=False)
        (_, draft, due), _ = pipe.execute()

    celery_setup.worker.kill()
    redis.client_unpause()
    redis.zadd("executor:sweeps", {draft: due})
    assert client.plans() == []
    start_worker()

    plan_id = sent.get(timeout=90)
    assert [(listed.id, listed.total) for listed in client.plans()] == [(plan_id, 40_000)]
    until(lambda: not redis.exists(f"executor:plan:{draft}"))
    assert list(redis.scan_iter(f"*{draft}*", count=10_000)) == []


def test_each_stage_is_a_link_of_a_real_chain_in_a_real_group(client, redis, celery_setup_app):
    submitted = client.submit(plan(stage("switch"), stage("verify"), tenants=["acme", "globex"]))

    with celery_setup_app.connection() as connection, connection.SimpleQueue("executor.stages") as queue:
        messages = [queue.get(timeout=5) for _ in range(2)]

    assert [message.headers["argsrepr"] for message in messages] == [
        f"tenant {tenant}, plan {submitted.name}" for tenant in ("acme", "globex")
    ]
    assert {(message.headers["task"], message.headers["shadow"]) for message in messages} == {
        ("executor.run_stage", "switch")
    }
    links = [link for message in messages for link in message.decode()[2]["chain"]]
    assert [(link["options"]["shadow"], link["immutable"]) for link in links] == [("verify", True)] * 2
    assert len({link["options"]["group_id"] for link in links}) == 1
    assert redis.pubsub_channels("celery-task-meta-*") == []


def test_one_key_makes_one_plan_however_many_threads_race(client):
    spec = plan(tenants=600)

    with ThreadPoolExecutor(8) as threads:
        ids = set(threads.map(lambda _: client.submit(spec, key="deploy-42").id, range(8)))

    assert ids == {listed.id for listed in client.plans()}
    assert len(ids) == len(client.tenant("t0").tasks) == 1
    with pytest.raises(Refused, match=ids.pop()):
        client.submit({**spec, "version": "3"}, key="deploy-42")


def test_a_plan_object_names_its_tenant_file_by_a_path(client, tmp_path):
    (file := tmp_path / "tenants.csv").write_text("id\nacme\nglobex\n")

    assert client.submit(PlanSpec(**plan(tenants=file))).total == 2


def test_easy_mistakes_with_the_client(client):
    spec = plan()
    submitted = client.submit(spec, key=42)

    assert client.submit(spec, key="42").id == submitted.id
    with pytest.raises(BadInput, match="not by a PlanView"):
        client.wait(submitted)
    with pytest.raises(BadInput, match="the path of a file"):
        client.submit(spec, tenants=["acme"])


def test_wait_times_out_with_the_plans_latest_status(client):
    submitted = client.submit(PlanSpec(**plan()))

    with pytest.raises(WaitTimeout) as timeout:
        client.wait(submitted.id, timeout=0.2)

    assert timeout.value.plan.waiting_for == "no worker is running"


@pytest.mark.parametrize("settings", [{"namespace": "team"}])
def test_namespaces_on_one_redis_do_not_meet(celery_setup, client, monkeypatch):
    monkeypatch.setenv("EXECUTOR_NAMESPACE", "other")
    with Client() as other:
        theirs = other.submit(plan())
        assert client.wait(client.submit(plan()).id, 60).status == "COMPLETED"
        assert [(listed.id, listed.status) for listed in other.plans()] == [(theirs.id, "RUNNING")]


HOST = """
import json, logging, os, sys
import celery, kombu.pools, workers
os.environ["CELERY_BROKER_WRITE_URL"] = os.environ["CELERY_RESULT_BACKEND"] = "memory://"
os.environ["CELERY_CONFIG_MODULE"] = "workers"
own = celery.Celery("host")
kombu.pools.set_limit(3)

from executor import Client
with Client() as client:
    submitted = client.submit(json.loads(sys.argv[1]))
    import redis
    assert redis.from_url(client.redis_url).llen("executor.stages") == 1
    assert client.run(json.loads(sys.argv[1]), timeout=60).status == "COMPLETED"
assert celery.current_app.main == "host" and not any(name.startswith("executor.") for name in own.tasks)
assert kombu.pools.get_limit() == 3
assert workers.OWNER == "host" and not logging.getLogger().handlers
"""


def test_the_client_leaves_its_hosts_celery_logging_and_workers_package_alone(
    redis_server, tmp_path, monkeypatch
):
    (tmp_path / "workers.py").write_text("OWNER = 'host'\ntask_always_eager = True\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    host = subprocess.run([sys.executable, "-c", HOST, json.dumps(plan())], capture_output=True, text=True)

    assert (host.returncode, host.stderr) == (0, "")


def test_a_pause_does_not_wait_for_submits_that_fill_the_workers(start_worker, client, target):
    start_worker(pool="threads", concurrency=1)
    gate = target.hold("/")
    for _ in range(3):
        send(client._system.get().celery, {**plan(), "tenants": {"url": target.url}})
    until(lambda: target.seen)

    assert "resume" in client.pause(client.submit(plan()).id).actions
    gate.set()
