"""Dumps a Redis as JSON that any server can load, and records what users are shown of its contents."""

import json

from tests.support.keys import snapshot

_WRITE = {
    "string": lambda redis, key, value: redis.set(key, value),
    "hash": lambda redis, key, fields: redis.hset(key, mapping=fields),
    "set": lambda redis, key, members: redis.sadd(key, *members),
    "list": lambda redis, key, items: redis.rpush(key, *items),
    "zset": lambda redis, key, scores: redis.zadd(key, dict(scores)),
    "stream": lambda redis, key, entries: [redis.xadd(key, fields, id) for id, fields in entries],
}
# The fields that do not change with the clock.
_PLAN = {"id", "name", "version", "status", "total", "counts", "created_at", "updated_at"}
_TASK = {"id", "tenant", "wave", "status", "completed_stages", "has_checkpoint", "not_undone", "failure"}
_SCHEDULE = {"id", "name", "status", "cron", "last_run_at", "last_status", "execution_count"}


def keys_of(server):
    """Returns each key's type and value. Expiries are left out, so that the dump does not age."""
    found = snapshot(server, "*", decode_responses=True)
    return {key: [server.client.type(key), value] for key, (value, _) in sorted(found.items())}


def load(redis, keys):
    for key, (kind, value) in keys.items():
        _WRITE[kind](redis, key, value)


def shown_by(client):
    def rows(views, fields=None):
        return [json.loads(view.model_dump_json(include=fields)) for view in views]

    plans, schedules = client.plans(), client.schedules.list()
    return {
        "plans": rows(plans, _PLAN),
        "tasks": [row for plan in plans for row in rows(client.tasks(plan.id), _TASK)],
        "events": [row for plan in plans for row in rows(client.events(plan.id))],
        "dead letters": rows(client.dead_letters(), {"id", "plan_id", "tenant", "code", "message"}),
        "schedules": rows(schedules, _SCHEDULE),
        "executions": [row for schedule in schedules for row in rows(client.schedules.history(schedule.id))],
        "tokens": rows(client.tokens.list()),
        "versions": rows(client.versions()),
        "freezes": rows(client.freezes.list()),
        "gates": [row for plan in plans for row in rows(client.gates(plan.id))],
        "logs": [
            row for plan in plans for task in client.tasks(plan.id) for row in rows(client.logs(task.id))
        ],
    }
