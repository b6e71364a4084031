"""What plans, rollbacks and people make of the record of a tenant's version."""

import pytest

from executor import NotFound, Refused
from executor.versions import store
from executor.versions.order import VersionOrder
from tests.support.bench import end_retention, probe, sweep
from tests.support.plans import plan, stage
from tests.support.versions import release, versions


def roll_back(bench, plan_id, **options):
    bench.client.rollback(plan_id, **options)
    bench.drain()


def test_a_tenant_is_changing_from_its_first_stage_and_current_with_its_last_commit(bench):
    first = bench.ended(release("41"))
    second = bench.submit(release("42"))
    assert versions(bench.client) == {"t0": ("41", "current")}

    bench.run(*bench.take())
    [row] = bench.client.versions()
    assert (row.version, row.plan_id, row.state) == ("41", first, "changing")
    assert (row.unfinished_version, row.unfinished_plan_id) == ("42", second)

    bench.drain()
    [row] = bench.client.versions()
    assert (row.version, row.plan_id, row.state, row.unfinished_version) == ("42", second, "current", None)


def test_a_rollback_goes_back_to_a_version_whose_plan_has_gone(bench):
    end_retention(bench, bench.ended(release("41")))
    newer = bench.ended(release("42", tenants=2))

    roll_back(bench, newer)

    assert versions(bench.client) == {"t0": ("41", "current")}


def test_versions_outlast_an_archive_and_go_back_after_its_restore(bench, tmp_path):
    bench.ended(release("41"))
    newer = bench.ended(release("42"))
    [archive] = bench.client.archive(newer, to=tmp_path)
    sweep(bench)
    before = bench.client.versions()
    assert [row.version for row in before] == ["42"]

    bench.client.restore(archive.file)
    assert bench.client.versions() == before
    roll_back(bench, newer)
    assert versions(bench.client) == {"t0": ("41", "current")}


def test_a_skipped_tenant_gains_no_version(bench):
    bench.ended(release("41", tenants=2))
    bench.ended(
        plan(stage("a", probe("a"), when="{{ tenant.id == 't1' }}"), name="schema", version="42", tenants=2)
    )

    assert versions(bench.client) == {"t0": ("41", "current"), "t1": ("42", "current")}


def test_a_failure_half_way_is_partial_until_a_retry_or_a_rollback(bench):
    bench.ended(release("41", tenants=2))
    bench.fail("check")
    failed = bench.ended(release("42", tenants=3))
    assert versions(bench.client) == {
        "t0": ("41", "partial"),
        "t1": ("41", "partial"),
        "t2": (None, "partial"),
    }

    bench.probes.clear()
    bench.client.retry(failed, tenants="t0")
    roll_back(bench, failed, tenants=["t1", "t2"])
    assert versions(bench.client) == {"t0": ("42", "current"), "t1": ("41", "current")}


def test_a_failure_after_steps_that_only_read_changes_nothing(bench):
    bench.ended(release("41"))
    bench.fail("look")
    bench.ended(plan(stage("a", probe("look", reads=True)), name="schema", version="42"))

    assert versions(bench.client) == {"t0": ("41", "current")}


def test_a_cancel_between_stages_is_partial(bench):
    plan_id = bench.submit(release("42", tenants=2, max_concurrency=1))
    bench.run(*bench.take())
    bench.client.cancel(plan_id)
    bench.drain()

    assert versions(bench.client) == {"t0": (None, "partial")}


def test_a_rollback_that_leaves_an_effect_is_partial_until_a_later_plan_completes(bench):
    bench.ended(release("41"))
    roll_back(bench, bench.ended(release("42", "schema", probe("lasting"))))
    assert versions(bench.client) == {"t0": ("41", "partial")}

    bench.ended(release("43"))
    assert versions(bench.client) == {"t0": ("43", "current")}


def test_a_refused_rollback_leaves_its_version_whole(bench):
    older, newer = bench.ended(release("41")), bench.ended(release("42"))
    roll_back(bench, older)
    assert bench.statuses(older) == ["ROLLBACK_FAILED"]
    assert versions(bench.client) == {"t0": ("42", "current")}

    roll_back(bench, newer)
    assert versions(bench.client) == {"t0": ("41", "current")}


def test_a_forced_rollback_over_a_later_version_is_partial(bench):
    older = bench.ended(release("41"))
    bench.ended(release("42"))

    roll_back(bench, older, force=True)

    assert versions(bench.client) == {"t0": ("42", "partial")}
    bench.client.replay(older, repair=True)
    assert versions(bench.client) == {"t0": ("42", "partial")}


def test_repeats_of_a_version_do_not_push_out_the_one_before(bench):
    bench.ended(release("41"))
    repeats = [bench.ended(release("42")) for _ in range(12)]

    for plan_id in reversed(repeats[1:]):
        roll_back(bench, plan_id)
        assert versions(bench.client) == {"t0": ("42", "current")}
    roll_back(bench, repeats[0])
    assert versions(bench.client) == {"t0": ("41", "current")}


def test_a_recorded_version_lies_below_those_of_plans(bench):
    plan_id = bench.ended(release("42"))

    result = bench.client.record("schema", "40", ["t0", "t1"])
    assert (result.recorded, result.kept) == (1, ["t0"])
    assert versions(bench.client) == {"t0": ("42", "current"), "t1": ("40", "current")}

    roll_back(bench, plan_id)
    assert versions(bench.client) == {"t0": ("40", "current"), "t1": ("40", "current")}


def test_a_fix_by_hand_is_recorded_only_with_replace(bench):
    bench.fail("check")
    bench.ended(release("42"))

    assert bench.client.record("schema", "42", ["t0"]).kept == ["t0"]
    assert versions(bench.client) == {"t0": (None, "partial")}
    assert bench.client.record("schema", "42", ["t0"], replace=True).recorded == 1
    assert versions(bench.client) == {"t0": ("42", "current")}


def test_a_forgotten_tenant_stays_forgotten_until_a_plan_changes_it(bench):
    plan_id = bench.ended(release("41", tenants=2))
    bench.ended(release("7", "routing"))

    assert bench.client.forget("t0").records == 2
    bench.client.replay(plan_id, repair=True)
    assert [(row.name, row.tenant) for row in bench.client.versions()] == [("schema", "t1")]

    bench.ended(release("42"))
    assert versions(bench.client)["t0"] == ("42", "current")
    assert bench.client.forget(name="schema").records == 2
    assert bench.client.version_counts() == []


def test_nothing_is_forgotten_if_one_tenant_is_unknown_or_changing(bench):
    bench.ended(release("41", tenants=2))
    bench.submit(release("42"))
    bench.run(*bench.take())

    with pytest.raises(NotFound, match="'t9' has no version"):
        bench.client.forget("t1", "t9")
    with pytest.raises(Refused, match="is changing t0"):
        bench.client.forget("t1", "t0")
    assert len(bench.client.versions()) == 2


def test_an_unknown_name_is_an_error_with_a_hint(bench):
    bench.ended(release("41"))

    with pytest.raises(NotFound, match="did you mean 'schema'"):
        bench.client.versions("shema")


def test_a_list_is_in_order_and_whole_across_groups_and_pages(bench, monkeypatch):
    monkeypatch.setattr(store, "_PAGE", 30)
    tenants = [f"{prefix}{number}" for prefix in ("t", "é ", "T-") for number in range(40)]
    for version in range(3):
        bench.client.record("schema", str(version), tenants[version::3])

    assert [row.tenant for row in bench.client.versions()] == sorted(tenants)
    assert [row.tenant for row in bench.client.versions(version="1")] == sorted(tenants[1::3])


def test_counting_takes_as_many_commands_for_a_large_fleet_as_for_a_small_one(bench, redis):
    def commands_to_count():
        before = redis.info("stats")["total_commands_processed"]
        [spread] = bench.client.version_counts("schema")
        return spread.total, redis.info("stats")["total_commands_processed"] - before

    bench.client.record("schema", "41", ["t0"])
    commands_to_count()  # This opens the connections.
    _, for_one = commands_to_count()
    bench.client.record("schema", "41", [f"t{number}" for number in range(3000)])

    assert commands_to_count() == (3000, for_one)


def test_the_latest_of_named_versions_is_the_one_rolled_out_last(bench):
    for version, tenants in (("blue", 3), ("green", 3), ("blue", 1)):
        bench.ended(release(version, tenants=tenants))

    [spread] = bench.client.version_counts()
    assert (spread.latest, spread.total, spread.behind) == ("blue", 3, 2)


@pytest.mark.parametrize(("older", "newer"), [("9", "10"), ("v1.9", "v1.10"), ("2026-01-31", "2026-02-01")])
def test_numbers_compare_as_numbers_whichever_was_rolled_out_last(older, newer):
    order = VersionOrder({newer: 1, older: 2})

    assert order.is_newer(newer, older)
    assert order.newest_first([older, newer]) == [newer, older]
