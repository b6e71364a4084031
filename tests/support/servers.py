"""Provides a fixture that starts Redis servers other than the ledger's."""

import pytest

from tests.support.processes import RedisServer


@pytest.fixture
def start_redis(tmp_path):
    """Yields a function that starts a server with the given options. All are stopped after the test."""
    servers = []

    def start(*options):
        (folder := tmp_path / f"redis{len(servers)}").mkdir()
        servers.append(RedisServer(folder, *map(str, options)))
        return servers[-1]

    yield start
    for server in servers:
        server.teardown()
