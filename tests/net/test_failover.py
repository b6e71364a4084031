"""A failover behind a name, and servers that refuse for a while."""

import threading
from contextlib import contextmanager, suppress

import pytest
from redis import RedisError

from executor import Client, Unreachable
from executor.domain.outcomes import StepError
from executor.net.redis_url import connect
from tests.support.plans import plan, stage
from tests.support.processes import unused_port
from tests.support.sentinels import Link
from tests.support.waiting import until

WRITE = {"type": "redis_write", "key": "cfg", "value": "new", "connection": "other"}
PUBLISH = {"type": "publish", "channel": "cfg", "message": "changed", "connection": "other"}


@pytest.fixture
def pool():
    return "threads"


@pytest.fixture
def behind_a_name(start_redis):
    """As with DNS, only a new connection to `url` reaches the new primary."""
    old = start_redis("--repl-diskless-sync-delay", 0)
    new = start_redis("--replicaof", "127.0.0.1", old.port)
    until(lambda: new.client.info("replication")["master_link_status"] == "up")

    def fail_over():
        until(lambda: old.client.pipeline(False).set("synced", 1).wait(1, 100).execute()[-1])
        new.client.replicaof("NO", "ONE")
        name.far_port = new.port
        old.client.replicaof("127.0.0.1", unused_port())
        return new

    with Link(old.port) as name:
        yield f"redis://127.0.0.1:{name.port}/0", fail_over


def test_a_worker_and_a_client_move_to_the_new_primary(behind_a_name, start_worker, monkeypatch):
    url, fail_over = behind_a_name
    monkeypatch.setenv("EXECUTOR_REDIS_URL", url)
    monkeypatch.setenv("EXECUTOR_CONNECTIONS__OTHER", url.replace("/0", "/1"))
    start_worker()
    with Client() as client:
        app = client._system.get().celery

        def works():
            spec = plan(stage("a", WRITE))
            sent = app.send_task("executor.submit_plan", [spec], queue="executor.control")
            until(sent.ready)
            return client.wait(sent.result, 60).status == "COMPLETED"

        assert works()
        fail_over()

        assert works()
        assert until(lambda: app.control.ping(timeout=0.5, limit=1))


def test_a_connection_that_only_reads_leaves_with_one_that_was_refused(behind_a_name):
    url, fail_over = behind_a_name
    with connect(url) as reader, connect(url) as writer:
        assert (reader.ping(), writer.ping()) == (True, True)
        fail_over()

        writer.set("cfg", "new")

        assert reader.get("cfg") == b"new"


def test_a_revoke_is_not_left_on_the_old_primary(behind_a_name):
    url, fail_over = behind_a_name
    with Client(url) as client:
        control = client._system.get().celery.control
        control.revoke("first")
        new = fail_over()
        new.client.config_resetstat()

        control.revoke("second")

    assert "cmdstat_publish" in new.client.info("commandstats")


def test_a_publish_is_not_left_on_the_old_primary(behind_a_name, request, monkeypatch):
    url, fail_over = behind_a_name
    monkeypatch.setenv("EXECUTOR_CONNECTIONS__OTHER", url)
    bench = request.getfixturevalue("bench")
    bench.ended(plan(stage("a", PUBLISH)))
    new = fail_over()
    new.client.config_resetstat()

    plan_id = bench.ended(plan(stage("a", PUBLISH)))
    bench.wake()
    bench.drain()

    assert bench.status(plan_id) == "COMPLETED"
    assert new.client.info("commandstats")["cmdstat_publish"]["calls"] == 1


@contextmanager
def busy(client):
    def spin():
        with suppress(RedisError):
            client.eval("while true do end", 0)

    def is_busy():
        try:
            client.ping()
        except RedisError:
            return True

    client.config_set("lua-time-limit", 1)
    (script := threading.Thread(target=spin)).start()
    until(is_busy)
    try:
        yield
    finally:
        client.script_kill()
        script.join()


@contextmanager
def without_replicas(client):
    client.config_set("min-replicas-to-write", 1)
    yield


@contextmanager
def cut_off(client):
    client.config_set("replica-serve-stale-data", "no")
    client.replicaof("127.0.0.1", unused_port())
    yield


@pytest.mark.parametrize("fault", [busy, without_replicas, cut_off])
def test_a_temporary_refusal_is_transient(start_redis, request, monkeypatch, fault):
    server = start_redis()
    monkeypatch.setenv("EXECUTOR_CONNECTIONS__OTHER", server.url)
    bench = request.getfixturevalue("bench")
    plan_id = bench.submit(plan(stage("a", WRITE), retry={"max_retries": 0}))

    with Client(server.url) as ledger, fault(server.client):
        bench.drain()
        with pytest.raises(Unreachable):
            ledger.submit(plan())
        with pytest.raises(StepError) as refusal, bench.system._targets().redis("other") as other:
            other.pipeline().set("cfg", "new").execute()

    assert (bench.task(plan_id).failure.code, refusal.value.transient) == ("REDIS_UNAVAILABLE", True)
