import json

import pytest

from executor import Client
from tests.support.plans import plan, stage


def write(key="cfg", **keys):
    return {"type": "redis_write", "key": key, **keys}


def changes(client, *stages):
    (tenant,) = client.diff(plan(*stages)).tenants
    return [(change.target, change.current, change.new, change.changes) for change in tenant.changes]


def test_each_op_shows_what_it_would_replace(client, redis):
    redis.hset("h", mapping={"a": "1", "b": "2"})
    redis.sadd("s", "t0")
    redis.zadd("z", {"t0": 1})
    steps = [
        write("h", fields={"a": 1, "b": 3}),
        write("h", op="delete", field="b"),
        write("s", op="sadd", value="{{ tenant.id }}"),
        write("z", op="zadd", value="{{ tenant.id }}", score=1),
        write("l", op="lpush", value="job"),
        write("none", op="delete"),
    ]

    assert changes(client, stage("a", *steps)) == [
        ("h[a]", "1", "1", False),
        ("h[b]", "2", "3", True),
        ("h[b]", "3", None, True),
        ("s[t0]", "1", "1", False),
        ("z[t0]", "1.0", "1.0", False),
        ("l (push)", None, "job", True),
        ("none", None, None, False),
    ]


def test_a_new_ttl_is_a_change_even_if_the_value_stays(client, redis):
    redis.set("cfg", "same")

    assert changes(client, stage("a", write(value="same", ttl="1h"))) == [
        ("cfg (ttl 1h)", "same", "same", True)
    ]


def test_a_named_connection_is_shown(redis_server, monkeypatch):
    monkeypatch.setenv("EXECUTOR_CONNECTIONS", json.dumps({"cache": redis_server.url}))

    with Client(redis_server.url) as client:
        assert changes(client, stage("a", write(value=1, connection="cache")))[0][0] == "(on cache) cfg"


def test_a_skipped_stage_shows_nothing_and_a_later_output_is_shown_as_written(client):
    stages = [
        stage("skipped", write("never", value=1), when="{{ tenant.id == 'other' }}"),
        stage("a", write(id="it", value=1), write("copy", value="{{ steps.it.previous }}")),
    ]

    assert changes(client, *stages) == [
        ("cfg", None, "1", True),
        ("copy", None, "{{ steps.it.previous }}", True),
    ]


def test_neither_a_secret_nor_the_one_that_it_replaces_is_shown(client, redis, monkeypatch):
    monkeypatch.setenv("EXECUTOR_SECRET_KEY", "new-secret")
    redis.set("cfg", "old-secret")

    assert changes(client, stage("a", write(value="{{ secret('KEY') }}"))) == [
        ("cfg", "[secret]", "[secret]", True)
    ]


@pytest.mark.parametrize(
    ("step", "target"),
    [
        (write(op="sadd", value="sk-live-1"), "cfg[[secret]]"),
        (write(op="zadd", value="sk-live-1", score=1), "cfg[[secret]]"),
        ({"type": "renew", "keys": "sk-live-1", "ttl": "1h"}, "[secret] (ttl 1h)"),
    ],
)
def test_a_sensitive_value_is_not_shown_as_part_of_the_target(client, step, target):
    view = client.diff(plan(stage("a", {**step, "sensitive": True})))

    assert view.tenants[0].changes[0].target == target
    assert "sk-live" not in view.model_dump_json()
