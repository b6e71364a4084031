from concurrent.futures import ThreadPoolExecutor

import pytest

from executor import Client, Overloaded
from executor.domain.quota import Quota
from executor.engine import upkeep
from executor.ledger.fleet import Fleet
from tests.support.bench import probed
from tests.support.plans import plan, stage
from tests.support.quotas import quota


def refusal(submit, *arguments, **options):
    with pytest.raises(Overloaded) as caught:
        submit(*arguments, **options)
    return caught.value


@quota(tasks=10)
def test_a_refusal_says_why_and_when_is_an_event_and_leaves_accepted_work_alone(bench):
    accepted, late = bench.submit(plan(tenants=7), key="k"), plan(tenants=4, name="late")

    error = refusal(bench.submit, late)

    assert str(error) == (
        "Plan late is refused: the fleet has 7 unfinished Tasks and this plan adds 4; the quota is 10. "
        "Try again in 1m; no plan that fills it is ending Tasks now (see `executor plans`)."
    )
    (event,) = [event for event in bench.client.events() if event.type == "PlanRefused"]
    assert (event.data["code"], event.data["retry_after"]) == (error.code, error.retry_after) == ("QUOTA", 60)
    assert [view.id for view in bench.client.plans()] == [accepted]

    bench.serve()
    first, *rest = bench.take()
    bench.run(first)
    assert refusal(bench.submit, plan(tenants=5)).retry_after < 60
    bench.submit(late)
    bench.sent += rest
    bench.drain()
    assert {view.status for view in bench.client.plans()} == {"COMPLETED"}


@quota(tasks=10)
def test_low_priority_is_refused_first_and_a_plan_that_can_never_fit_is_told_so(bench):
    bench.submit(plan(tenants=8))

    assert "low priority may fill 8" in str(refusal(bench.submit, plan(priority="low")))
    bench.submit(plan(tenants=2))
    never = refusal(bench.submit, plan(tenants=11, priority="urgent"))
    assert (never.retry_after, "can never fit" in str(never)) == (None, True)


@quota(per_submitter=3, submitters={"ci": 5})
def test_each_submitter_has_a_quota_and_the_same_key_still_gives_its_plan(client):
    spec = plan(tenants=3)
    first = client.submit(spec, key="k", submitter="ann")

    assert refusal(client.submit, plan(), submitter="Ann").code == "SUBMITTER_QUOTA"
    assert client.submit(spec, key="k", submitter="ann").id == first.id
    assert client.submit(plan(tenants=5), submitter="CI").submitter == "CI"


@quota(tasks=5)
def test_concurrent_submitters_cannot_pass_the_quota_together_and_leave_nothing_behind(client, redis):
    def submit(_):
        try:
            return client.submit(plan(tenants=2), hold=True)
        except Overloaded:
            return None

    with ThreadPoolExecutor(8) as threads:
        assert len(list(filter(None, threads.map(submit, range(16))))) == 2

    while client._engine.backlog.sweep():
        pass
    assert len(redis.keys("executor:task:*")) == 4


@quota(tasks=3)
def test_a_retry_is_never_refused_and_tasks_that_a_stopped_plan_left_do_not_count(bench, redis):
    bench.fail("a")
    stopped = bench.ended(plan(*probed("a"), tenants=3, max_concurrency=1, max_failures=0))
    assert bench.statuses(stopped) == ["FAILED", "PENDING", "PENDING"]
    bench.submit(plan(tenants=["x", "y", "z"]), hold=True)

    bench.client.retry(stopped)

    assert redis.hget("executor:unfinished", "tasks") == "6"


def test_the_workers_quota_applies_to_every_submitter_until_no_worker_has_it(client, redis):
    strict, lax = (Fleet(client._system.get().connection, quota) for quota in (Quota(tasks=1), Quota()))
    strict.register_quota()
    lax.register_quota()
    refusal(client.submit, plan(tenants=2))
    assert "the quota is 1 in all" in next(
        finding.message for finding in client.doctor() if finding.check == "quota"
    )

    for capability in redis.zrange("executor:quotas", 0, -1):
        redis.zincrby("executor:quotas", -60_000, capability)
    lax.register_quota()

    client.submit(plan(tenants=2))


def test_near_maxmemory_new_plans_are_refused_low_first_and_accepted_ones_have_room_to_end(bench, redis):
    write = {"type": "redis_write", "key": "cfg:{{ tenant.id }}", "value": {"version": "{{ plan.version }}"}}
    # Redis keeps statistics for each kind of command, which count on so small a server.
    bench.ended(plan(stage("a", write), stage("b")))
    redis.config_set("maxmemory", 5_000_000)
    accepted = []
    for priority in ("low", "normal", "urgent"):
        before = len(accepted)
        with pytest.raises(Overloaded, match="Redis is short of memory"):  # noqa: PT012
            while True:
                tenants = [f"{len(accepted)}-{n}" for n in range(10)]
                accepted.append(
                    bench.submit(plan(stage("a", write), stage("b"), tenants=tenants, priority=priority))
                )
        assert len(accepted) > before

    bench.drain()
    upkeep.advance_plans(bench.engine)

    assert {bench.status(plan_id) for plan_id in accepted} == {"COMPLETED"}
    assert 0.6 < redis.info("memory")["used_memory"] / 5_000_000 < 1


def test_a_redis_that_is_full_still_says_why(redis):
    redis.config_set("maxmemory", 1)
    with Client() as client:
        assert refusal(client.submit, plan()).code == "MEMORY"
