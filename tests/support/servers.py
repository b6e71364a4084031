"""Further Redis servers, beside the ledger."""

import pytest

from tests.support.processes import RedisServer


@pytest.fixture
def start_redis(tmp_path):
    """Starts further servers."""
    servers = []

    def start(*options):
        (folder := tmp_path / f"redis{len(servers)}").mkdir()
        servers.append(RedisServer(folder, *map(str, options)))
        return servers[-1]

    yield start
    for server in servers:
        server.teardown()
