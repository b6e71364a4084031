"""Repairs and catch-ups, which bring a version that the tenant has already or that another plan missed."""

import pytest

from tests.support.bench import probe
from tests.support.cli import typed
from tests.support.plans import plan, stage
from tests.support.rollbacks import rolled_back
from tests.support.versions import release, versions
from tests.versions.test_false_currents import archive_and_restore


def migration(version):
    return plan(stage("migrate", probe("up"), rollback=[probe("down")]), name="schema", version=version)


@pytest.mark.parametrize(("make", "state"), [(migration, "partial"), (release, "current")])
def test_a_repair_is_undone_wholly_only_by_restores(bench, tmp_path, make, state):
    bench.ended(make("41"))
    first, repair = bench.ended(make("42")), bench.ended(make("42"))

    rolled_back(bench, repair)
    assert versions(bench.client) == {"t0": ("42", state)}
    archive_and_restore(bench, repair, tmp_path)
    assert versions(bench.client) == {"t0": ("42", state)}

    rolled_back(bench, first)
    assert versions(bench.client) == {"t0": ("41", "current")}


def test_a_redrive_skips_a_tenant_that_has_been_caught_up(bench):
    failed = bench.ended(release("42", requires={"schema": "41"}))
    assert not bench.client.dead_letters()[0].caught_up
    bench.ended(release("42"))

    assert "at version 42 now: t0" in typed("dlq list")
    assert "has version 42 now" in typed(f"dlq show --plan {failed}")
    assert "has version 42 now" in typed(f"report {failed}")
    bench.calls.clear()
    bench.client.redrive(plan=failed)
    bench.drain()
    assert (bench.client.status(failed).status, bench.calls) == ("COMPLETED", [])


def test_a_retried_repair_still_runs(bench):
    bench.ended(release("42"))
    bench.fail("ready")
    repair = bench.ended(release("42", preflight=[probe("ready", reads=True)]))
    bench.probes.clear()
    bench.redis.set("schema:t0", "by hand")

    bench.client.retry(repair)
    bench.drain()

    assert bench.redis.get("schema:t0") == "42"


def test_an_unmet_requirement_and_a_drop_say_what_helps(bench):
    bench.fail("check", "half")
    half = bench.ended(release("42", tenants=["half", "whole"], max_failures=5))
    again = bench.ended(release("43", tenants=["half"], requires={"schema": "42"}))
    repeat = bench.ended(release("42", tenants=["whole"], requires={"schema": "41"}))

    hint = "executor record schema VERSION --tenant half --replace"
    assert hint in bench.client.dead_letters(plan=again)[0].message
    assert "use --behind" in bench.client.dead_letters(plan=repeat)[0].message
    assert hint in typed(f"dlq drop --plan {half} --reason fixed")


def test_behind_lists_the_tenants_that_lack_the_latest_version(bench, api):
    bench.ended(release("41", tenants=3))
    bench.fail("check", "t1")
    bench.ended(release("42", tenants=2, max_failures=5))

    assert [line.split()[0] for line in typed("versions schema --behind").splitlines()[1:]] == ["t1", "t2"]
    assert api.all("/versions", "tenant", name="schema", behind=True) == ["t1", "t2"]
    api.get("/versions", 422, behind=True)
