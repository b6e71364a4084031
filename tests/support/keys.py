from redis import Redis

_READ = {
    b"string": Redis.get,
    b"hash": Redis.hgetall,
    b"set": Redis.smembers,
    b"list": lambda redis, key: redis.lrange(key, 0, -1),
    b"zset": lambda redis, key: redis.zrange(key, 0, -1, withscores=True),
}


def snapshot(server, pattern):
    """Each key's bytes, and the millisecond at which it expires."""
    with Redis.from_url(server.url) as redis:
        return {
            key: (_READ[redis.type(key)](redis, key), redis.pexpiretime(key)) for key in redis.keys(pattern)
        }
