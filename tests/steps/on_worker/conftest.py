"""The tests of steps share one Redis and one real worker. Only the worker has their settings."""

import json

import pytest

from tests.support.plans import QUICK_RETRY, SECRET, plan, stage
from tests.support.processes import WITH_OWN_CODE, RedisServer, Worker, unused_port
from tests.support.target import Target
from tests.support.waiting import until


@pytest.fixture(scope="package")
def servers(tmp_path_factory):
    """What the worker's settings name: three instances of a service, and a second Redis."""
    with Target() as one, Target() as two, Target() as three:
        other = RedisServer(tmp_path_factory.mktemp("other"))
        yield [one, two, three], other
        other.teardown()


@pytest.fixture
def instances(servers):
    for instance in servers[0]:
        instance.forget()
    return servers[0]


@pytest.fixture(scope="package")
def shared(tmp_path_factory, servers):
    folder = tmp_path_factory.mktemp("steps")
    server = RedisServer(folder)
    urls = [instance.url for instance in servers[0]]
    env = {
        **WITH_OWN_CODE,
        "EXECUTOR_REDIS_URL": server.url,
        "EXECUTOR_SECRET_TOKEN": SECRET,
        "EXECUTOR_SERVICES": json.dumps({"gateway": urls, "ailing": [f"127.0.0.1:{unused_port()}", urls[0]]}),
        "EXECUTOR_CONNECTIONS__OTHER": servers[1].url,
    }
    worker = Worker(folder, env=env)
    try:
        worker.ready()
        until(lambda: server.client.exists("executor:catalog"))
        yield server, worker
    finally:
        worker.teardown()
        server.teardown()


@pytest.fixture
def redis_server(shared, monkeypatch):
    monkeypatch.setenv("EXECUTOR_REDIS_URL", shared[0].url)
    return shared[0]


@pytest.fixture
def run(client):
    """Runs steps as one stage for one tenant, and returns its Task."""

    def run(*steps, tenant=None, stage_keys=None, **keys):
        stages = [stage("only", *steps, **(stage_keys or {}))]
        spec = plan(*stages, tenants=[{"id": "t0", **(tenant or {})}], **{"retry": QUICK_RETRY, **keys})
        (task,) = client.tasks(client.wait(client.submit(spec).id, 60).id)
        return task

    return run


@pytest.fixture
def output(run, target):
    """Runs a step, and returns its output as a later step sees it."""

    def output(step, **keys):
        task = run(
            {**step, "id": "it"},
            {"type": "http", "url": f"{target.url}/output", "json": "{{ steps.it }}"},
            **keys,
        )
        assert task.status == "COMPLETED", task.failure
        return json.loads(target.requests("/output")[-1].body)

    return output
