"""The `renew` step. A short life that is put back by hand shows whether renewals still come."""

import pytest

from executor import InvalidPlan
from tests.support.plans import plan, post, stage
from tests.support.processes import both_pools
from tests.support.target import Reply
from tests.support.waiting import until

RENEW = {"type": "renew", "keys": ["lease:{{ tenant.id }}"], "ttl": "1h", "interval": "50ms"}
HOUR = {"type": "wait", "duration": "50m"}


def renewed(redis, key):
    redis.set(key, "x", ex=600)
    return until(lambda: redis.ttl(key) > 600, what=f"a renewal of {key}")


def left_alone(redis, key):
    """Once its Task is off the schedule."""
    until(lambda: not redis.exists("executor:renewals"))
    redis.set(key, "x", ex=600)
    return redis.ttl(key) <= 600 and not redis.exists("executor:renewals")


@both_pools
def test_renewals_outlive_a_crash_and_a_pause_and_end_with_the_task(start_worker, client, redis):
    first = start_worker()
    plan_id = client.submit(plan(stage("keep", RENEW), stage("work", HOUR))).id
    renewed(redis, "lease:t0")
    until(lambda: "a wait" in (client.status(plan_id).waiting_for or ""))

    first.kill()
    start_worker()

    renewed(redis, "lease:t0")
    client.pause(plan_id)
    renewed(redis, "lease:t0")
    client.cancel(plan_id, terminate=True)
    assert left_alone(redis, "lease:t0")


def test_a_retry_takes_them_up_again_from_its_checkpoint(celery_setup, client, redis, target):
    target.on("/", Reply(400), Reply())
    plan_id = client.submit(plan(stage("keep", RENEW), stage("work", post(target, "call"), HOUR))).id
    assert client.wait(plan_id, 60).status == "FAILED"
    assert left_alone(redis, "lease:t0")

    client.retry(plan_id)

    renewed(redis, "lease:t0")


def test_a_pattern_takes_the_tenant_as_text_and_spares_executors_keys(celery_setup, client, redis):
    redis.set("lease:ab:1", "x", ex=600)
    steps = [
        {"type": "renew", "pattern": pattern, "ttl": "30d", "interval": "50ms"}
        for pattern in ("lease:{{ tenant.id }}:*", "*lock*")
    ]

    client.submit(plan(stage("keep", *steps, HOUR), tenants=["a*"]))

    for key in ("lease:a*:1", "unlocked", "lease:a*:2"):
        renewed(redis, key)
    assert (redis.ttl("lease:ab:1") <= 600, redis.ttl("executor:lock:a*") <= 9000) == (True, True)


def test_a_missing_key_is_reported_and_stops_no_other(celery_worker, client, redis, target):
    redis.set("there", "x", ex=600)
    report = post(target, "report", json="{{ steps.kept }}")

    client.submit(plan(stage("keep", {**RENEW, "id": "kept", "keys": ["gone", "there"]}, report, HOUR)))

    until(lambda: "1 of its keys are missing" in celery_worker.logs())
    renewed(redis, "there")
    assert until(lambda: target.seen)[0].body == b'{"renewed":1,"missing":["gone"]}'


def test_an_undo_puts_back_an_expiry_that_the_plan_gave_and_renewed(celery_setup, client, redis):
    redis.hset("shared", "other", "x")
    write = {"type": "redis_write", "key": "shared", "field": "t0", "value": "x", "ttl": "10m"}
    spec = plan(stage("keep", write, {**RENEW, "keys": "shared", "interval": "20m"}))
    plan_id = client.wait(client.submit(spec).id, 60).id
    assert redis.ttl("shared") > 600

    undone = client.rollback(plan_id, wait=True, timeout=60)

    assert (undone.not_undone, redis.ttl("shared"), redis.hkeys("shared")) == (0, -1, ["other"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"interval": "1h"}, "shorter than `ttl`"),
        ({"pattern": "*"}, "either"),
        ({"keys": "executor:lock:t0"}, "own keys"),
    ],
)
def test_what_cannot_work_is_refused(client, keys, message):
    with pytest.raises(InvalidPlan, match=message):
        client.submit(plan(stage("keep", {**RENEW, **keys})))
