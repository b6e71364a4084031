"""A bad change to 1,000 tenants is stopped in its second wave and undone exactly. Mended, it goes through."""

import json

from tests.support.keys import snapshot
from tests.support.plans import plan, stage
from tests.support.target import Reply

TENANTS = [{"id": f"t{n}", "cell": "sick" if 60 <= n < 80 else "well"} for n in range(1000)]
STALE = "t20"


def guarded_switch(target):
    switch = stage(
        "switch",
        {"type": "redis_write", "key": "cfg:{{ tenant.id }}", "value": {"version": "{{ plan.version }}"}},
        {
            "type": "redis_write",
            "key": "cfg-index",
            "field": "{{ tenant.id }}",
            "value": "{{ plan.version }}",
        },
        {"type": "publish", "channel": "changed", "message": "{{ tenant.id }}"},
    )
    url = target.url + "/{{ tenant.cell }}/{{ tenant.id }}"
    return plan(
        switch,
        stage("verify", {"type": "health_check", "url": url, "interval": "20ms", "attempts": 2}),
        tenants=TENANTS,
        waves=[{"name": "canary", "size": 10}, {"name": "early", "size": 100}, {"name": "rest"}],
        on_failure="rollback_all",
        max_failures=5,
    )


def test_a_bad_change_is_stopped_early_and_undone_exactly(celery_setup, client, redis_server, redis, target):
    for number, tenant in enumerate(tenant["id"] for tenant in TENANTS):
        if number % 7:
            redis.set(
                f"cfg:{tenant}", b'{ "version": "1" }\xff' + tenant.encode(), ex=number % 3 * 3600 or None
            )
            redis.hset("cfg-index", tenant, "1")
    before = snapshot(redis_server, "cfg*")

    def serve(seen):
        return Reply(body=json.loads(redis.get(f"cfg:{seen.path.rpartition('/')[2]}")))

    target.on("/sick/", Reply(503))
    target.on(
        "/well/", lambda seen: Reply(body={"version": "1"}) if seen.path == f"/well/{STALE}" else serve(seen)
    )
    spec = guarded_switch(target)
    with redis.pubsub(ignore_subscribe_messages=True) as listener:
        redis.config_set("notify-keyspace-events", "KA")
        listener.psubscribe("__keyspace@0__:cfg:*")
        listener.get_message(timeout=10)

        ended = client.wait(client.submit(spec).id, 120)

        redis.config_set("notify-keyspace-events", "")
        written = {
            message["channel"].rpartition(":")[2]
            for message in iter(lambda: listener.get_message(timeout=0.2), None)
        }

    assert ended.status == "ROLLED_BACK"
    assert snapshot(redis_server, "cfg*") == before
    canary, early, rest = (wave.counts for wave in ended.waves)
    assert (canary, rest) == ({"ROLLED_BACK": 10}, {"CANCELLED": 890})
    assert early.keys() == {"ROLLED_BACK", "CANCELLED"}
    assert written == {task.tenant for task in client.tasks(ended.id, status="ROLLED_BACK")}
    assert max(int(path.rpartition("/t")[2]) for path in target.paths()) < 110
    causes = {cause.code: cause for cause in ended.failures}
    assert (causes["MISMATCH"].tenant, causes["HTTP_503"].count >= 5) == (STALE, True)

    target.on("/sick/", serve)
    target.on("/well/", serve)

    assert client.wait(client.submit(spec).id, 120).counts == {"COMPLETED": 1000}
    assert set(redis.mget(f"cfg:{tenant['id']}" for tenant in TENANTS)) == {'{"version":"2"}'}
