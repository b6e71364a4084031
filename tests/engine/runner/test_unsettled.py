"""Work that was sent out and not seen to end."""

import json
import threading

import pytest

from executor import Step, StepError, step
from executor.domain.request import Action, Request
from executor.domain.task.control import Setting, control
from executor.domain.task.work import POISON_LOSSES
from executor.engine import upkeep
from executor.steps.custom import registry
from tests.support.bench import Killed, probe
from tests.support.plans import plan, post, stage
from tests.support.rollbacks import rolled_back, undoable
from tests.support.target import HANG_UP, Reply

CALL = {"type": "celery_task", "name": "shop.reindex", "queue": "shop"}


def to_its_end(bench, plan_id):
    while not bench.status(plan_id).ended:
        bench.wake()
        bench.drain()
    return bench.task(plan_id)


@pytest.mark.parametrize(
    ("replies", "keys", "status", "sent", "unknown"),
    [
        ([HANG_UP, Reply(409), Reply(409), Reply()], {}, "COMPLETED", 4, False),
        ([HANG_UP, Reply(409)], {}, "FAILED", 4, True),
        ([HANG_UP, Reply()], {}, "COMPLETED", 2, False),
        ([Reply(504), Reply()], {}, "COMPLETED", 2, True),
        ([Reply(504), Reply(503), Reply()], {}, "COMPLETED", 3, True),
        ([Reply(504), Reply(409), Reply()], {}, "COMPLETED", 3, False),
        ([Reply(503), Reply(409)], {}, "FAILED", 4, False),
        ([Reply(504), Reply(401)], {}, "FAILED", 2, True),
        ([Reply(409)], {}, "FAILED", 1, False),
        ([HANG_UP], {"idempotent": False}, "FAILED", 1, True),
        ([HANG_UP, Reply(409)], {"expect_status": [200, 409]}, "COMPLETED", 2, True),
        ([HANG_UP], {"method": "GET"}, "FAILED", 4, False),
    ],
)
def test_a_request_is_listed_while_its_outcome_is_unknown(
    bench, target, replies, keys, status, sent, unknown
):
    target.on("/make", *replies)
    plan_id = bench.submit(plan(stage("a", post(target, "make", **keys), rollback=[post(target, "delete")])))

    task = to_its_end(bench, plan_id)

    assert (task.status, len(target.requests("/make"))) == (status, sent)
    assert bool(task.not_undone) == (unknown and status == "FAILED")
    task, late = (
        rolled_back(bench, plan_id),
        f"a: POST {target.url}/make/{{{{ tenant.id }}}} may still take effect",
    )
    assert (task.status, task.not_undone) == ("ROLLED_BACK", [late] * unknown)
    assert (bench.client.status(plan_id).not_undone, bench.client.replay(plan_id).differences) == (
        unknown,
        [],
    )


def test_a_persons_retry_settles_a_request_and_waits_out_its_409(bench, target):
    target.on("/make", HANG_UP, HANG_UP, Reply(409), Reply())
    make = stage("a", post(target, "make"), rollback=[post(target, "delete")])
    to_its_end(bench, plan_id := bench.submit(plan(make, retry={"max_retries": 1})))

    bench.client.retry(plan_id)

    assert (to_its_end(bench, plan_id).status, rolled_back(bench, plan_id).not_undone) == ("COMPLETED", [])


@pytest.mark.parametrize("repeated", [False, True])
def test_a_step_whose_worker_was_lost_is_listed_unless_its_repeat_has_succeeded(bench, repeated):
    plan_id = bench.submit(plan(undoable("a")))
    (message,) = bench.take()
    bench.once("a", Killed.throw)
    with pytest.raises(Killed):
        bench.run(message)
    bench.expire_lease(message)
    upkeep.recover(bench.engine)
    if repeated:
        bench.drain()

    assert rolled_back(bench, plan_id).not_undone == ([] if repeated else ["a: probe may still take effect"])


@pytest.mark.parametrize("fails", [False, True])
def test_a_worker_that_wakes_after_the_undo_says_that_its_step_ran_on(bench, monkeypatch, fails):
    monkeypatch.setattr(registry, "_registered", {})
    freezes = [True]

    @step("slow")
    class Slow(Step):
        def run(self, context):
            if freezes and freezes.pop():
                (lease,) = bench.runner.leases._held.values()
                bench.expire_lease(message)
                upkeep.recover(bench.engine)
                bench.drain()
                assert rolled_back(bench, plan_id).not_undone == []
                lease.end = 0
                if fails:
                    raise StepError("its second half failed")

        def undo(self, context):
            pass

    plan_id = bench.submit(plan(stage("a", {"type": "slow"})))
    (message,) = bench.take()

    assert bench.run(message) == "abandoned"
    assert bench.task(plan_id).not_undone == ["a: slow was still running when the undo began"]
    assert (bench.client.status(plan_id).not_undone, bench.client.replay(plan_id).differences) == (1, [])


@pytest.mark.parametrize(
    ("action", "flags"), [("cancel", {}), ("cancel", {"terminate": True}), ("rollback", {})]
)
def test_a_queued_celery_task_is_taken_out_of_its_queue(bench, redis, action, flags):
    redis.lpush("shop", "another service's message")
    plan_id = bench.ended(plan(stage("a", CALL)))
    assert redis.llen("shop") == 2

    getattr(bench.client, action)(plan_id, **flags)
    bench.drain()

    task = bench.task(plan_id)
    assert (task.status, task.not_undone, redis.lrange("shop", 0, -1)) == (
        "CANCELLED",
        [],
        ["another service's message"],
    )


def test_no_celery_task_is_sent_once_a_cancel_has_returned(bench, redis):
    plan_id = bench.submit(plan(stage("a", probe("first"), CALL)))
    bench.once("first", lambda: bench.client.cancel(plan_id))

    bench.drain()

    assert (bench.statuses(plan_id), redis.llen("shop")) == (["CANCELLED"], 0)


@pytest.mark.parametrize("way_on", ["its result", "force"])
def test_a_celery_task_that_has_left_its_queue_holds_the_tenant(bench, redis, way_on):
    bench.serve()
    plan_id = bench.ended(plan(stage("a", CALL, rollback=[probe("undo")])))
    celery_id = json.loads(redis.rpop("shop"))["headers"]["id"]

    task = rolled_back(bench, plan_id)

    assert (task.status, bench.client.tenant("t0").held_by, bench.ran()) == ("RUNNING", plan_id, [])
    assert "the Celery task shop.reindex" in task.waiting_for
    if way_on == "force":
        bench.client.rollback(plan_id, force=True)
    else:
        redis.set(f"celery-task-meta-{celery_id}", json.dumps({"status": "SUCCESS", "result": 1}))
    task = to_its_end(bench, plan_id)
    assert (task.status, bench.ran(), bool(task.not_undone)) == ("ROLLED_BACK", ["undo"], way_on == "force")


@pytest.mark.parametrize(("minutes", "listed"), [(59, 1), (61, 0)])
def test_a_slow_request_that_its_repeat_overtook_is_listed_for_an_hour(bench, target, minutes, listed):
    gate = threading.Event()
    target.on("/make", lambda _: gate.wait(60) and Reply(), Reply())
    make = post(target, "make", timeout=1)
    plan_id = bench.submit(plan(stage("a", make, rollback=[post(target, "delete")])))
    assert to_its_end(bench, plan_id).status == "COMPLETED"
    gate.set()
    (record,) = bench.engine.tasks.read([f"{plan_id}-0"])
    later = record.task.updated_at + minutes * 60_000

    control(record.task, Request(Action.ROLLBACK, "me", later), Setting(later))

    assert len(record.task.may_still_act) == listed


@pytest.mark.parametrize(("second", "listed"), [(409, True), (400, True), (200, False)])
def test_an_instance_that_hung_up_may_have_acted(gateway, bench, target, second, listed):
    target.on("/a/make", HANG_UP)
    target.on("/b/make", Reply(second))
    make = {"type": "http", "service": "gateway", "method": "POST", "path": "/make"}
    while target.paths()[:1] != ["/a/make"]:
        target.seen.clear()
        plan_id = bench.submit(plan(stage("a", make, rollback=[post(target, "delete")])))
        to_its_end(bench, plan_id)

    assert bool(rolled_back(bench, plan_id).not_undone) == listed


def test_lost_workers_do_not_make_a_task_leave_its_celery_task_in_the_queue(bench, redis):
    plan_id = bench.ended(plan(stage("a", CALL)))

    for _ in range(POISON_LOSSES):
        bench.wake()
        (message,) = bench.take()
        bench.system.tasks.claim(message, "dead")
        bench.expire_lease(message)
        upkeep.recover(bench.engine)
    bench.drain()

    assert (bench.statuses(plan_id), redis.llen("shop")) == (["RUNNING"], 1)
