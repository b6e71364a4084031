"""A plan that waits for a required version says when only a person can help, and misses no waking."""

from executor.engine.runner import versions as start_checks
from executor.status.fleet import survey
from tests.support.versions import release


def needing(name, required, **keys):
    return release("1", name, requires={required: "1"}, **keys)


def needs_person(bench, plan_id):
    return bench.client.status(plan_id).needs_person


def test_a_wait_through_another_waiting_plan_needs_a_person_if_the_first_does(bench):
    first = bench.submit(release("1"), hold=True)
    bench.ended(needing("feature", "schema"))
    last = bench.ended(needing("banner", "feature"))
    assert needs_person(bench, last)

    bench.client.start(first)
    assert not needs_person(bench, last)


def test_a_wait_for_a_plan_under_an_endless_freeze_needs_a_person(bench):
    bench.client.freezes.add("incident", reason="outage", tenants=["t0"])
    bench.ended(release("1", tenants=2, waves=[{"name": "canary", "size": 1}]))
    waiting = bench.ended(needing("feature", "schema", tenants=["t1"]))

    assert needs_person(bench, waiting)


def test_a_wait_for_a_plan_behind_a_paused_task_needs_a_person(bench):
    schema = bench.submit(release("1"), hold=True)
    waiting = bench.ended(needing("feature", "schema"))
    other = bench.submit(release("1", "other"))
    bench.run(*bench.take())
    bench.client.pause(other)
    bench.client.start(schema)
    bench.drain()

    assert (needs_person(bench, schema), needs_person(bench, waiting)) == (True, True)


def test_plans_whose_canaries_wait_for_each_others_later_waves_need_a_person(bench):
    waves = [{"name": "canary", "size": 1}]
    ids = (
        bench.submit(needing("a", "b", tenants=["t0", "t1"], waves=waves)),
        bench.submit(needing("b", "a", tenants=["t1", "t0"], waves=waves)),
    )
    bench.drain()

    assert [needs_person(bench, plan_id) for plan_id in ids] == [True, True]


def test_a_version_that_is_recorded_while_the_task_falls_asleep_wakes_it(bench, monkeypatch):
    find_unmet = start_checks.find_unmet

    def record_after_the_look(*arguments):
        unmet = find_unmet(*arguments)
        bench.client.record("schema", "1", ["t0"])
        return unmet

    monkeypatch.setattr(start_checks, "find_unmet", record_after_the_look)
    bench.submit(release("1"), hold=True)

    assert bench.status(bench.ended(needing("feature", "schema"))) == "COMPLETED"


def test_a_worker_is_wanted_to_wake_the_tasks_whose_required_plan_has_ended(bench):
    schema = bench.submit(release("1", tenants=2, max_concurrency=1, max_failures=0), hold=True)
    waiting = bench.ended(needing("feature", "schema", tenants=["t1"]))
    assert survey(bench.engine).wanted.total() == 0

    bench.fail("check")
    bench.client.start(schema)
    bench.drain()
    bench.redis.zadd("executor:alarms", {waiting: 0})

    assert (bench.status(schema), survey(bench.engine).wanted.total()) == ("FAILED", 1)


def test_a_task_that_only_falls_asleep_spends_none_of_the_rate(bench):
    bench.submit(release("1", tenants=4), hold=True)
    bench.client.record("schema", "1", ["t2", "t3"])

    plan_id = bench.ended(needing("feature", "schema", tenants=4, rate="1/h"))

    assert bench.statuses(plan_id) == ["PENDING", "PENDING", "COMPLETED", "PENDING"]
