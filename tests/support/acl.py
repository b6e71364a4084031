"""Redis users with few rights."""

import pytest

from tests.support.named import NamedRedis

LEDGER = "~executor:*"
QUEUES = "~executor.*"
RESULTS = "~celery-task-meta-*"
KOMBU = "~_kombu.*"
CONTROL = "~*.pidbox*"
EVENTS = "~celeryev.*"


def allow(redis, *patterns):
    redis.execute_command("ACL", "SETUSER", "default", "resetkeys", *patterns)


@pytest.fixture
def other(tmp_path, monkeypatch):
    server = NamedRedis(tmp_path, monkeypatch)
    yield server
    server.teardown()
