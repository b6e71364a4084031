"""These tests need Redis 7.4 or later, as the first `redis-server` on the PATH."""

import pytest


@pytest.fixture(autouse=True)
def _with_field_expiry(redis):
    version = redis.info("server")["redis_version"]
    assert tuple(map(int, version.split("."))) >= (7, 4), (
        f"These tests need Redis 7.4 or later, not {version}."
    )
