import gc
import os
import signal
import subprocess

import pytest
from pytest_celery import CeleryTestBackend, CeleryTestBroker, CeleryTestWorker

from executor import Client
from tests.support.bench import bench
from tests.support.processes import RedisServer, Worker
from tests.support.servers import start_redis
from tests.support.target import Target

__all__ = ["bench", "start_redis"]


@pytest.fixture(scope="session", autouse=True)
def _without_the_users_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("EXECUTOR_", "CELERY_", "FLOWER_"))]:
            patch.delenv(name)
        yield


@pytest.fixture(scope="session", autouse=True)
def _with_ctrl_c():
    """A shell's background job ignores SIGINT, and the processes that tests interrupt would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="module", autouse=True)
def _without_old_objects():
    """Keeps earlier modules' objects out of garbage collection, which would otherwise take seconds."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EXECUTOR_HOME", str(tmp_path / "home"))


@pytest.fixture
def settings():
    """Override this, or parametrize it, to give the client and the workers other settings."""
    return {}


@pytest.fixture
def redis_server(tmp_path, monkeypatch, settings):
    server = RedisServer(tmp_path)
    for name, value in {"redis_url": server.url, **settings}.items():
        monkeypatch.setenv(f"EXECUTOR_{name.upper()}", str(value))
    yield server
    server.teardown()


@pytest.fixture
def redis(redis_server):
    return redis_server.client


@pytest.fixture
def client(redis_server):
    with Client() as client:
        yield client


@pytest.fixture
def target():
    with Target() as target:
        yield target


@pytest.fixture
def certificate(tmp_path):
    """A self-signed certificate for 127.0.0.1, and its key."""
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test -addext"
    subprocess.run(
        ["openssl", *request.split(), "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True
    )
    return tmp_path / "cert.pem", tmp_path / "key.pem"


@pytest.fixture
def pool():
    return "default"


@pytest.fixture
def start_worker(redis_server, tmp_path, pool):
    workers = []

    def start(*options, **keys):
        workers.append(worker := Worker(tmp_path, *options, **{"pool": pool, **keys}))
        worker.ready()
        return worker

    yield start
    for worker in workers:
        worker.teardown()
        print(worker.logs()[-5000:])


# With these three, pytest-celery's `celery_setup` runs on plain processes instead of Docker.


@pytest.fixture
def celery_broker(redis_server):
    return CeleryTestBroker(redis_server)


@pytest.fixture
def celery_backend(redis_server):
    return CeleryTestBackend(redis_server)


@pytest.fixture
def celery_worker(start_worker, celery_setup_app):
    return CeleryTestWorker(start_worker(), app=celery_setup_app)
