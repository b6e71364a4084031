"""Reads the keys of a Redis exactly, so that a test can compare them before and after."""

from redis import Redis
from redis.utils import str_if_bytes

_READ = {
    "string": Redis.get,
    "hash": Redis.hgetall,
    "set": Redis.smembers,
    "stream": Redis.xrange,
    "list": lambda redis, key: redis.lrange(key, 0, -1),
    "zset": lambda redis, key: redis.zrange(key, 0, -1, withscores=True),
}


def snapshot(server, pattern, **options):
    """Returns each matching key's value, and the millisecond at which it expires."""
    with Redis.from_url(server.url, **options) as redis:
        kinds = {key: str_if_bytes(redis.type(key)) for key in redis.keys(pattern)}
        # A key that has just expired has the type "none".
        return {
            key: (_READ[kind](redis, key), redis.pexpiretime(key))
            for key, kind in kinds.items()
            if kind != "none"
        }
