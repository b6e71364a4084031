"""How the renewals of `renew` steps interact with undos, retries and other workers."""

import pytest

from executor import Wait
from executor.engine import upkeep
from executor.ledger.renewals import Renewals
from tests.support.bench import probe
from tests.support.plans import plan, stage
from tests.support.renewals import LONG, RENEW, land, take_early


@pytest.mark.parametrize(("undone", "value", "renewed"), [(False, "new", True), (True, "old", False)])
def test_a_delayed_renewal_takes_effect_unless_the_task_was_undone(bench, undone, value, renewed):
    bench.redis.set("lease", "old", ex=60)
    write = {"type": "redis_write", "key": "lease", "value": "new", "ttl": "10m"}
    plan_id = bench.ended(plan(stage("a", write, RENEW, LONG)))
    (due,) = take_early(bench)
    bench.redis.expire("lease", 60)
    if undone:
        bench.client.rollback(plan_id)
        bench.drain()

    land(bench, due)

    assert (bench.redis.get("lease"), bench.redis.ttl("lease") > 60) == (value, renewed)


def test_a_worker_that_cannot_renew_gives_the_renewal_back(bench, monkeypatch):
    monkeypatch.setitem(bench.runner.secrets._values, "ID", "abcdefgh")
    bench.ended(plan(stage("a", {**RENEW, "keys": "lease:{{ secret('ID') }}"}, LONG)))
    (due,) = take_early(bench)

    land(bench, due)

    assert Renewals(bench.system.connection).take()[1] <= 120


def test_renewals_that_an_undo_ended_stay_ended(bench):
    bench.fail("check")
    plan_id = bench.ended(plan(stage("a", probe("gate")), stage("b", RENEW, probe("check")), tenants=2))
    bench.client.rollback(plan_id, tenants=["t0"])
    bench.drain()
    bench.probes["gate"] = lambda _: Wait(60)

    bench.client.retry(plan_id, tenants=["t0"])
    bench.drain()

    assert (bench.task(plan_id).status, take_early(bench)) == ("RUNNING", [])


def test_a_plan_that_only_renews_supersedes_nothing(bench):
    first = bench.ended(plan(stage("a", {"type": "redis_write", "key": "cfg", "value": "x"})))
    bench.ended(plan(stage("a", RENEW)))

    bench.client.rollback(first)
    bench.drain()

    assert bench.status(first) == "ROLLED_BACK"


@pytest.mark.parametrize("settings", [{"checkpoint_ttl": 1}])
def test_the_terms_go_with_the_checkpoint(bench):
    bench.probes["mint"] = lambda _: "a-credential"
    mint = probe("mint", id="m", sensitive=True)
    plan_id = bench.ended(plan(stage("a", mint, {**RENEW, "keys": "session:{{ steps.m }}"})))
    assert "a-credential" in bench.redis.hget(f"executor:task:{plan_id}-0", "renewals")

    while bench.redis.hexists(f"executor:task:{plan_id}-0", "outputs"):
        upkeep.sweep(bench.engine)

    assert "a-credential" not in str(bench.redis.hgetall(f"executor:task:{plan_id}-0"))
