"""`requires` keeps plans in order, and `behind` is checked again when a tenant starts."""

from executor.engine.admit import admit
from tests.support.versions import release, versions


def feature(**keys):
    return release("1", "feature", **{"requires": {"schema": "41"}, **keys})


def look_again(bench):
    """As if the time had come for admission to check the plans that others wait for."""
    for plan_id in bench.redis.zrange("executor:alarms", 0, -1):
        bench.redis.zadd("executor:alarms", {plan_id: 0})
    admit(bench.engine)
    bench.drain()


def test_only_a_tenant_that_has_a_required_version_whole_starts(bench):
    bench.client.record("schema", "40", ["t0"])
    bench.client.record("schema", "41", ["t1", "t3"])
    bench.client.record("schema", "42", ["t2"])
    bench.fail("check")
    bench.ended(release("42", tenants=["t3"]))
    bench.probes.clear()

    plan_id = bench.ended(feature(requires={"schema": [41, "42"]}, tenants=5))

    tasks, failed = bench.client.tasks(plan_id), "VALIDATION_FAILED"
    assert [task.status for task in tasks] == [failed, "COMPLETED", "COMPLETED", failed, failed]
    assert (
        tasks[0].failure.message
        == "the plan requires version 41 or 42 of schema, and the tenant has version 40"
    )
    assert "left half-way" in tasks[3].failure.message
    assert list(versions(bench.client, "feature")) == ["t1", "t2"]
    assert bench.client.replay(plan_id).differences == []


def test_a_tenant_waits_without_a_slot_or_a_lock_and_starts_when_its_own_version_comes(bench):
    waves = [{"name": "canary", "size": 1}, {"name": "rest", "approve": True}]
    schema = bench.submit(release("41", tenants=2, waves=waves), hold=True)
    plan_id = bench.ended(feature(tenants=2, max_concurrency=1))

    view = bench.client.status(plan_id)
    assert (view.in_flight, bench.client.tenant("t0").held_by, view.needs_person) == (0, None, True)
    assert (view.blockers[0].kind, view.blockers[0].count) == ("requires", 2)
    assert bench.task(plan_id).waiting_for == f"version 41 of schema, from plan {schema}"
    assert bench.client.replay(plan_id).differences == []

    bench.client.start(schema)
    assert not bench.client.status(plan_id).needs_person
    bench.drain()
    assert bench.statuses(plan_id) == ["COMPLETED", "PENDING"]

    bench.client.approve(schema)
    bench.drain()
    assert bench.status(plan_id) == "COMPLETED"
    assert not bench.redis.keys("executor:dependents:*")


def test_a_waiting_tenant_fails_once_the_other_plan_can_no_longer_bring_the_version(bench):
    schema = bench.submit(release("41", tenants=3, max_concurrency=1, max_failures=0), hold=True)
    plan_id = bench.ended(feature(tenants=3))

    bench.client.cancel(schema, tenants="t2")
    bench.drain()
    assert bench.statuses(plan_id) == ["PENDING", "PENDING", "VALIDATION_FAILED"]

    bench.fail("check")
    bench.client.start(schema)
    bench.drain()
    look_again(bench)
    assert bench.statuses(schema)[1] == "PENDING"
    assert bench.statuses(plan_id) == ["VALIDATION_FAILED"] * 3


def test_a_recorded_version_wakes_a_waiting_tenant(bench):
    bench.submit(release("41"), hold=True)
    plan_id = bench.ended(feature())

    bench.client.record("schema", "41", ["t0"])
    bench.drain()

    assert bench.status(plan_id) == "COMPLETED"


def test_a_waiting_plan_can_be_cancelled(bench):
    bench.submit(release("41"), hold=True)
    plan_id = bench.ended(feature())

    bench.client.cancel(plan_id)
    bench.drain()

    assert bench.status(plan_id) == "CANCELLED"
    assert not bench.redis.keys("executor:dependents:*")


def test_plans_that_require_each_other_fail_and_do_not_wait_for_ever(bench):
    ids = bench.submit(feature()), bench.submit(release("41", requires={"feature": "1"}))
    bench.drain()

    assert [bench.statuses(plan_id) for plan_id in ids] == [["VALIDATION_FAILED"]] * 2


def test_a_retry_follows_the_older_versions_that_were_caught_up_later(bench):
    newest = bench.ended(release("43", requires={"schema": "42"}))
    bench.ended(release("41"))
    bench.ended(release("42", requires={"schema": "41"}))

    bench.client.retry(newest)
    bench.drain()

    assert versions(bench.client) == {"t0": ("43", "current")}


def test_a_half_changed_tenant_may_try_the_same_version_again(bench):
    bench.ended(release("41", tenants=2))
    bench.fail("check")
    failed = bench.ended(release("42", requires={"schema": "41"}, tenants=2))
    bench.probes.clear()

    bench.client.retry(failed, tenants="t0")
    bench.ended(release("42", requires={"schema": "41"}, tenants=["t1"]))

    assert set(versions(bench.client).values()) == {("42", "current")}


def test_a_tenant_that_is_caught_up_meanwhile_is_not_changed_twice(bench):
    late = bench.submit(release("42", tenants=2, behind=True, requires={"schema": "41"}), hold=True)
    bench.client.record("schema", "41", ["t1"])
    first = bench.ended(release("42"))

    bench.client.start(late)
    bench.drain()

    assert [task.skipped for task in bench.client.tasks(late)] == [True, False]
    assert bench.ran("t0") == ["check"]
    assert [row.plan_id for row in bench.client.versions()] == [first, late]
    assert bench.client.replay(late).differences == []
