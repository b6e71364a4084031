"""Why a plan and its Tasks wait: a case for each kind of blocker."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from executor import Client
from executor.access.part import describe_part
from executor.domain.events import EventType
from executor.domain.polling import finish
from executor.domain.request import Action
from executor.engine import actions
from executor.engine.selection import Selection
from executor.engine.wait import Waiting, WaitTimeout, wait
from executor.ledger.blockers import BlockerKind
from executor.ledger.claims import Lease
from executor.ledger.plan_record import Batch, Confirmation
from executor.status.tasks import describe_tasks
from executor.status.wording import WORDINGS
from tests.support.bench import probed
from tests.support.cli import as_json, typed
from tests.support.dumps import load
from tests.support.plans import plan, stage

WAVES = [{"name": "first", "size": 1}, {"name": "rest", "size": "100%"}]
STORED = Path(__file__).parent.parent / "stored"


def submit(bench, tenants=3, hold=False, **keys):
    bench.serve()
    return bench.submit(plan(*probed("a"), tenants=tenants, **keys), hold=hold)


def of_plan(client, plan_id):
    return [(blocker.kind, blocker.count) for blocker in client.status(plan_id).blockers]


def of_tasks(client, plan_id):
    return [[blocker.kind for blocker in task.blockers] for task in client.tasks(plan_id)]


def assert_shown(plan_id, kind, count, of_plan, of_last_task):
    """Checks the blocker of this kind in the JSON of `status`, and of `tasks` unless its text is None."""
    status = as_json(f"status {plan_id}")
    [blocker] = [blocker for blocker in status["blockers"] if blocker["kind"] == kind]
    assert blocker.keys() == {"kind", "count", "until", "text"}
    assert (blocker["count"], blocker["text"]) == (count, of_plan)
    assert (of_plan in (status["waiting_for"] or "")) == (kind not in ("wave", "failure_budget"))
    if of_last_task is not None:
        task = as_json(f"tasks {plan_id}")[-1]
        [own] = task["blockers"]
        assert (own["kind"], own["count"], own["until"]) == (kind, 1, blocker["until"])
        assert own["text"] == task["waiting_for"] == of_last_task
    return blocker


def test_each_kind_has_a_wording():
    assert WORDINGS.keys() == set(BlockerKind)


def test_a_stop_request(bench):
    plan_id = submit(bench, hold=True)
    record = bench.engine.plans.get(plan_id)
    record.plan.record(
        EventType.PLAN_CANCEL_REQUESTED,
        record.now,
        **actions.ask(bench.engine, Action.CANCEL, "me", None).data,
    )
    bench.engine.plans.save(record.plan)

    assert_shown(plan_id, "stop_request", None, "it is being cancelled", "the plan's cancel to reach it")
    assert ("not_started", None) not in of_plan(bench.client, plan_id)


def test_a_plan_that_has_not_started(bench):
    plan_id = submit(bench, hold=True)

    assert_shown(plan_id, "not_started", None, "a person to start it", "a person to start the plan")


def test_a_paused_plan(bench):
    plan_id = submit(bench)
    bench.client.pause(plan_id)

    assert_shown(plan_id, "paused", None, "a person to resume it", "a person to resume the plan")


def over_budget(bench):
    bench.fail("a", "t0")
    plan_id = submit(bench, tenants=4, max_concurrency=2, max_failures=0)
    failing, running = bench.take()
    bench.begin(running)
    bench.run(failing)
    return plan_id


def test_the_failure_budget_from_the_failure_until_it_is_raised(bench):
    plan_id = over_budget(bench)

    text = "the failure budget: 1 failed, and max_failures allows 0"
    assert_shown(plan_id, "failure_budget", 2, f"2 for {text}", text)
    bench.client.update(plan_id, max_failures=1)
    assert of_tasks(bench.client, plan_id)[-1] == ["max_concurrency"]


def test_a_wave(bench):
    plan_id = submit(bench, waves=WAVES)
    bench.take()

    assert_shown(plan_id, "wave", 2, "2 for wave rest to open", "wave rest to open")


def test_the_count_of_several_closed_waves_is_not_given_as_the_next_ones(bench):
    plan_id = submit(bench, waves=[{"name": name, "size": 1} for name in "abc"])

    texts = [blocker.text for blocker in bench.client.status(plan_id).blockers if blocker.kind == "wave"]

    assert texts == ["2 for wave b or a later one to open"]


def test_an_approval(bench):
    plan_id = submit(bench, waves=[WAVES[0], {**WAVES[1], "approve": True}])
    bench.drain()

    assert_shown(plan_id, "approval", None, "a person to approve wave rest", None)
    assert of_tasks(bench.client, plan_id) == [[], ["wave"], ["wave"]]


def test_a_bake_says_when_it_ends(bench):
    plan_id = submit(bench, waves=[{**WAVES[0], "bake": "1h"}, WAVES[1]])
    bench.drain()

    until = bench.client.status(plan_id).waves[0].baking_until
    shown = assert_shown(plan_id, "bake", None, f"wave first to bake until {until:%Y-%m-%dT%H:%M:%SZ}", None)
    assert datetime.fromisoformat(shown["until"]) == until


def test_max_concurrency(bench):
    plan_id = submit(bench, max_concurrency=1)
    bench.take()

    assert_shown(
        plan_id, "max_concurrency", 2, "2 for a slot (max_concurrency 1)", "a slot (max_concurrency 1)"
    )


def test_a_group_until_it_frees_a_slot(bench):
    plan_id = submit(bench, [{"id": id, "db": "one"} for id in "abc"], max_concurrency_per={"db": 1})
    [first] = bench.take()

    text = "a slot in a full group (max_concurrency_per db: 1)"
    assert_shown(plan_id, "group", 2, f"2 for {text}", text)
    bench.run(first)
    assert of_tasks(bench.client, plan_id) == [[], ["free_worker"], ["group"]]
    bench.client.cancel(plan_id, tenants="b")
    assert of_tasks(bench.client, plan_id) == [[], [], ["free_worker"]]


def test_the_rate_says_when_the_next_task_may_start(bench):
    plan_id = submit(bench, rate="1/h")
    bench.drain()

    shown = assert_shown(plan_id, "rate", 2, "2 for the rate (1/h)", "the rate (1/h)")
    left = datetime.fromisoformat(shown["until"]) - datetime.now(UTC)
    assert timedelta(minutes=58) < left <= timedelta(hours=1)


def test_no_worker_at_all(bench):
    plan_id = bench.submit(plan())

    assert_shown(plan_id, "no_worker", None, "no worker is running", "no worker is running")
    assert typed(f"status {plan_id}").endswith("Next: executor worker\n")


def test_workers_that_take_only_other_queues(bench):
    bench.system.backlog.register("eu", ["executor.stages.eu"], 4)
    plan_id = bench.submit(plan())

    text = "no worker is running on the queue executor.stages"
    assert_shown(plan_id, "unserved_queue", None, text, text)


def test_a_queue_whose_worker_has_just_gone(bench, redis):
    bench.serve("eu")
    plan_id = submit(bench, queue="eu")
    assert of_plan(bench.client, plan_id) == [("free_worker", 3)]

    redis.zadd("executor:to:eu:workers", {"bench": 0})

    text = "no worker is running on the queue executor.stages.eu"
    assert_shown(plan_id, "unserved_queue", None, text, text)
    assert typed(f"status {plan_id}").endswith("Next: executor worker --queues=executor.stages.eu\n")


def test_a_tenant_that_another_plan_holds(bench):
    holder = submit(bench, tenants=1, name="holder")
    bench.take()
    plan_id = submit(bench, tenants=1)
    bench.take()

    by = f"held by plan holder ({holder})"
    assert_shown(plan_id, "tenant_lock", 1, f"1 for tenants {by}", f"the tenant, {by}")


def test_a_full_window(bench):
    plan_id = submit(bench, tenants=20, max_concurrency=20)

    assert len(bench.take()) == 16
    assert_shown(plan_id, "free_worker", 20, "20 for a free worker", "a free worker")


def test_a_task_that_was_paused_by_name(bench):
    plan_id = submit(bench)
    bench.client.pause(plan_id, tenants="t2")

    assert_shown(
        plan_id, "held", 1, "1 for a person to resume them by tenant or wave", "a person to resume it"
    )


def test_a_step_that_waits(bench):
    bench.serve()
    plan_id = bench.ended(plan(stage("bake", {"type": "wait", "duration": "1m"})))

    assert_shown(plan_id, "wait", 1, "1 for a wait in stage bake", "a wait in stage bake")


def test_an_overdue_step(bench, redis):
    plan_id = submit(bench, tenants=1)
    [message] = bench.take()
    bench.system.tasks.commit(bench.begin(message), "token")
    redis.hset(f"executor:task:{message.task_id}", "deadline", 0)

    bench.system.tasks.renew([Lease(message.task_id, token="token", step="a probe")])

    text = "a probe, which is overdue (rollback --force or cancel --force goes on without it)"
    assert_shown(plan_id, "overdue_step", 1, f"1 for {text}", text)


def test_a_step_that_delays_a_rollback(bench):
    plan_id = submit(bench, tenants=1)
    bench.system.tasks.commit(bench.begin(*bench.take()), "token")

    bench.client.rollback(plan_id)

    text = "1 for a step to end (--terminate cuts it short)"
    assert_shown(plan_id, "running_step", 1, text, "its step to end before the rollback")


def test_a_batch(bench):
    plan_id = submit(bench)
    request = actions.ask(bench.engine, Action.PAUSE, "me", None)

    bench.engine.plans.enqueue(bench.engine.plans.get(plan_id), [Batch(request, [0])])

    assert_shown(plan_id, "batch", None, "a pause to reach the rest of its tenants", None)


def test_a_confirmation(bench):
    plan_id = submit(bench)

    bench.engine.plans.ask_to_confirm(plan_id, {"": Confirmation(error="it is down")})

    assert_shown(
        plan_id, "confirmation", None, "its named connections to confirm its writes (it is down)", None
    )


def test_a_worker_that_the_command_is_starting(bench):
    plan_id, seen = bench.submit(plan()), []

    with pytest.raises(WaitTimeout):
        finish(wait(bench.engine, Selection(plan_id, ()), Waiting(0.2, seen.append), lambda _: True))

    assert [(blocker.kind, blocker.text) for blocker in seen[0].blockers] == [
        ("worker_starting", seen[0].waiting_for)
    ]


def test_a_plan_that_has_ended_waits_for_nothing(bench):
    plan_id = submit(bench)
    bench.drain()

    assert (of_plan(bench.client, plan_id), of_tasks(bench.client, plan_id)) == ([], [[], [], []])


def test_the_reason_follows_the_plan_while_the_window_keeps_admission_away(bench):
    plan_id = submit(bench, tenants=20, max_concurrency=16)
    assert len(bench.take()) == 16
    assert of_plan(bench.client, plan_id) == [("max_concurrency", 4), ("free_worker", 16)]

    bench.client.update(plan_id, max_concurrency=17)
    assert of_plan(bench.client, plan_id) == [("free_worker", 20)]

    bench.client.update(plan_id, max_concurrency=5)
    assert of_plan(bench.client, plan_id) == [("max_concurrency", 4), ("free_worker", 16)]


def test_a_rate_that_is_lifted_is_no_reason_even_before_admission_runs(bench):
    plan_id = submit(bench, rate="1/h")
    bench.drain()
    record = bench.engine.plans.get(plan_id)
    record.plan.record(EventType.PLAN_UPDATED, record.now, rate=None)

    bench.engine.plans.save(record.plan)

    assert of_plan(bench.client, plan_id) == [("free_worker", 2)]


def test_the_view_shows_the_stored_reason_and_a_repair_stores_it_anew(bench, redis):
    plan_id = submit(bench, hold=True)
    redis.hset(f"executor:plan:{plan_id}", mapping={"start_limits": "[]", "gate": "open"})
    assert ("not_started", None) not in of_plan(bench.client, plan_id)

    assert bench.client.replay(plan_id, repair=True).repaired

    assert of_plan(bench.client, plan_id) == [("not_started", None)]


def test_a_restored_plan_has_its_reasons(bench):
    bench.fail("a", "t0")
    plan_id = submit(bench, max_concurrency=1, max_failures=0)
    bench.drain()

    bench.client.restore(bench.client.archive(plan_id)[0].file)

    assert of_tasks(bench.client, plan_id) == [[], ["failure_budget"], ["failure_budget"]]


@pytest.mark.parametrize("format", [1, 2])
def test_plans_from_before_reasons_were_stored_have_them(redis, client, format):
    load(redis, json.loads((STORED / f"format-{format}" / "redis.json").read_text()))

    assert (of_plan(client, "paused"), of_tasks(client, "paused")[-1]) == ([("paused", None)], ["paused"])
    assert (of_plan(client, "queued"), of_tasks(client, "queued")[0]) == (
        [("no_worker", None)],
        ["no_worker"],
    )


def test_a_closed_plan_from_before_reasons_were_stored_tells_a_hold_from_a_rollback(redis, client):
    load(redis, json.loads((STORED / "format-1-unfinished.json").read_text()))
    ids = {view.status: view.id for view in client.plans()}

    assert of_plan(client, ids["READY"]) == [("not_started", None)]
    assert ("not_started", None) not in of_plan(client, ids["ROLLING_BACK"])


def test_reasons_are_stored_in_memory_too():
    with Client("memory://") as client:
        plan_id = client.submit(plan(), hold=True).id

        assert (of_plan(client, plan_id), of_tasks(client, plan_id)) == (
            [("not_started", None)],
            [["not_started"]],
        )


def test_a_caller_with_limits_learns_nothing_of_other_tasks(bench):
    plan_id = over_budget(bench)
    bench.client.pause(plan_id, tenants="t2")
    assert of_plan(bench.client, plan_id) == [("held", 1), ("failure_budget", 1)]

    part = describe_part(bench.engine, bench.engine.plans.get(plan_id), [3])
    [own] = describe_tasks(bench.engine, bench.engine.tasks.read([f"{plan_id}-3"]), limited=True)

    assert (part.blockers, part.waiting_for) == ([], None)
    assert (
        own.blockers[0].text == own.waiting_for == "the failure budget: more failed than max_failures allows"
    )


def test_a_caller_with_limits_sees_what_the_whole_plan_waits_for(bench):
    plan_id = submit(bench)
    bench.client.pause(plan_id, tenants=["t0", "t1"])
    bench.client.pause(plan_id)

    part = describe_part(bench.engine, bench.engine.plans.get(plan_id), [0, 2])

    assert [(blocker.kind, blocker.count) for blocker in part.blockers] == [("paused", None), ("held", 1)]
