"""Sentinel URLs: what they carry, which processes use them, and what a wrong one is told."""

import json
import re
import sys

import pytest
import requests

from executor import BadInput, Client, Unreachable
from executor.net.redis_url import normalise
from executor.net.sentinel.url import SentinelUrl
from tests.support.flower import flower_api, flower_tasks
from tests.support.plans import plan, stage
from tests.support.processes import Process, free_port, unused_port
from tests.support.waiting import until


def test_a_url_gives_the_sentinels_and_the_primary_their_own_logins():
    url = SentinelUrl.parse(
        "redis+sentinel://me:a%40b@one,[::1]:7/my%20name/2?sentinel_username=you&sentinel_password=c"
    )

    assert (url.hosts, url.name) == ((("one", 26379), ("::1", 7)), "my name")
    assert url.options == {"username": "me", "password": "a@b", "db": 2}
    assert url.sentinel_options == {"username": "you", "password": "c"}


@pytest.mark.parametrize(
    "url",
    [
        "redis+sentinel://:hush@127.0.0.1:1",
        "redis+sentinel://:hush@127.0.0.1:1/main/one",
        "redis+sentinel://:hush@127.0.0.1:1,/main",
        "redis+sentinel://:hush@127.0.0.1:99999/main",
        "redis+sentinel://:hush@127.0.0.1:1,127.0.0..1:2/main",
        "redis+sentinel://:hush/hush@127.0.0.1:1/main",
        "redis+sentinel://127.0.0.1:1/main&sentinel_password=hush",
        "sentinel://:hush@127.0.0.1:1;sentinel://:hush@127.0.0.1:2",
        "redis://:hush@127.0.0.1:1,127.0.0.1:2/0",
    ],
)
def test_a_malformed_url_is_told_the_form_without_its_password(url):
    with pytest.raises(BadInput, match=r"Give redis\+sentinel://HOST") as refusal:
        normalise(url)

    assert "hush" not in str(refusal.value)


def test_a_url_that_leads_to_no_primary_is_told_why_and_one_sentinel_is_enough(redis_server):
    url, ports = redis_server.url, [sentinel.port for sentinel in redis_server.sentinels]
    hosts = re.search("@(.*?)/", url)[1]
    primary_as_sentinel = url.replace(hosts, f"127.0.0.1:{redis_server.primary.port}")
    for wrong, error, why in [
        (url.replace("/main/", "/other/"), BadInput, "watches no primary named 'other'"),
        (url.replace("://:hush", "://:hushed"), Unreachable, "wants a password, or another one: redis"),
        (url.partition("?")[0], Unreachable, r"password is missing or wrong; add \?sentinel_password="),
        (url.replace(hosts, f"127.0.0.1:{unused_port()}"), Unreachable, "no sentinel names a primary"),
        (primary_as_sentinel.replace("%26%3F2", "%40%2F%2C1"), Unreachable, "it is not a sentinel"),
    ]:
        with pytest.raises(error, match=why) as refusal, Client(wrong) as client:
            client.plans()
        assert "hush" not in str(refusal.value)

    for sentinel in redis_server.sentinels[:2]:
        sentinel.kill()
    with Client() as client:
        assert client.submit(plan()).status == "RUNNING"
        [finding] = [finding for finding in client.doctor() if finding.check == "sentinels"]
    assert finding.status == "warning"
    assert finding.message.startswith("1 of 3")
    assert f"127.0.0.1:{ports[0]}: " in finding.message


def test_a_primary_that_answers_readonly_is_left(redis_server, client):
    primary, plan_id = redis_server.primary.client, client.submit(plan()).id

    # The connections stay open, and the sentinels know nothing yet.
    primary.replicaof("127.0.0.1", unused_port())
    with pytest.raises(Unreachable, match="is not the primary now"):
        client.pause(plan_id)
    primary.replicaof("NO", "ONE")
    until(redis_server.replica_confirms)
    assert client.pause(plan_id).status == "PAUSED"


def test_a_worker_can_check_its_subscriptions_while_a_channel_has_none(client):
    with client._system.get().celery.connection_for_read() as broker:
        broker.channel()

        broker.transport.cycle.on_poll_start()

        broker.transport.cycle.maybe_check_subclient_health()


def settings_in(workers):
    """Flower shows a worker's settings and statistics only if it has answered in time."""
    return all(word in str(workers) for word in ("broker_transport_options", "rusage")) and workers


@pytest.mark.parametrize("tls", [True])
def test_every_process_works_through_sentinel_with_tls_and_shows_no_password(redis_server, client, tmp_path):
    port, own_port = free_port(), free_port()
    command = [sys.executable, "-m", "executor", "up", f"--flower-port={port}", f"--port={own_port}"]
    # One sentinel will do, and each TLS connection is slow to open.
    url = re.sub(r",[^/]*", "", redis_server.url)
    connections = {"other": url.replace("/main/3", "/main/5")}
    write = {"type": "redis_write", "key": "cfg", "value": "new", "connection": "other"}
    own = {"EXECUTOR_REDIS_URL": url, "EXECUTOR_CONNECTIONS": json.dumps(connections)}
    up = Process([*command, "--concurrency=2"], tmp_path, own)
    try:
        link = until(lambda: re.search(r"Dashboard: (\S+)", up.logs()))[1]
        spec = plan(stage("first"), stage("switch", write), name="routing")
        client.schedules.add({"name": "often", "cron": "* * * * * *", "plan": spec})

        # Beat fires, the worker runs the plan, and Flower hears of it.
        done = ("switch", "tenant t0, plan routing", "SUCCESS", "'completed'")
        until(lambda: done in (flower_tasks(up, port) or ()))
        client.schedules.pause("often")
        page = requests.get(link, timeout=60).text
        workers = until(lambda: settings_in(flower_api(up, port, "workers?refresh=1")))
        queues = flower_api(up, port, "queues/length")
        findings = {finding.check: finding for finding in client.doctor()}
        up.kill("SIGINT")
        assert up.process.wait(60) == 0
    finally:
        up.teardown()
        print(up.logs())

    assert "routing" in page
    assert "executor.stages" in str(queues)
    assert "hush" not in f"{up.logs()}{page}{workers}{findings}"
    assert list(redis_server.replica.client.info("keyspace")) == ["db3", "db5"]
    assert {findings[check].status for check in ("sentinels", "quorum", "replicas")} == {"ok"}
    assert {findings[check].status for check in ("min-replicas", "failover")} == {"warning"}


def test_doctor_judges_the_quorum_as_the_restricted_user_of_the_redis_documentation(redis_server):
    commands = "auth client|getname client|id client|setname command hello ping role"
    questions = "get-master-addr-by-name master myid replicas sentinels"
    rights = [
        *(f"+{name}" for name in commands.split()),
        *(f"+sentinel|{name}" for name in questions.split()),
    ]
    for sentinel in redis_server.sentinels:
        sentinel.client.execute_command("ACL", "SETUSER", "apps", "on", ">word", "-@all", *rights)
    url = redis_server.url.partition("?")[0] + "?sentinel_username=apps&sentinel_password=word"

    with Client(url) as client:

        def quorum():
            return next(finding for finding in client.doctor() if finding.check == "quorum")

        assert quorum().status == "ok"
        for sentinel in redis_server.sentinels:
            sentinel.client.sentinel_set("main", "quorum", 4)
        assert (quorum().status, "4 are needed" in quorum().message) == ("fault", True)
