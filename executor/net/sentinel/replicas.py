"""Waits until a failover can no longer take back what has just been written."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis

from executor.net.sentinel.watch import Primary, Watch, watch_of

# Longer than the sentinels take to announce a replica that they have promoted.
_ALL_REPLICAS_SECONDS = 3
_WAIT_MILLIS = 250


class Unconfirmed(redis.ConnectionError):
    """The writes may have been made, and may be lost."""


@contextmanager
def replicated(client: redis.Redis, scratch: str) -> Iterator[Primary | None]:
    """Covers all that the block writes to the client's server. Without Sentinel it does nothing.

    `scratch` is a key that may be used as a hash. It is left as it was.
    """
    if (url := client.connection_pool.connection_kwargs.get("sentinels")) is None:
        yield None
        return
    watch = watch_of(url)
    primary = watch.primary()
    try:
        yield primary
    except Exception:
        # The new primary may have refused the second half of something, for lack of the first.
        _same_primary(watch, primary)
        raise
    # Any replica may be the one that is promoted, so wait for all that are up, and only then settle for one.
    deadline, confirmed = time.monotonic() + _ALL_REPLICAS_SECONDS, 0
    while confirmed < (wanted := _same_primary(watch, primary).replicas):
        if time.monotonic() > deadline:
            if confirmed:
                return
            raise Unconfirmed("No replica has confirmed the change, so a failover may lose it.")
        confirmed = _wait(client, scratch, wanted)


def _same_primary(watch: Watch, written_to: Primary) -> Primary:
    if (primary := watch.primary()) != written_to:
        raise Unconfirmed("Redis has just failed over, and may have lost the change.")
    return primary


def _wait(client: Any, scratch: str, replicas: int) -> int:
    with client.pipeline(transaction=False) as pipe:
        # WAIT covers only what the server had by its own connection's last write.
        pipe.hset(scratch, "wait", 1).hdel(scratch, "wait").wait(replicas, _WAIT_MILLIS)
        return int(pipe.execute()[-1])
