"""Pause, resume, cancel, hold and update."""

import pickle

import pytest

from executor import BadInput, NotFound, Refused, WaitTimeout
from executor.domain.outcomes import Wait
from tests.support.bench import probe, probed
from tests.support.plans import plan, stage


def two_stages(**keys):
    return plan(*probed("a", "b"), **keys)


def test_a_stage_that_was_queued_before_the_pause_does_not_start(bench):
    plan_id = bench.submit(two_stages(tenants=2))
    first, second = bench.take()
    bench.run(first)
    (next_of_first,) = bench.take()

    bench.client.pause(plan_id)

    assert [bench.run(second), bench.run(next_of_first)] == ["paused", "paused"]
    assert (bench.take(), bench.ran("t0"), bench.ran("t1")) == ([], ["a"], [])
    assert bench.statuses(plan_id) == ["PAUSED", "PENDING"]
    assert [bench.client.tenant(tenant).held_by for tenant in ("t0", "t1")] == [plan_id, None]
    bench.client.resume(plan_id)
    assert bench.statuses(plan_id) == ["RESUMING", "PENDING"]
    bench.drain()
    assert (bench.status(plan_id), bench.ran("t0"), bench.ran("t1")) == ("COMPLETED", ["a", "b"], ["a", "b"])


def test_a_tenant_paused_by_name_ends_its_stage_and_gives_its_slot_to_the_others(bench):
    plan_id = bench.submit(
        plan(stage("a", probe("a"), probe("rest")), *probed("b"), tenants=2, max_concurrency=1)
    )
    bench.once("a", lambda: bench.client.pause(plan_id, tenants="t0"))

    bench.drain()

    assert (bench.statuses(plan_id), bench.ran("t0")) == (["PAUSED", "COMPLETED"], ["a", "rest"])
    assert bench.client.wait(plan_id).needs_person
    bench.client.pause(plan_id)
    bench.client.resume(plan_id)
    assert bench.take() == []
    bench.client.resume(plan_id, tenants="t0")
    bench.drain()
    assert (bench.status(plan_id), bench.ran("t0")) == ("COMPLETED", ["a", "rest", "b"])


def test_one_tenant_is_not_resumed_out_of_a_paused_plan(bench):
    plan_id = bench.submit(two_stages())
    bench.client.pause(plan_id)

    with pytest.raises(Refused, match="Allowed: resume the plan"):
        bench.client.resume(plan_id, tenants="t0")


def test_a_held_plan_touches_nothing_until_it_is_started(bench):
    held = bench.client.submit(two_stages(), hold=True)

    assert (held.status, held.needs_person, bench.take()) == ("READY", True, [])
    assert bench.client.tenant("t0").held_by is None
    bench.client.start(held.id)
    bench.drain()
    assert bench.status(held.id) == "COMPLETED"


def test_a_held_plan_can_be_cancelled(bench):
    plan_id = bench.submit(two_stages(tenants=2), hold=True)

    assert bench.client.cancel(plan_id).counts == {"CANCELLED": 2}
    with pytest.raises(Refused, match="is CANCELLED, so `start` does not apply"):
        bench.client.start(plan_id)


def test_cancel_lets_the_running_stage_end_and_starts_no_other(bench):
    plan_id = bench.submit(plan(stage("a", probe("a"), probe("rest")), *probed("b"), tenants=3))
    bench.once("a", lambda: bench.client.cancel(plan_id, reason="wrong unit"))

    bench.drain()

    assert [name for name, _ in bench.calls] == ["a", "rest"]
    assert (bench.status(plan_id), bench.statuses(plan_id)) == ("CANCELLED", ["CANCELLED"] * 3)
    assert (bench.task(plan_id).completed_stages, bench.task(plan_id).reason) == (["a"], "wrong unit")
    assert not bench.redis.keys("executor:lock:*")


def test_a_task_whose_last_stage_was_running_at_the_cancel_is_completed(bench):
    plan_id = bench.submit(plan(*probed("only"), tenants=2))
    bench.once("only", lambda: bench.client.cancel(plan_id))

    bench.drain()

    assert (bench.status(plan_id), bench.statuses(plan_id)) == ("CANCELLED", ["COMPLETED", "CANCELLED"])


def test_only_terminate_ends_a_stage_that_waits(bench):
    bench.probes["a"] = lambda _: Wait(60)
    plan_id = bench.submit(two_stages())
    bench.drain()

    assert "being cancelled" in bench.client.cancel(plan_id).waiting_for
    assert bench.client.cancel(plan_id, terminate=True).status == "CANCELLED"
    bench.wake()
    assert (bench.take(), bench.client.tenant("t0").held_by) == ([], None)


def test_terminate_frees_the_tenant_only_once_the_step_has_stopped(bench):
    plan_id = bench.submit(plan(stage("a", probe("a"), probe("rest"))))
    holders = []

    def terminate():
        bench.client.cancel(plan_id, terminate=True)
        holders.append(bench.client.tenant("t0").held_by)

    bench.once("a", terminate)
    bench.drain()

    assert (holders, bench.ran(), bench.status(plan_id)) == ([plan_id], ["a"], "CANCELLED")


def test_cancelling_a_paused_plan_hands_its_tenants_on(bench):
    first = bench.submit(two_stages())
    bench.once("a", lambda: bench.client.pause(first))
    bench.drain()
    second = bench.submit(two_stages())
    bench.drain()
    assert bench.client.status(second).needs_person

    bench.client.cancel(first)

    bench.drain()
    assert (bench.status(first), bench.status(second)) == ("CANCELLED", "COMPLETED")


def test_a_cancel_of_many_tasks_goes_on_without_its_caller(bench, monkeypatch):
    monkeypatch.setattr("executor.engine.actions.follow_up", lambda *_: None)
    plan_id = bench.submit(two_stages(tenants=350))

    bench.client.cancel(plan_id)

    while not bench.status(plan_id).ended:
        bench.drain()
    assert (bench.client.status(plan_id).counts, bench.calls) == ({"CANCELLED": 350}, [])


@pytest.mark.parametrize("action", ["pause", "cancel", "rollback"])
def test_stopping_a_plan_costs_redis_the_same_at_any_size(bench, monkeypatch, action):
    monkeypatch.setattr("executor.engine.actions.follow_up", lambda *_: None)
    costs = []
    for size in (20, 20, 2000):
        plan_id = bench.submit(
            two_stages(tenants=[f"{len(costs)}-{n}" for n in range(size)], max_concurrency=2)
        )
        messages = [message for message in bench.take() if message.plan_id == plan_id]
        bench.redis.config_resetstat()

        getattr(bench.client, action)(plan_id)

        costs.append(bench.redis.info("stats")["total_commands_processed"])
        assert [bench.run(message) for message in messages] == [
            "paused" if action == "pause" else "requeued"
        ] * 2
    assert costs[1] == costs[2]


def test_update_widens_the_window_at_once(bench):
    plan_id = bench.submit(two_stages(tenants=5, max_concurrency=1))
    assert len(bench.take()) == 1

    assert bench.client.update(plan_id, max_concurrency=3).max_concurrency == 3

    assert len(bench.take()) == 2


def test_update_narrows_the_window_as_tasks_end(bench):
    plan_id = bench.submit(plan(tenants=5, max_concurrency=3))
    messages = bench.take()

    bench.client.update(plan_id, max_concurrency=1)

    started = []
    for message in messages:
        bench.run(message)
        started.append(len(bench.take()))
    assert started == [0, 0, 1]


def test_a_raised_priority_moves_a_plan_up_in_a_tenants_queue(bench):
    holder, earlier, later = (bench.submit(plan()) for _ in range(3))

    bench.client.update(later, priority="URGENT")

    assert [message.plan_id for message in bench.drain()] == [holder, later, earlier]


@pytest.mark.parametrize(
    "values", [{}, {"priority": "soon"}, {"max_concurrency": 0}, {"max_failures": "101%"}]
)
def test_update_refuses_bad_values(bench, values):
    plan_id = bench.submit(plan())

    with pytest.raises(BadInput, match=next(iter(values), "Give one or more")):
        bench.client.update(plan_id, **values)


def test_each_action_records_who_when_and_why_once(bench):
    client, plan_id = bench.client, bench.submit(two_stages(tenants=2), hold=True)
    actions = [
        ("start", {}, "PlanStarted"),
        ("pause", {}, "PlanPaused"),
        ("resume", {}, "PlanResumed"),
        ("update", {"priority": "low"}, "PlanUpdated"),
        ("pause", {"tenants": "t0"}, "TaskPaused"),
        ("resume", {"tenants": "t0"}, "TaskResumed"),
        ("cancel", {"tenants": "t0"}, "TaskCancelled"),
        ("retry", {"tenants": "t0"}, "TaskRetryStarted"),
        ("cancel", {}, "PlanCancelRequested"),
        ("rollback", {}, "PlanRollbackStarted"),
    ]
    for name, options, type in actions:
        before = len(list(client.events(plan_id)))
        getattr(client, name)(plan_id, reason=f"to {name}", **options)
        history = list(client.events(plan_id))

        event = history[before]
        assert (event.type, event.data["reason"], "@" in event.data["by"]) == (type, f"to {name}", True)
        assert event.occurred_at >= history[0].occurred_at
        getattr(client, name)(plan_id, reason="again", **options)
        assert list(client.events(plan_id)) == history


@pytest.mark.parametrize("action", ["pause", "resume", "cancel", "retry", "start", "approve"])
def test_a_refusal_says_what_is_allowed_and_changes_nothing(bench, action):
    plan_id = bench.submit(plan())
    bench.drain()
    history = list(bench.client.events(plan_id))

    with pytest.raises(Refused, match=rf"is COMPLETED.*`{action}` does not apply\. Allowed: rollback\."):
        getattr(bench.client, action)(plan_id)

    assert list(bench.client.events(plan_id)) == history


def test_if_one_named_tenant_does_not_allow_it_none_is_changed(bench):
    plan_id = bench.submit(plan(tenants=2))
    bench.run(bench.take()[0])

    with pytest.raises(Refused, match=r"Tenant t0 is COMPLETED.*Allowed: rollback"):
        bench.client.cancel(plan_id, tenants=["t1", "t0"])
    with pytest.raises(NotFound, match="has no tenant 't9'"):
        bench.client.cancel(plan_id, tenants=["t1", "t9"])

    assert bench.statuses(plan_id) == ["COMPLETED", "PENDING"]


def test_a_slip_in_choosing_tenants_does_not_act_on_the_whole_plan(bench):
    plan_id = bench.submit(plan())

    with pytest.raises(BadInput, match="is empty"):
        bench.client.cancel(plan_id, tenants=[])
    with pytest.raises(TypeError, match="'tenant'"):
        bench.client.cancel(plan_id, tenant="t0")

    assert bench.status(plan_id) == "RUNNING"


def test_a_plan_blocked_by_a_paused_plans_resumed_task_needs_a_person(bench):
    holder = bench.submit(plan(*probed("a", "b")))
    bench.once("a", lambda: bench.client.pause(holder, tenants="t0"))
    bench.drain()
    bench.client.pause(holder)
    bench.client.resume(holder, tenants="t0")
    waiter = bench.ended(plan(*probed("x")))
    view = bench.client.status(waiter)
    assert (view.blocked_by, view.needs_person) == ([holder], True)


def test_a_cancel_that_waits_ends_the_plan_with_no_worker_even_if_each_chunk_takes_all_its_time(
    client, monkeypatch
):
    monkeypatch.setattr("executor.engine.actions._HELP_SECONDS", 0)
    monkeypatch.setattr("executor.engine.wait._POLL_SECONDS", 0)
    plan_id = client.submit(plan(tenants=120), hold=True).id

    assert client.cancel(plan_id, wait=True, timeout=20).status == "CANCELLED"


def test_a_wait_that_timed_out_can_cross_a_process_pool(bench):
    plan_id = bench.submit(plan())
    with pytest.raises(WaitTimeout) as timeout:
        bench.client.wait(plan_id, timeout=0)

    copy = pickle.loads(pickle.dumps(timeout.value))

    assert (copy.plan, str(copy)) == (timeout.value.plan, str(timeout.value))


@pytest.mark.parametrize("limit", [0, -1, "10"])
def test_a_wrong_limit_on_the_list_of_plans_is_bad_input(bench, limit):
    with pytest.raises(BadInput, match="`limit` is a whole number"):
        bench.client.plans(limit=limit)
