"""Lists a `redis_write` for each Redis type, and rolls back or retries a plan on the bench."""

OWN = "{{ tenant.id }}"


def write(**keys):
    return {"type": "redis_write", "key": "cfg", **keys}


def undo(bench, plan_id, **options):
    bench.client.rollback(plan_id, **options)
    bench.drain()
    return bench.task(plan_id)


def retry(bench, plan_id, **options):
    bench.probes.clear()
    bench.client.retry(plan_id, **options)
    bench.drain()


STRING = ("SET", b"\xff\x00old")
HASH = ("HSET", "t0", b"\xfeold", "other", "theirs")
SET = ("SADD", "t0", "other")
ZSET = ("ZADD", 0.1, "t0", "inf", "t1")
LIST = ("RPUSH", "t0", "t1")
# Each case is the command that fills the key beforehand, and the step's fields.
WRITES = [
    (STRING, {"value": OWN}),
    (STRING, {"op": "delete"}),
    (HASH, {"field": OWN, "value": "new"}),
    (HASH, {"fields": {"other": 1, "added": 2}}),
    (HASH, {"op": "delete", "field": OWN}),
    (("HSET", "t0", "last"), {"op": "delete", "field": OWN}),
    (SET, {"op": "sadd", "value": OWN}),
    (ZSET, {"op": "zadd", "value": OWN, "score": 0.3}),
    (LIST, {"op": "lpush", "value": OWN}),
    *((contents, {"op": "delete"}) for contents in (HASH, SET, ZSET, LIST)),
]


def fill(redis, contents):
    if contents:
        redis.execute_command(contents[0], "cfg", *contents[1:])
