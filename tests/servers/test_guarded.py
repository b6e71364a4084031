"""The plan of examples/guarded on 300 tenants, with a real Prometheus, Redis and workers."""

from collections import Counter

import pytest
import yaml
from redis import Redis

from examples.guarded.shop import BAD_RELEASE, Shop, tenants_at_night
from examples.prometheus import prometheus
from tests.support.docs import ROOT
from tests.support.waiting import until

TENANTS, CANARY = 300, 10


class WatchedShop(Shop):
    """Also records its health checks, and what had been changed when each hook called."""

    def __init__(self, *arguments):
        self.checks, self.hooks = [], []
        super().__init__(*arguments)

    def answer(self, call):
        reply = super().answer(call)
        if call.path.startswith("/health/"):
            self.checks.append((call.path.removeprefix("/health/"), reply.body["release"]))
        elif call.path not in ("/metrics", "/chat"):
            releases = self.releases()
            self.hooks.append((call.path, call.body, releases[BAD_RELEASE] + releases["new-cart"]))
        return reply


@pytest.fixture
def settings():
    return {"lease_seconds": 5}


@pytest.fixture
def zones():
    zones = tenants_at_night(TENANTS)
    assert list(Counter(zones.values()).values()) == [100, 100, 100]
    return zones


@pytest.fixture
def shop(redis_server, zones, monkeypatch):
    with WatchedShop(redis_server.url, list(zones)) as shop:
        # Each tenant has a value of its own, so an undo cannot pass by writing a common one.
        shop.redis.mset({key: f" caf\xe9\0{tenant}\r\n" for tenant, key in shop.keys.items()})
        monkeypatch.setenv("EXECUTOR_NOTIFICATIONS__CHAT__URL", shop.url.replace("http", "json") + "/chat")
        yield shop


@pytest.fixture
def metrics(shop):
    with prometheus([shop.url]) as server:
        yield server


@pytest.fixture
def spec(shop, metrics, zones):
    # A longer range than the example's outlasts the scrapes that time out on a busy machine.
    spec = yaml.safe_load((ROOT / "examples/guarded/plan.yaml").read_text().replace("[5s]", "[10s]"))
    spec["tenants"] = [{"id": tenant, "tz": zone} for tenant, zone in zones.items()]
    spec["vars"] |= {"shop": shop.url, "prometheus": metrics.url}
    return spec


def stored(redis_server):
    with Redis.from_url(redis_server.url) as raw:
        return {key: (raw.dump(key), raw.pttl(key)) for key in raw.scan_iter("demo:*", count=1000)}


def ended(client, plan_id):
    until(lambda: client.status(plan_id).status.ended, timeout=150, what="the plan's end")
    return client.status(plan_id)


def all_messages(shop, worker):
    """A worker that stops sends what is ready, so no message is still to come."""
    until(shop.messages, what="a message")
    worker.kill("SIGTERM")
    until(lambda: worker.status == "exited")
    return shop.messages()


def test_a_healthy_change_that_raises_errors_is_stopped_in_the_canary_and_undone(
    spec, shop, metrics, redis_server, client, start_worker
):
    before, worker = stored(redis_server), start_worker()

    view = ended(client, client.submit(spec).id)

    changed = {tenant for tenant, _ in shop.checks}
    assert {release for _, release in shop.checks} == {BAD_RELEASE}
    assert view.status == "ROLLED_BACK"
    # On a slow machine, the gate may fail before the whole canary has started.
    assert 0 < len(changed) <= CANARY
    assert view.counts == {"ROLLED_BACK": len(changed), "CANCELLED": TENANTS - len(changed)}
    assert [wave.counts for wave in view.waves[1:]] == [{"CANCELLED": TENANTS - CANARY}]

    (gate,) = view.gates
    assert (gate.wave, gate.status) == ("canary", "failed")
    ever = metrics.query(f"max_over_time(({spec['gates'][0]['query']})[10m:1s]) > 0.02")
    assert gate.worst[0].tenant in {series["metric"]["tenant"] for series in ever} <= changed

    assert (len(before), view.not_undone) == (TENANTS, 0)
    assert stored(redis_server) == before
    assert shop.hooks == [
        ("/snapshots", None, 0),
        ("/snapshots/1/release", None, 0),
        ("/flush", {"status": "ROLLED_BACK"}, 0),
    ]

    (message,) = all_messages(shop, worker)
    title, cause, *_ = message.splitlines()
    assert title == "Plan checkout 43 was stopped and rolled back"
    assert cause.startswith(f"Cause: gate errors failed: {gate.worst[0].tenant} is at ")
    assert "above the max of 0.02" in cause
    assert client.replay(view.id).differences == []


def test_a_harmless_change_completes_by_itself_although_its_worker_is_killed_in_a_bake(
    spec, shop, zones, client, start_worker
):
    spec["vars"]["release"] = "new-cart"
    spec["waves"][0]["bake"] = "15s"
    first = start_worker()
    plan_id = client.submit(spec).id
    until(lambda: (view := client.status(plan_id)).waves[0].state == "baking" and view.gates)

    first.kill("SIGKILL")
    assert [wave.state for wave in client.status(plan_id).waves] == ["baking", "closed"]
    second = start_worker()
    view = ended(client, plan_id)

    assert (view.status, view.counts) == ("COMPLETED", {"COMPLETED": TENANTS})
    assert shop.releases() == {"new-cart": TENANTS}
    assert set(shop.checks) == {(tenant, "new-cart") for tenant in zones}
    assert [(gate.wave, gate.status) for gate in client.gates(plan_id)] == [
        ("canary", "passing"),
        ("rest", "passing"),
    ]
    assert shop.hooks == [("/snapshots", None, 0), ("/flush", {"status": "COMPLETED"}, TENANTS)]
    (message,) = all_messages(shop, second)
    assert message.startswith("Plan checkout 43 has completed\n")
    assert client.replay(plan_id).differences == []
