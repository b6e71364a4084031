"""The tests of steps share one Redis and one real worker."""

import json

import pytest

from tests.support.plans import QUICK_RETRY, plan, stage
from tests.support.processes import RedisServer, Worker

SECRET = 's3cr3t/+ "key"'


@pytest.fixture(scope="package")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steps")
    server = RedisServer(folder)
    env = {"EXECUTOR_REDIS_URL": server.url, "EXECUTOR_SECRET_TOKEN": SECRET}
    worker = Worker(folder, env=env)
    try:
        worker.ready()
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
