"""A Redis that steps reach as a named connection."""

import pytest

from tests.support.named import NamedRedis
from tests.support.writes import write


@pytest.fixture
def server(tmp_path, monkeypatch):
    """It comes before `bench`, which reads the settings."""
    server = NamedRedis(tmp_path, monkeypatch)
    yield server
    server.teardown()


def there(**keys):
    return write(connection="other", **keys)
