"""Checks the arguments of `executor.ack` and `executor.renewal`, before they send anything."""

import inspect

from redis import Redis, RedisCluster


def check_client(redis: object) -> None:
    """Refuses an asyncio client, which would accept every command and send none."""
    if not isinstance(redis, Redis | RedisCluster):
        kind = f"{type(redis).__module__}.{type(redis).__name__}"
        raise TypeError(f"`redis` must be a synchronous redis.Redis client, not a {kind}")


def check_seconds(name: str, value: object) -> None:
    if not isinstance(value, int | float):
        raise TypeError(f"`{name}` must be a number of seconds, not {value!r}")
    if not 0 < value < float("inf"):
        raise ValueError(f"`{name}` must be more than 0, and finite")


def check_policy(name: str, value: object, example: str) -> None:
    try:
        inspect.signature(value).bind(None)  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(f"`{name}` must be a function of one argument, such as {example} returns") from None
