"""Waits until a failover can no longer lose what has just been written."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis

from executor.net.sentinel.watch import Primary, Watch, watch_of

# How long to wait for all replicas. It is longer than the sentinels take to announce a promoted replica.
_ALL_REPLICAS_SECONDS = 3
_WAIT_MILLIS = 250


class Unconfirmed(redis.ConnectionError):
    """The writes may have been made, but a failover may lose them."""


@contextmanager
def replicated(client: redis.Redis, scratch: str) -> Iterator[Primary | None]:
    """Waits, after the block, until replicas have all that it wrote to the client's server.

    Raises Unconfirmed if none confirms, or if there was a failover. Without Sentinel it does nothing.
    `scratch` is a key that may be used as a hash, and is left as it was.
    """
    if (url := client.connection_pool.connection_kwargs.get("sentinels")) is None:
        yield None
        return
    watch = watch_of(url)
    primary = watch.primary()
    try:
        yield primary
    except Exception:
        # A failover may be the real cause: the new primary may refuse a write for lack of an earlier one.
        _same_primary(watch, primary)
        raise
    # Any replica may be promoted, so this waits for all that are up. After the deadline, one is enough.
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
        # WAIT covers only the writes up to its own connection's last one, so this connection writes first.
        pipe.hset(scratch, "wait", 1).hdel(scratch, "wait").wait(replicas, _WAIT_MILLIS)
        return int(pipe.execute()[-1])
