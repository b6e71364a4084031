import pytest

from tests.support.sentinels import Sentinels


@pytest.fixture
def tls():
    return False


@pytest.fixture
def redis_server(request, tmp_path, monkeypatch, settings, tls):
    """In this folder, the client and the workers go through Sentinel."""
    with Sentinels() as servers:
        servers.start(tmp_path, request.getfixturevalue("certificate") if tls else None)
        for name, value in {"redis_url": servers.url, **settings}.items():
            monkeypatch.setenv(f"EXECUTOR_{name.upper()}", str(value))
        yield servers
