"""Verifying over HTTP and from the command line."""

import asyncio
import json
from pathlib import Path

import pytest

from executor import AsyncClient, Client
from executor.verify.store import Verifications
from tests.support.cli import saved, typed
from tests.support.plans import plan, stage
from tests.support.waiting import until

SWITCH = stage(
    "switch", {"type": "redis_write", "key": "route:{{ tenant.id }}", "value": "{{ tenant.shard }}"}
)
TENANTS = [{"id": id, "shard": f"db-{id}"} for id in ("eu-1", "eu-2", "us-1")]


def test_a_token_starts_and_reads_only_what_is_within_its_limits(bench, verify, api, api_for):
    plan_id = bench.ended(plan(SWITCH, tenants=[*TENANTS[1:], {**TENANTS[0], "result": "own"}]))
    europe, path = api_for(name="europe", tenants=["eu-*"]), f"/plans/{plan_id}/verify"
    api_for("viewer").post(path, status=403)
    europe.post(path, {"tenants": ["us-1"]}, status=403)
    europe.get(f"/verifications/{api.post(path, status=202)['id']}/tenants", 404)

    own = f"/verifications/{europe.post(path, status=202)['id']}"
    until(lambda: europe.get(own)["ended"])
    found = {"result": "in_sync", "detail": "1 write in place"}
    assert europe.all(f"{own}/tenants", limit=1) == [
        {"tenant": "eu-2", **found, "id": "eu-2", "shard": "db-eu-2"},
        {"tenant": "eu-1", **found, "id": "eu-1", "shard": "db-eu-1", "source_result": "own"},
    ]
    audited = [
        (entry.by, entry.outcome) for entry in bench.client.audit.entries() if entry.action == "verify"
    ]
    assert {("token:europe", "done"), ("token:europe", "denied")} <= set(audited)


def test_a_stopped_verification_passes_no_tenant(bench, api):
    plan_id = bench.ended(plan(SWITCH, tenants=TENANTS))
    path = f"/verifications/{api.post(f'/plans/{plan_id}/verify', status=202)['id']}"
    assert api.post(f"{path}/stop")["ended"]
    assert api.all(f"{path}/tenants", "result") == ["unknown"] * 3


def test_the_json_serves_as_the_tenant_list_of_the_repair(bench, verify, redis):
    spec = plan(SWITCH, tenants=TENANTS)
    plan_id = bench.ended(spec)
    assert "3 in_sync" in typed(f"verify {plan_id}")
    redis.set("route:eu-2", "by hand")
    output = typed(f"verify {plan_id} --json", code=1)
    Path("found.json").write_text(json.dumps(json.JSONDecoder().raw_decode(output[output.index("[") :])[0]))

    file = saved({**spec, "tenants": []})
    typed(f"submit {file} --hold --tenants found.json --id-field tenant --where result=differs")
    bench.client.start(spec["name"])
    bench.drain()
    assert redis.get("route:eu-2") == "db-eu-2"
    results = [found.partition(":")[0] for found in verify(plan_id).values()]
    assert results == ["in_sync", "superseded", "in_sync"]
    assert "3 in_sync" in typed(f"verify {spec['name']}")


def test_the_command_says_that_no_worker_is_running_and_times_out(bench, redis):
    plan_id = bench.ended(plan(SWITCH, tenants=TENANTS))
    redis.delete("executor:workers")
    output = typed(f"verify {plan_id} --timeout 1ms", code=4)
    assert "no result for 3 tenants, because no worker is running on executor.stages" in output
    assert not redis.keys("executor:verification:*:pending:*")


@pytest.mark.parametrize("url", [None, "memory://"])
def test_without_a_configured_redis_it_needs_no_worker_and_starts_no_other_plan(url):
    with Client(url) as client:
        done = client.run(plan(SWITCH, tenants=TENANTS))
        waiting = client.submit(plan(tenants=["other"]))
        assert [found.result for found in client.verify(done.id, timeout=60)] == ["in_sync"] * 3
        assert client.status(waiting.id).counts == {"PENDING": 1}


def test_an_asynchronous_verify_that_is_cancelled_as_it_starts_leaves_no_work(bench, redis, monkeypatch):
    plan_id, start = bench.ended(plan(SWITCH, tenants=TENANTS)), Verifications.start

    async def cancel_during_start():
        loop, task = asyncio.get_running_loop(), asyncio.current_task()

        def cancelled_start(*arguments):
            loop.call_soon_threadsafe(task.cancel)
            return start(*arguments)

        monkeypatch.setattr(Verifications, "start", cancelled_start)
        async with AsyncClient() as client:
            await client.verify(plan_id)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_during_start())
    assert redis.keys("executor:verification:*:results")
    assert not redis.keys("executor:verification:*:pending:*")
