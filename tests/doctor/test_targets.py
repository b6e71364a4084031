"""What `doctor` says of connections and services."""

import json

from executor import Client
from tests.support.nacos import PASSWORD, Nacos
from tests.support.processes import free_port, unused_port


def findings(monkeypatch, **settings):
    for name, value in settings.items():
        monkeypatch.setenv(f"EXECUTOR_{name.upper()}", json.dumps(value))
    with Client() as client:
        return {finding.check: f"{finding.status}: {finding.message}" for finding in client.doctor()}


def test_each_connection_is_checked(redis_server, start_redis, monkeypatch):
    guarded = start_redis("--user", "ops", "on", ">hush", "~*", "&*", "+@all", "-eval").url
    found = findings(
        monkeypatch,
        connections={
            "sound": redis_server.url,
            "down": f"redis://:hush@127.0.0.1:{unused_port()}",
            "locked": guarded.replace("//", "//ops:hushed@"),
            "limited": guarded.replace("//", "//ops:hush@"),
            "missing": redis_server.url.replace("/0", "/99"),
            "replica": start_redis("--replicaof", "127.0.0.1", unused_port()).url,
            "cluster": start_redis("--cluster-enabled", "yes", "--cluster-port", free_port()).url,
        },
    )

    for name, status, words in [
        ("sound", "ok", redis_server.url),
        ("down", "fault", "refused"),
        ("locked", "fault", "wants a password"),
        ("limited", "warning", "EVAL"),
        ("missing", "fault", "out of range"),
        ("replica", "fault", "replica"),
        ("cluster", "warning", "Redis Cluster"),
    ]:
        assert found[f"connection {name}"].startswith(status)
        assert words in found[f"connection {name}"]
    assert "hush" not in str(found)


def test_each_service_is_checked(redis_server, target, monkeypatch):
    down = f"127.0.0.1:{unused_port()}"
    with Nacos() as nacos:
        nacos.register(target.server_port, "listed")
        login = {"url": nacos.url, "username": "ops", "password": PASSWORD}
        found = findings(
            monkeypatch,
            allowed_hosts=["127.0.0.1"],
            services={
                "fixed": [target.url],
                "partly": [target.url, down],
                "down": [down],
                "barred": [f"localhost:{target.server_port}"],
                "listed": {"nacos": login},
                "empty": {"nacos": login},
                "locked": {"nacos": {**login, "password": "wrong"}, "addresses": [target.url]},
                "outage": {"nacos": {"url": down}, "addresses": [target.url]},
            },
        )

    for name, status, words in [
        ("fixed", "ok", "1 of 1"),
        ("partly", "warning", down),
        ("down", "fault", down),
        ("barred", "fault", "allowed_hosts"),
        ("listed", "ok", "1 of 1"),
        ("empty", "fault", "lists no"),
        ("locked", "fault", "403"),
        ("outage", "warning", "Nacos cannot be asked"),
    ]:
        assert found[f"service {name}"].startswith(status)
        assert words in found[f"service {name}"]
    assert target.seen == []


def test_a_ledger_that_is_a_replica_is_named(client, redis, monkeypatch):
    client.plans()
    redis.replicaof("127.0.0.1", unused_port())

    assert findings(monkeypatch)["topology"].startswith("fault")
