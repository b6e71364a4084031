"""A schedule's plan selects its tenants at each firing."""

import pytest

from tests.schedules.test_plans import Fleet
from tests.support.bench import probe, probed
from tests.support.plans import plan, stage
from tests.support.target import Reply

ONE_TRY = {"max_retries": 0}


@pytest.fixture
def fleet(bench):
    return Fleet(bench)


def fired(fleet):
    fleet.schedules.trigger("it")
    return fleet.ended()


def test_each_firing_takes_new_and_straggling_tenants_and_never_takes_one_back(fleet, bench, target):
    target.on("/", Reply(200, ["a", "b"]), Reply(200, ["a", "b", "c"]))
    spec = plan(*probed("step"), behind=True, before=[probe("snapshot")])
    bench.fail("step", "b")
    fleet.fire({**spec, "tenants": {"url": f"{target.url}/"}}, retry=ONE_TRY)
    assert fleet.ended().status == "FAILED"
    bench.probes.clear()

    assert [task.tenant for task in fleet.client.tasks(fired(fleet).plan_id)] == ["b", "c"]
    bench.ended({**spec, "version": "3", "tenants": ["a"]})
    bench.calls.clear()
    idle = fired(fleet)

    assert (idle.status, idle.plan_id, bench.calls, len(fleet.client.plans())) == ("SUCCESS", None, [], 3)
    assert idle.result == (
        "Nothing is behind: 0 of 3 tenants selected; 2 already at version 2; 1 at a later version. "
        "No plan was made."
    )


def test_a_firing_does_not_redo_what_a_person_has_rolled_back(fleet, bench):
    spec = plan(stage("a", probe("step"), rollback=[probe("undo")]), tenants=2, behind=True)
    fleet.fire(spec)
    bench.client.rollback(fleet.ended().plan_id, tenants="t1")
    bench.drain()

    assert "1 rolled back by a person" in fired(fleet).result
    assert bench.client.submit(spec).total == 1


def test_an_excluded_tenant_may_leave_but_a_misspelt_one_fails_the_firing(fleet, target):
    target.on("/", Reply(200, ["a", "legacy"]), Reply(200, ["a", "b"]), Reply(200, ["a", "legacy"]))
    spec = {**plan(), "tenants": {"url": f"{target.url}/"}}
    fleet.fire({**spec, "exclude": "legacy"})
    assert (fleet.ended().status, fired(fleet).status) == ("SUCCESS", "SUCCESS")

    fleet.fire({**spec, "exclude": "lgacy"}, retry=ONE_TRY)

    assert "no tenant has the id 'lgacy'; did you mean 'legacy'?" in fleet.ended().error
    assert fired(fleet).status == "FAILED"
    assert [view.total for view in fleet.client.plans()] == [2, 1]


def undoable(version):
    return plan(
        stage("a", probe("step"), rollback=[probe("undo")]), name="schema", version=version, behind=True
    )


def test_a_rolled_back_version_stays_withdrawn_whatever_other_versions_come_and_go(fleet, bench):
    fleet.fire(undoable("2"))
    bench.client.rollback(fleet.ended().plan_id)
    bench.drain()

    older = bench.ended(undoable("1"))
    assert fired(fleet).plan_id is None
    bench.client.rollback(older)
    bench.drain()
    assert fired(fleet).plan_id is None


def test_a_schedules_own_retry_takes_no_tenant_back(fleet, bench):
    bench.fail("ready")
    fleet.fire(
        {**undoable("2"), "preflight": [probe("ready", reads=True)]}, retry={"max_retries": 1, "delay": 0}
    )
    fleet.take()[0].make(fleet.check)
    bench.drain()
    bench.probes.clear()
    bench.client.record("schema", "3", ["t0"])

    assert (fleet.ended().status, bench.ran()) == ("SUCCESS", ["ready"])
