"""A record does not say `current` of a tenant that has a mix of versions, or another version."""

import pytest

from tests.support.bench import probe, sweep
from tests.support.named_redis import server, there
from tests.support.plans import plan, stage
from tests.support.rollbacks import rolled_back
from tests.support.versions import release, versions

__all__ = ["server"]


def writing(version, *keys):
    """Returns a plan with a stage for each key, which runs a probe of that name and writes the version."""
    stages = [
        stage(key, probe(key, reads=True), {"type": "redis_write", "key": key, "value": version})
        for key in keys
    ]
    return plan(*stages, name="schema", version=version)


def archive_and_restore(bench, plan_id, folder):
    [archive] = bench.client.archive(plan_id, to=folder)
    sweep(bench)
    bench.client.restore(archive.file)


def test_a_rollback_whose_restore_is_lost_is_partial(server, bench):
    bench.ended(release("41"))
    write = stage("write", there(key="cfg", value="new"))
    plan_id = bench.ended(
        plan(write, name="schema", version="42", after_rollback=[probe("last", reads=True)])
    )
    server.client.save()
    bench.once("last", server.crash)

    assert rolled_back(bench, plan_id).failure.code == "WRITE_LOST"
    assert (server.client.get("cfg"), versions(bench.client)) == ("new", {"t0": ("41", "partial")})
    rolled_back(bench, plan_id)
    assert versions(bench.client) == {"t0": ("41", "current")}


@pytest.mark.parametrize(
    ("failing", "from_start", "values", "record"),
    [
        ("b", False, ["42", "41"], ("42", "partial")),
        ("b", True, ["41", "41"], ("41", "current")),
        ("a", False, ["41", "41"], ("41", "current")),
    ],
)
def test_a_forced_retry_over_a_later_version_is_whole_only_if_all_its_stages_run(
    bench, tmp_path, failing, from_start, values, record
):
    bench.fail(failing)
    older = bench.ended(writing("41", "a", "b"))
    bench.probes.clear()
    bench.ended(writing("42", "a", "b"))

    bench.client.retry(older, force=True, from_start=from_start)
    bench.drain()

    assert (bench.redis.mget("a", "b"), versions(bench.client)) == (values, {"t0": record})
    archive_and_restore(bench, older, tmp_path)
    assert versions(bench.client) == {"t0": record}


def test_a_rollback_under_a_fix_by_hand_is_partial(bench):
    bench.ended(release("41"))
    bench.fail("check")
    failed = bench.ended(release("42"))
    bench.client.record("schema", "42", ["t0"], replace=True)

    rolled_back(bench, failed)

    assert (bench.redis.get("schema:t0"), versions(bench.client)) == ("41", {"t0": ("42", "partial")})


def test_a_refused_rollback_of_a_failed_task_leaves_the_later_version_whole(bench):
    bench.fail("check")
    failed = bench.ended(release("41"))
    bench.probes.clear()
    bench.ended(release("42"))

    assert rolled_back(bench, failed).failure.code == "SUPERSEDED"
    assert versions(bench.client) == {"t0": ("42", "current")}


@pytest.mark.parametrize("later_fails", [False, True])
def test_rollbacks_in_the_wrong_order_stay_partial_through_a_restore(bench, tmp_path, later_fails):
    bench.ended(release("40"))
    older = bench.ended(release("41"))
    if later_fails:
        bench.fail("check")
    newer = bench.ended(release("42"))

    rolled_back(bench, older, force=True)
    rolled_back(bench, newer, force=True)
    assert (bench.redis.get("schema:t0"), versions(bench.client)) == ("41", {"t0": ("40", "partial")})

    archive_and_restore(bench, older, tmp_path)
    assert versions(bench.client) == {"t0": ("40", "partial")}


def test_nothing_is_recorded_over_a_change_that_is_under_way(bench):
    bench.submit(release("42"))
    bench.run(*bench.take())

    assert bench.client.record("schema", "41", ["t0"], replace=True).kept == ["t0"]
    bench.drain()

    assert versions(bench.client) == {"t0": ("42", "current")}
