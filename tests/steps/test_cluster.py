"""A connection to a Redis Cluster serves `publish`, and is refused for a step that uses keys."""

import pytest

from executor import Client, InvalidPlan
from tests.support.plans import plan, stage
from tests.support.processes import free_port
from tests.support.waiting import until

WRITE = {"type": "redis_write", "key": "cfg", "value": "new", "connection": "other"}
PUBLISH = {"type": "publish", "channel": "cfg", "message": "changed", "connection": "other"}


@pytest.fixture
def pool():
    return "threads"


@pytest.fixture
def cluster(start_redis):
    server = start_redis("--cluster-enabled", "yes", "--cluster-port", free_port())
    server.client.execute_command("CLUSTER", "ADDSLOTS", *range(16384))
    return server


@pytest.mark.parametrize("database", [0, 1])
def test_a_submitter_that_has_the_connection_is_refused(redis_server, cluster, monkeypatch, database):
    monkeypatch.setenv("EXECUTOR_CONNECTIONS__OTHER", f"redis://127.0.0.1:{cluster.port}/{database}")

    with Client() as client, pytest.raises(InvalidPlan, match="'other' is a Redis Cluster"):
        client.submit(plan(stage("a", WRITE)))


def test_the_workers_tell_a_submitter_that_lacks_the_connection(client, cluster, start_worker):
    start_worker(env={"EXECUTOR_CONNECTIONS__OTHER": cluster.url})
    until(lambda: client._system.capabilities())

    with pytest.raises(InvalidPlan, match="'other' is a Redis Cluster"):
        client.submit(plan(stage("a", WRITE)))
    assert client.wait(client.submit(plan(stage("a", PUBLISH))).id, 60).status == "COMPLETED"


def test_a_cluster_that_was_down_is_found_later(cluster, request, monkeypatch):
    monkeypatch.setenv("EXECUTOR_CONNECTIONS__OTHER", cluster.url)
    bench = request.getfixturevalue("bench")
    cluster.kill()
    plan_id = bench.submit(plan(stage("a", WRITE)))
    assert not bench.system.clusters.probe()
    bench.system.register_capabilities(replace=True)

    cluster.start()
    until(lambda: cluster.logs().count(cluster.ready_prompt) == 2)
    assert bench.system.clusters.probe()
    bench.system.register_capabilities(replace=False)
    bench.drain()

    assert bench.system.capabilities()["connection"] == {"other": {"cluster": True}}
    assert "is a Redis Cluster" in bench.task(plan_id).failure.message
