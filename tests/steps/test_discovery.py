"""A check, or a request to all of a service's instances, when Nacos does not list them."""

import json

import pytest

from executor import Client
from tests.support.nacos import PASSWORD, Nacos
from tests.support.plans import plan, stage
from tests.support.target import HANG_UP, Reply, Target

LIST = "/nacos/v1/ns/instance/list"
CHECK = {"type": "health_check", "service": "gateway", "attempts": 1}
ONE = {"type": "http", "service": "gateway"}
ALL = {**ONE, "pick": "all", "expect": {"version": 2}}
ACK = {
    "type": "ack",
    "write": {"key": "cfg", "value": {"version": 2}},
    "publish": {"channel": "cfg", "message": "changed"},
    "verify": {"service": "gateway", "attempts": 1},
}


@pytest.fixture
def settings(target):
    """The submitter must know the service's name."""
    return {"services": json.dumps({"gateway": [target.url]})}


@pytest.fixture
def nacos():
    with Nacos() as nacos:
        yield nacos


@pytest.fixture
def stale():
    with Target() as stale:
        stale.on("/", Reply(200, {"version": 1}))
        yield stale


@pytest.fixture
def start(bench, nacos, target, monkeypatch):
    """Starts what a worker process has. `target` is up to date, and is the service's fixed address."""
    target.on("/", Reply(200, {"version": 2}))
    clients = []

    def start(**keys):
        settings = {"url": nacos.url, "username": "ops", "password": PASSWORD, "cache": 0, **keys}
        services = {"gateway": {"addresses": [target.url], "nacos": settings}}
        monkeypatch.setenv("EXECUTOR_SERVICES", json.dumps(services))
        clients.append(Client())
        system = clients[-1]._system.get()
        system.engine = bench.engine
        runner = system.stage_runner()

        def failure_of(step):
            bench.runner = runner
            failure = bench.task(bench.ended(plan(stage("a", step), retry={"max_retries": 0}))).failure
            return failure and failure.code

        return failure_of

    yield start
    for client in clients:
        client.close()


@pytest.mark.parametrize("step", [CHECK, ALL, ACK])
def test_in_an_outage_another_process_asks_all_that_were_last_listed(start, nacos, target, stale, step):
    nacos.register(target.server_port)
    nacos.register(stale.server_port)
    start()(ONE)
    restarted = start()

    for outage in (HANG_UP, Reply(503), Reply(429), Reply(200, b"<html>")):
        nacos.on(LIST, outage)
        assert restarted(step) == "MISMATCH"
    stale.on("/", Reply(200, {"version": 2}))
    assert restarted(step) is None


@pytest.mark.parametrize("answer", [Reply(503), Reply(200, {"hosts": []})])
def test_with_no_list_the_fixed_addresses_serve_only_a_request_to_one(start, nacos, answer):
    nacos.on(LIST, answer)
    failure_of = start()

    assert [failure_of(step) for step in (CHECK, ALL, ONE)] == ["NO_INSTANCES", "NO_INSTANCES", None]


def test_an_empty_list_is_no_pass_and_does_not_replace_the_last_one(start, nacos, stale):
    nacos.register(stale.server_port)
    failure_of = start()
    failure_of(ONE)

    nacos.registered.clear()
    assert failure_of(CHECK) == "NO_INSTANCES"
    nacos.on(LIST, Reply(503))
    assert failure_of(CHECK) == "MISMATCH"


def test_an_instance_that_nacos_has_dropped_is_not_asked_in_an_outage(start, nacos, target, stale):
    nacos.register(stale.server_port)
    failure_of = start()
    failure_of(ONE)
    nacos.registered.clear()
    nacos.register(target.server_port)
    failure_of(ONE)

    nacos.on(LIST, Reply(503))

    assert failure_of(CHECK) is None


def test_a_cached_list_does_not_hide_what_another_process_has_heard(start, nacos, target, stale):
    nacos.register(target.server_port)
    cached = start(cache="1h")
    assert cached(CHECK) is None

    nacos.register(stale.server_port)
    start()(ONE)

    assert cached(CHECK) == "MISMATCH"


def test_one_name_with_other_nacos_settings_has_its_own_list(start, nacos, target):
    nacos.register(target.server_port)
    start()(ONE)

    nacos.on(LIST, Reply(503))

    assert (start()(CHECK), start(group="EDGE")(CHECK)) == (None, "NO_INSTANCES")


@pytest.mark.parametrize("status", [403, 404, 410])
def test_a_refusal_is_an_error_and_no_outage(start, nacos, target, status):
    nacos.register(target.server_port)
    failure_of = start()
    failure_of(ONE)

    nacos.on(LIST, Reply(status))

    assert {failure_of(step) for step in ({**CHECK, "attempts": 5}, ALL, ONE)} == {"DISCOVERY_REFUSED"}
    assert len(target.seen) == 1


def test_a_list_that_redis_will_not_give_is_no_outage(start, nacos, target, redis):
    nacos.register(target.server_port)
    failure_of = start()
    failure_of(ONE)
    (key,) = redis.keys("executor:listed:*")
    redis.delete(key)
    redis.lpush(key, "of another type")

    assert failure_of(CHECK) == "REDIS_REJECTED"


@pytest.mark.parametrize("absent", [404, 410, 500, 501])
def test_a_nacos_without_the_first_api_needs_no_setting(start, target, absent):
    with Nacos("v3", absent=absent) as recent:
        recent.register(target.server_port)
        failure_of = start(url=recent.url)

        assert [failure_of(ALL), failure_of(ALL)] == [None, None]
        # A 500 may pass, so v1 is asked again.
        assert len(recent.paths("/nacos/v1")) == (2 if absent == 500 else 1)
        assert start(url=recent.url, password="wrong")(ALL) == "DISCOVERY_REFUSED"


def test_an_error_of_the_only_api_is_an_outage(start, nacos, stale):
    nacos.register(stale.server_port)
    failure_of = start()
    failure_of(ONE)

    nacos.on(LIST, Reply(500))

    assert failure_of(CHECK) == "MISMATCH"


def test_a_drained_instance_is_not_asked(start, nacos, target, stale):
    nacos.register(target.server_port, weight=0.01)
    nacos.register(stale.server_port, weight=0)
    failure_of = start()

    assert ([failure_of(step) for step in (ALL, ONE, ONE)], stale.seen) == ([None] * 3, [])


def test_a_list_past_the_protection_threshold_is_neither_used_nor_kept(start, nacos, target, stale):
    nacos.register(target.server_port)
    failure_of = start()
    failure_of(ONE)

    nacos.register(stale.server_port, healthy=False)
    nacos.protect_threshold = 0.5
    assert [failure_of(step) for step in (ALL, ONE, ONE)] == ["NO_INSTANCES", None, None]
    nacos.on(LIST, Reply(503))
    assert (failure_of(ALL), stale.seen) == (None, [])


@pytest.mark.parametrize(("admin", "failure"), [(True, "NO_INSTANCES"), (False, "MISMATCH")])
def test_on_v3_only_the_admin_api_tells_of_the_protection(start, target, stale, admin, failure):
    with Nacos("v3") as recent:
        recent.admin = admin
        recent.register(target.server_port)
        recent.register(stale.server_port, healthy=False)
        failure_of = start(url=recent.url)
        assert failure_of(ALL) is None

        recent.protect_threshold = 0.5

        assert failure_of(ALL) == failure
        assert len(recent.paths("/nacos/v3/admin")) == (2 if admin else 1)


def test_one_error_of_the_v1_api_does_not_hide_the_protection_threshold(start, target, stale):
    with Nacos("v1", "v3") as nacos:
        nacos.register(target.server_port)
        nacos.register(stale.server_port, healthy=False)
        nacos.protect_threshold = 0.5
        run = start(url=nacos.url)
        nacos.on(LIST, Reply(500), nacos._list_v1)
        run(ALL)
        stale.forget()

        run(ALL)

    assert stale.seen == []
