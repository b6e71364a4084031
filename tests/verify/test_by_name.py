"""A name stands for more than its newest plan, once catch-ups have brought its version."""

import asyncio

import pytest

from executor import AsyncClient
from executor.domain.errors import NotFound, Refused
from tests.support.cli import typed
from tests.support.versions import release


def test_a_name_covers_every_tenant_that_has_its_version(bench, verify, redis, tmp_path):
    archived = bench.ended(release("42", tenants=["old"]))
    bench.client.archive(archived, to=tmp_path)
    bench.ended(release("41", tenants=["behind"]))
    bench.ended(release("42", tenants=["a", "b"]))
    bench.client.record("schema", "42", ["by-hand"])
    newest = bench.ended(release("42", tenants=["c"]))
    redis.set("schema:a", "41")

    found = verify("schema")

    results = {tenant: said.partition(":")[0] for tenant, said in found.items()}
    assert results == {"a": "differs", "b": "in_sync", "c": "in_sync", "by-hand": "unknown", "old": "unknown"}
    assert "is archived" in found["old"]
    assert "recorded" in found["by-hand"]
    assert list(verify(newest)) == ["c"]
    assert "5 of 5 tenants: 2 in_sync, 1 differs, 2 unknown" in typed("verify schema", code=1)

    async def named():
        async with AsyncClient() as client:
            return await client.verify("schema", tenants=["a", "c"], timeout=60)

    assert [(row.tenant, row.result) for row in asyncio.run(named())] == [("a", "differs"), ("c", "in_sync")]


def test_a_failed_catch_up_hides_no_tenant_and_a_timeout_passes_none(bench):
    bench.ended(release("42", tenants=["a"]))
    bench.ended(release("42", tenants=["b"]))
    bench.fail("check")
    bench.ended(release("42", tenants=["c"]))

    assert "no result for 2 tenants" in typed("verify schema --timeout 50ms", code=4)


def test_an_error_names_the_older_plan_that_was_meant(bench):
    waves = [{"name": "first", "size": 1}, {"name": "rest", "approve": True}]
    older = bench.ended(release("42", tenants=["a", "b"], waves=waves))
    bench.ended(release("42", tenants=["c"]))

    with pytest.raises(Refused, match=f"older plan {older} waits"):
        bench.client.approve("schema")
    with pytest.raises(NotFound, match=f"older plan {older} has 'a'"):
        bench.client.rollback("schema", tenants="a")
