from redis import Redis

_READ = {
    b"string": Redis.get,
    b"hash": Redis.hgetall,
    b"set": Redis.smembers,
    b"stream": Redis.xrange,
    b"list": lambda redis, key: redis.lrange(key, 0, -1),
    b"zset": lambda redis, key: redis.zrange(key, 0, -1, withscores=True),
}


def snapshot(server, pattern):
    """Each key's bytes, and the millisecond at which it expires."""
    with Redis.from_url(server.url) as redis:
        kinds = {key: redis.type(key) for key in redis.keys(pattern)}
        # Its type is "none" if it has just expired.
        return {
            key: (_READ[kind](redis, key), redis.pexpiretime(key))
            for key, kind in kinds.items()
            if kind != b"none"
        }
