"""A plan says truly what it waits for, when a freeze is not its only obstacle."""

from executor.status.fleet import survey
from tests.support.bench import probe, probed
from tests.support.plans import plan


def test_a_frozen_retry_in_a_plan_past_its_budget_needs_a_person(bench):
    bench.fail("a")
    plan_id = bench.ended(plan(*probed("a"), tenants=3, max_failures=0, max_concurrency=2))
    bench.serve()
    bench.client.freezes.add("sale", reason="sale")
    bench.client.retry(plan_id, tenants=["t0"])
    bench.drain()

    view = bench.client.status(plan_id)
    assert (view.status, view.needs_person) == ("RUNNING", True)


def test_a_resumed_before_waits_for_the_freeze_and_not_for_a_person(bench):
    bench.serve()
    bench.client.pause(plan_id := bench.submit(plan(*probed("a"), before=[probe("before")])))
    bench.drain()
    bench.client.freezes.add("sale", reason="sale")
    bench.client.resume(plan_id)
    bench.drain()

    assert "resume" not in bench.client.status(plan_id).waiting_for
    assert bench.system.plans.get(plan_id).sleeps


def test_a_before_whose_freeze_is_lifted_with_no_worker_up_asks_for_one(bench):
    bench.client.freezes.add("sale", reason="sale")
    plan_id = bench.ended(plan(*probed("a"), before=[probe("before")]))
    assert "freeze" in bench.client.status(plan_id).waiting_for
    assert not survey(bench.system).wanted.total()

    bench.client.freezes.lift("sale")

    waiting_for = bench.client.status(plan_id).waiting_for
    assert ("freeze" in waiting_for, "worker" in waiting_for) == (False, True)
    assert survey(bench.system).wanted.total() == 1
