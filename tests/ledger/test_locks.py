import pytest

from executor import Refused
from tests.support.plans import plan, stage
from tests.support.waiting import until

TWO_STAGES = (stage("one"), stage("two"))


def test_waiters_get_a_tenant_by_priority_and_then_in_order_of_submission(bench):
    holder, low, first, second, urgent = (
        bench.submit(plan(priority=priority)) for priority in ("low", "low", "normal", "normal", "urgent")
    )

    assert bench.client.status(first).blocked_by == [holder]
    assert holder in bench.task(first).waiting_for
    assert [message.plan_id for message in bench.drain()] == [holder, urgent, first, second, low]


def test_a_task_that_waits_for_its_tenant_holds_no_slot_and_is_passed_over_if_it_has_none(bench):
    bench.submit(plan(tenants=["shared"]))
    full = bench.submit(plan(tenants=["shared", "other"], max_concurrency=1))
    later = bench.submit(plan(tenants=["shared"]))
    holding, other = bench.take()
    assert other.task_id == f"{full}-1"

    bench.run(holding)

    assert bench.client.tenant("shared").held_by == later
    bench.run(other)
    bench.drain()
    assert {listed.status for listed in bench.client.plans()} == {"COMPLETED"}


def test_skip_cancels_only_the_tenant_that_is_held(bench):
    holder = bench.submit(plan())
    bench.take()
    skipping = bench.submit(plan(tenants=2, on_conflict="skip"))

    bench.drain()

    held, free = bench.client.tasks(skipping)
    assert (held.status, held.reason) == ("CANCELLED", f"skipped: plan {holder} held the tenant")
    assert free.status == "COMPLETED"
    assert bench.client.status(skipping).status == "PARTIAL_FAILED"
    assert bench.client.tenant("t0").held_by == holder


def test_reject_names_the_tenants_that_are_held_and_stores_nothing(bench, redis):
    holder = bench.submit(plan(tenants=["a", "b"]))
    keys = set(redis.scan_iter())

    with pytest.raises(Refused, match=rf"tenants: b \(plan {holder}\)\.$"):
        bench.submit(plan(tenants=["b", "c"], on_conflict="reject"))

    assert set(redis.scan_iter()) == keys


def test_a_lock_that_expired_is_taken_again_if_nobody_had_it(bench):
    plan_id = bench.submit(plan(*TWO_STAGES))
    bench.run(*bench.take())

    bench.expire_lock("t0")
    bench.drain()

    assert bench.client.status(plan_id).status == "COMPLETED"


def test_a_task_fails_if_another_had_its_tenant_meanwhile_even_though_that_one_has_gone(bench):
    loser = bench.submit(plan(*TWO_STAGES))
    bench.run(*bench.take())
    (late,) = bench.take()

    bench.expire_lock("t0")
    bench.submit(plan())
    bench.drain()
    bench.run(late)

    task = bench.task(loser)
    assert (task.status, task.failure.code, task.completed_stages) == ("FAILED", "LOCK_LOST", ["one"])


def test_a_task_that_has_touched_nothing_queues_again_for_a_lock_that_it_lost(bench):
    patient = bench.submit(plan())
    (late,) = bench.take()
    bench.expire_lock("t0")
    rival = bench.submit(plan())

    assert bench.run(late) == "requeued"
    assert [message.plan_id for message in bench.drain()] == [rival, patient]
    assert bench.task(patient).status == "COMPLETED"


@pytest.mark.parametrize("settings", [{"heartbeat_seconds": 0.01}])
def test_a_paused_task_keeps_its_tenant_and_gives_back_its_slot(bench, client, redis):
    paused = bench.submit(plan(*TWO_STAGES))
    bench.run(*bench.take())
    client.pause(paused)
    waiting = bench.submit(plan())

    bench.drain()

    assert (bench.task(paused).status, client.status(paused).in_flight) == ("PAUSED", 0)
    assert client.wait(waiting, 60).needs_person
    redis.expire("executor:lock:t0", 100)
    until(bench.system.backlog.heartbeat)
    assert redis.ttl("executor:lock:t0") > 8000
    bench.client.resume(paused)
    assert [message.plan_id for message in bench.drain()] == [paused, waiting]
