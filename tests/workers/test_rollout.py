"""Plans on real workers, as the target server sees them."""

import time
from itertools import accumulate

import pytest

from executor.ledger.codec import FORMAT
from tests.support.plans import event_types, plan, post, stage
from tests.support.processes import both_pools
from tests.support.target import Reply
from tests.support.waiting import until


def bracketed(target, name, **keys):
    """Each tenant's change opens with one request and closes with another, with a wait between."""
    return plan(
        stage("open", post(target, f"open/{name}")),
        stage("hold", {"type": "wait", "duration": "50ms"}),
        stage("close", post(target, f"close/{name}")),
        **keys,
    )


def most_open_at_once(requests):
    return max(accumulate(1 if seen.path.startswith("/open") else -1 for seen in requests))


@both_pools
def test_two_plans_never_overlap_on_a_tenant_or_exceed_their_caps(celery_setup, start_worker, client, target):
    start_worker()
    tenants = [f"t{number}" for number in range(40)]
    first = client.submit(bracketed(target, "a", tenants=tenants, max_concurrency=5))
    second = client.submit(bracketed(target, "b", tenants=tenants, max_concurrency=12))
    third = client.submit(bracketed(target, "c", tenants=tenants[::-1], max_concurrency=3))

    assert [client.wait(one.id, 90).status for one in (first, second, third)] == ["COMPLETED"] * 3
    for tenant in tenants:
        calls = [path.split("/")[1:3] for path in target.paths() if path.endswith(f"/{tenant}")]
        assert [action for action, _ in calls] == ["open", "close"] * 3
        assert [name for _, name in calls[::2]] == [name for _, name in calls[1::2]]
    for name, cap in (("a", 5), ("b", 12), ("c", 3)):
        assert most_open_at_once([seen for seen in target.seen if f"/{name}/" in seen.path]) <= cap


@both_pools
def test_max_concurrency_is_a_sliding_window_over_all_workers(celery_setup, start_worker, client, target):
    start_worker()
    slow, rest = target.hold("/work/t0"), target.hold("/work/")
    submitted = client.submit(plan(stage("work", post(target, "work")), tenants=30, max_concurrency=6))

    # Six at once takes both workers, of four slots each.
    until(lambda: len(target.seen) == 6)
    assert client.status(submitted.id).waiting_for == "24 for a slot (max_concurrency 6)"
    rest.set()
    until(lambda: client.status(submitted.id).counts.get("COMPLETED") == 29)
    slow.set()
    assert client.wait(submitted.id, 60).status == "COMPLETED"


def test_a_wait_occupies_no_worker(start_worker, client, target):
    start_worker(concurrency=1)
    waiting = client.submit(
        plan(stage("bake", {"type": "wait", "duration": "50m"}), tenants=20, max_concurrency=20)
    )
    until(lambda: client.status(waiting.id).waiting_for == "20 for a wait in stage bake")

    other = client.submit(plan(stage("work", post(target, "work")), tenants=["other"]))

    assert client.wait(other.id, 60).status == "COMPLETED"
    assert {task.waiting_for for task in client.tasks(waiting.id)} == {"a wait in stage bake"}


def test_a_failed_tenant_keeps_its_checkpoint_and_the_others_go_on(celery_setup, client, target):
    target.on("/two/t1", Reply(400, {"error": "no such unit"}))
    stages = [stage(name, post(target, name)) for name in ("one", "two", "three")]

    ended = client.wait(client.submit(plan(*stages, tenants=3)).id, 60)

    assert (ended.status, ended.counts) == ("PARTIAL_FAILED", {"COMPLETED": 2, "FAILED": 1})
    assert [(cause.code, cause.stage, cause.count, cause.tenant) for cause in ended.failures] == [
        ("HTTP_400", "two", 1, "t1")
    ]
    (failed,) = client.tasks(ended.id, status="failed")
    assert (failed.completed_stages, failed.current_stage, failed.has_checkpoint) == (["one"], "two", True)
    assert "no such unit" in failed.failure.message
    assert "/three/t1" not in target.paths()
    assert client.tenant("t1").held_by is None


def test_a_long_chain_goes_in_parts_and_runs_each_stage_once_in_order(celery_setup, client, target):
    stages = [stage(f"s{number}", post(target, f"s{number}")) for number in range(25)]

    assert client.wait(client.submit(plan(*stages)).id, 60).status == "COMPLETED"
    assert target.paths() == [f"/s{number}/t0" for number in range(25)]


def test_events_tell_each_task_and_plan_in_order_without_gaps(celery_setup, client):
    ended = client.wait(client.submit(plan(stage("one"), stage("two"), tenants=3)).id, 60)
    events = list(client.events(ended.id))

    stage_events = ["TaskStageStarted", "TaskStageCompleted"]
    assert event_types(client, ended.id) == ["TaskCreated", "TaskStarted", *stage_events * 2, "TaskCompleted"]
    plan_events = ["PlanCreated", "PlanValidationStarted", "PlanReady", "PlanStarted", "PlanCompleted"]
    assert event_types(client, ended.id, None) == plan_events
    for owner in {event.task_id for event in events}:
        sequences = [event.sequence for event in events if event.task_id == owner]
        assert sequences == list(range(1, len(sequences) + 1))
    ids = [event.id for event in events]
    assert all(event.caused_by in ids[:position] for position, event in enumerate(events) if position)
    assert len({event.trace_id for event in events}) == 1
    assert [event.id for event in client.events() if event.sequence] == ids


@pytest.mark.parametrize("settings", [{"heartbeat_seconds": 0.1}])
def test_heartbeats_reach_followers_but_not_the_history(celery_setup, client, target):
    gate = target.hold("/slow")
    submitted = client.submit(plan(stage("quick"), stage("slow", post(target, "slow"))))
    until(lambda: target.seen)

    beats = []
    for event in client.events(submitted.id, follow=True):
        if event.type == "TaskProgress" and event.data["stage"] == "slow":
            beats.append(event)
            gate.set()

    assert (beats[0].sequence, beats[0].tenant, beats[0].data["completed_stages"]) == (None, "t0", ["quick"])
    assert event.type == "PlanCompleted"
    assert "TaskProgress" not in event_types(client, submitted.id)


@pytest.mark.parametrize("settings", [{"lease_seconds": 3, "lock_ttl": 3}])
@both_pools
def test_a_stage_longer_than_its_lease_and_lock_runs_once(celery_setup, client, target):
    target.on("/slow", lambda _: time.sleep(7) or Reply())

    ended = client.wait(client.submit(plan(stage("slow", post(target, "slow")))).id, 60)

    assert (ended.status, target.paths()) == ("COMPLETED", ["/slow/t0"])


def test_pause_lets_the_running_stage_end_and_starts_no_other(celery_setup, client, target):
    gate = target.hold("/one")
    stages = [stage(name, post(target, name)) for name in ("one", "two")]
    submitted = client.submit(plan(*stages, tenants=5, max_concurrency=2))
    until(lambda: len(target.seen) == 2)

    client.pause(submitted.id, reason="incident")
    assert client.tasks(submitted.id)[0].pause_requested
    gate.set()
    paused = client.pause(submitted.id, wait=True)

    assert (paused.counts, paused.in_flight) == ({"PENDING": 3, "PAUSED": 2}, 0)
    assert sorted(target.paths()) == ["/one/t0", "/one/t1"]
    rival = client.wait(client.submit(plan(tenants=5)).id, 60)
    assert (rival.needs_person, rival.counts) == (True, {"PENDING": 2, "COMPLETED": 3})
    assert f"paused plan {submitted.name}" in rival.waiting_for

    client.resume(submitted.id)
    assert [client.wait(one.id, 60).status for one in (submitted, rival)] == ["COMPLETED"] * 2
    assert len(target.seen) == 10


@pytest.mark.parametrize("settings", [{"projection_ttl": 4, "checkpoint_ttl": 1}])
def test_no_key_outlives_its_plans_retention(celery_setup, client, redis, target):
    target.on("/call/t1", Reply(400))
    push = {"type": "redis_write", "id": "push", "op": "lpush", "key": "theirs", "value": "{{ tenant.id }}"}
    tenants = [{"id": f"t{n}", "db": n % 7, "zone": n % 2} for n in range(250)]
    limits = {"max_concurrency": 50, "max_concurrency_per": {"db": 3, "zone": 9}, "rate": "1000/s"}
    spec = plan(stage("write", push), stage("call", post(target, "call")), tenants=tenants, **limits)
    plans = [client.submit(spec, key="once"), client.submit(plan(tenants=5, on_conflict="skip"))]
    sent = celery_setup.app.send_task(
        "executor.submit_plan", args=[plan(tenants=3)], queue="executor.control"
    )
    sent.get(timeout=60)
    assert client.wait(plans[0].id, 90).status == "PARTIAL_FAILED"
    client.rollback(plans[0].id, tenants=["t0", "t1"])

    # What stays belongs to no plan: the workers, their quota, counters, the audit log, kombu's bindings,
    # and the versions.
    workers = (
        f"executor:{direction}workers{part}" for direction in ("", "undo:") for part in ("", ":concurrency")
    )
    lasting = {
        "theirs",
        "executor:fleet",
        "executor:quotas",
        "executor:metrics",
        "executor:tenants",
        *workers,
    }
    lasting.add(f"executor:workers:format-{FORMAT}")
    lasting.update(f"executor:leader:{service}" for service in ("sweeper", "drift-check"))
    others = ("_kombu.binding", "executor:audit", "executor:catalog:", "executor:versions:")
    until(lambda: {key for key in redis.scan_iter() if not key.startswith(others)} == lasting)
    assert client.plans() == []
    assert redis.llen("theirs") == 248
