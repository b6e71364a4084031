"""Actions on many Tasks: whom they take, and that they outlive their caller."""

import pytest

from executor import Refused
from executor.engine.batches import PendingAction
from tests.support.bench import Killed, probe
from tests.support.plans import plan, stage
from tests.support.rollbacks import undoable, write

MANY = 120
WAVES = [{"name": "first", "size": 2}, {"name": "second"}]


def killed_after_one_batch(bench, monkeypatch, action):
    amend, fates = bench.engine.plans.amend, iter([None])

    with monkeypatch.context() as patch:
        patch.setattr(
            bench.engine.plans, "amend", lambda *given: Killed.throw() if next(fates, True) else amend(*given)
        )
        with pytest.raises(Killed):
            action()


@pytest.mark.parametrize("action", ["retry", "redrive", "by name"])
def test_workers_finish_a_retry_whose_caller_has_died(bench, monkeypatch, action):
    bench.fail("a")
    plan_id = bench.ended(plan(undoable("a"), tenants=MANY, max_concurrency=MANY))
    bench.probes.clear()
    calls = {
        "retry": lambda: bench.client.retry(plan_id),
        "redrive": lambda: bench.client.redrive(plan=plan_id),
        "by name": lambda: bench.client.retry(plan_id, tenants=[f"t{at}" for at in range(MANY)]),
    }

    killed_after_one_batch(bench, monkeypatch, calls[action])

    view = bench.client.status(plan_id)
    assert (view.status, view.counts["FAILED"], "a retry to reach" in view.waiting_for) == (
        "RUNNING",
        70,
        True,
    )
    bench.drain()
    assert (bench.client.status(plan_id).counts, len(bench.calls)) == ({"COMPLETED": MANY}, 2 * MANY)


@pytest.mark.parametrize(
    ("action", "status"), [("pause", "PAUSED"), ("cancel", "CANCELLED"), ("rollback", "ROLLED_BACK")]
)
def test_workers_finish_an_action_on_a_wave(bench, monkeypatch, action, status):
    spec = plan(undoable("a"), tenants=MANY, waves=[{"name": "all"}], max_concurrency=MANY)
    plan_id = bench.ended(spec) if action == "rollback" else bench.submit(spec, hold=True)

    killed_after_one_batch(bench, monkeypatch, lambda: getattr(bench.client, action)(plan_id, wave="all"))

    bench.drain()
    assert bench.client.status(plan_id).counts == {status: MANY}


def test_a_stored_retry_leaves_a_task_that_has_ended_anew(bench, monkeypatch):
    bench.fail("a")
    plan_id = bench.ended(plan(undoable("a"), tenants=2))
    store = PendingAction.store

    def late(pending):
        monkeypatch.setattr(PendingAction, "store", store)
        bench.client.rollback(plan_id, tenants="t0")
        bench.drain()
        store(pending)

    monkeypatch.setattr(PendingAction, "store", late)
    bench.client.retry(plan_id)

    assert bench.statuses(plan_id) == ["ROLLED_BACK", "PENDING"]


def test_a_cancel_of_the_plan_overrules_a_stored_retry(bench, monkeypatch):
    bench.fail("a")
    plan_id = bench.ended(plan(undoable("a"), tenants=MANY, max_concurrency=MANY))
    killed_after_one_batch(bench, monkeypatch, lambda: bench.client.retry(plan_id))

    bench.client.cancel(plan_id)
    bench.drain()

    assert (bench.status(plan_id), len(bench.calls)) == ("CANCELLED", MANY)


@pytest.mark.parametrize("action", ["retry", "redrive"])
def test_a_tenant_that_a_person_has_rolled_back_is_left_out(bench, caplog, action):
    bench.fail("a")
    plan_id = bench.ended(plan(undoable("a"), tenants=2))
    ids = [letter.id for letter in bench.client.dead_letters()]
    bench.client.rollback(plan_id, tenants="t0")
    bench.drain()
    bench.probes.clear()

    getattr(bench.client, action)(*([plan_id] if action == "retry" else ids))
    bench.drain()

    assert (bench.statuses(plan_id), "Left out: Tenant t0" in caplog.text) == (
        ["ROLLED_BACK", "COMPLETED"],
        True,
    )
    assert "retry" not in bench.client.status(plan_id).actions
    with pytest.raises(Refused, match="not a dead letter"):
        bench.client.redrive(ids[0])


def test_a_superseded_tenant_does_not_block_the_redrive_of_its_group(bench):
    bench.fail("a")
    plan_id = bench.ended(plan(undoable("a", write()), tenants=2))
    bench.ended(plan(stage("a", write())))
    bench.probes.clear()

    bench.client.redrive(*(letter.id for letter in bench.client.dead_letters()))
    bench.drain()

    assert bench.statuses(plan_id) == ["FAILED", "COMPLETED"]


def test_a_waves_retry_takes_back_its_rollback_but_not_that_of_one_tenant(bench):
    plan_id = bench.submit(plan(undoable("a"), tenants=5, waves=WAVES, max_concurrency=1))
    bench.probes["a"] = lambda context: context.tenant["id"] == "t3" and bench.client.pause(plan_id) and None
    bench.drain()
    bench.probes.clear()
    bench.client.rollback(plan_id, tenants="t2")
    bench.client.rollback(plan_id, wave="second")
    bench.drain()
    assert bench.statuses(plan_id)[2:] == ["ROLLED_BACK", "ROLLED_BACK", "CANCELLED"]
    with pytest.raises(Refused):
        bench.client.retry(plan_id)

    bench.client.retry(plan_id, wave="second")
    bench.drain()

    assert bench.statuses(plan_id)[2:] == ["ROLLED_BACK", "COMPLETED", "COMPLETED"]


def test_the_budget_stops_a_wave_that_is_run_again(bench):
    plan_id = bench.ended(plan(stage("a", probe("a")), tenants=5, waves=WAVES, max_concurrency=1))
    bench.client.rollback(plan_id, wave="second")
    bench.drain()
    bench.fail("a")

    bench.client.retry(plan_id, wave="second")
    bench.drain()

    assert (bench.status(plan_id), bench.statuses(plan_id)[2:]) == (
        "FAILED",
        ["FAILED", "PENDING", "PENDING"],
    )
