"""Provides a fixture that starts the Redis of the connection `other`, and a step that writes to it."""

import pytest

from tests.support.named import NamedRedis
from tests.support.writes import write


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Starts the Redis. List this fixture before `bench`, which reads the settings that this one sets."""
    server = NamedRedis(tmp_path, monkeypatch)
    yield server
    server.teardown()


def there(**keys):
    return write(connection="other", **keys)
