"""With real beats and real workers."""

import json
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from celery import Celery

from tests.support.plans import plan, post, stage
from tests.support.processes import WITH_OWN_CODE, Beat
from tests.support.schedules import EVERY_SECOND, TASK, YEARLY
from tests.support.target import Reply
from tests.support.waiting import until

SECOND = timedelta(seconds=1)


@pytest.fixture
def start_beat(redis_server, tmp_path):
    beats = []

    def start():
        beats.append(Beat(tmp_path))
        return beats[-1]

    yield start
    for beat in beats:
        beat.teardown()
        print(beat.logs()[-5000:])


@pytest.fixture
def start_shop(start_worker):
    return lambda: start_worker(
        "--queues=shop", app="tests.support.own_code", env=WITH_OWN_CODE, concurrency=3
    )


def add(client, name, **keys):
    return client.schedules.add({"name": name, "cron": EVERY_SECOND, **keys})


def history(client, name):
    return client.schedules.history(name, limit=1000)[::-1]


def completed(client, name):
    until(lambda: client.schedules.get(name).status == "COMPLETED")
    return history(client, name)


def assert_each_second_has_one_record(schedule, executions):
    assert executions[0].scheduled_for == schedule.next_run_at
    for before, execution in pairwise(executions):
        assert execution.scheduled_for == (before.scheduled_until or before.scheduled_for) + SECOND


def test_two_beats_of_which_one_is_killed_neither_miss_nor_double_a_firing(
    client, redis, start_beat, start_shop
):
    beats = [start_beat(), start_beat()]
    start_shop()
    assert all(beat.ready() for beat in beats)
    schedule = add(client, "it", task=TASK, overlap="allow", missed="all", max_executions=6, payload={"a": 1})
    until(lambda: len(history(client, "it")) >= 2)

    beats[0].kill()
    executions = completed(client, "it")

    assert [(execution.status, execution.result) for execution in executions] == [
        ("SUCCESS", {"pages": 3})
    ] * 6
    assert_each_second_has_one_record(schedule, executions)
    calls = [json.loads(call) for call in redis.lrange(f"calls:{schedule.id}", 0, -1)]
    assert sorted(datetime.fromisoformat(call["scheduled_for"]) for call in calls) == [
        execution.scheduled_for for execution in executions
    ]
    assert calls[0]["payload"] == {"a": 1}


def test_after_downtime_missed_decides_and_a_restart_of_redis_loses_nothing(client, redis_server, start_beat):
    beat = start_beat()
    added = {missed: add(client, missed, missed=missed) for missed in ("latest", "skip", "all")}
    until(lambda: all(client.schedules.get(name).last_status for name in added))

    beat.kill("SIGSTOP")
    until(lambda: client.schedules.get("all").waiting_for == "no beat is running")
    assert {finding.check: finding.status for finding in client.doctor()}["beat"] == "warning"
    redis_server.kill()
    redis_server.start()
    until(lambda: redis_server.logs().count(redis_server.ready_prompt) == 2)
    back = datetime.now(UTC)
    beat.kill("SIGCONT")
    until(lambda: all(history(client, name)[-1].scheduled_for > back + SECOND for name in added))

    def last_skipped(name):
        assert_each_second_has_one_record(added[name], history(client, name))
        return max(
            (
                execution.scheduled_until
                for execution in history(client, name)
                if execution.status == "SKIPPED"
            ),
            default=None,
        )

    assert last_skipped("all") is None
    assert last_skipped("latest") + SECOND == last_skipped("skip") > back - SECOND


def test_overlap_retries_and_time_outs_of_tasks(client, start_beat, start_shop):
    beat = start_beat()
    start_shop()
    beat.ready()

    def task(**kwargs):
        return {**TASK, "kwargs": kwargs}

    once = {"max_executions": 1}
    add(client, "skip", task=task(seconds=1.5), max_executions=2)
    add(client, "queue", task=task(seconds=1.5), max_executions=2, overlap="queue")
    add(client, "flaky", task=task(failures=2), retry={"delay": 0.1}, **once)
    add(client, "slow", task=task(seconds=100), timeout=1, retry={"max_retries": 1, "delay": 0}, **once)

    first, skipped, second = completed(client, "skip")
    assert (first.status, skipped.error, second.status) == (
        "SUCCESS",
        f"overlap: {first.id} had not ended",
        "SUCCESS",
    )
    first, second = completed(client, "queue")
    assert second.scheduled_for == first.scheduled_for + SECOND
    assert (
        second.started_at
        >= first.started_at + timedelta(milliseconds=first.duration_ms)
        >= first.started_at + SECOND
    )
    assert [(execution.status, execution.retry_count) for execution in completed(client, "flaky")] == [
        ("SUCCESS", 2)
    ]
    assert [(execution.status, execution.retry_count) for execution in completed(client, "slow")] == [
        ("TIMEOUT", 1)
    ]


@pytest.mark.parametrize("settings", [{"lease_seconds": 3}])
def test_a_plan_survives_a_lost_message_is_retried_and_is_cancelled_by_its_time_out(
    client, redis, target, start_beat, start_worker
):
    start_beat().ready()
    target.on("/call", Reply(400), Reply(200))
    add(
        client,
        "flaky",
        plan=plan(stage("call", post(target, "call"))),
        retry={"delay": 0.1},
        max_executions=1,
    )
    until(lambda: redis.delete("executor:requests:wakeups"))
    start_worker()
    add(
        client,
        "slow",
        plan=plan(stage("bake", {"type": "wait", "duration": "50m"}), tenants=["other"]),
        timeout=4,
        max_executions=1,
    )

    (flaky,), (slow,) = completed(client, "flaky"), completed(client, "slow")

    assert (flaky.status, flaky.retry_count, slow.status, slow.retry_count) == ("SUCCESS", 1, "TIMEOUT", 0)
    assert {view.id: view.status for view in client.plans()} == {
        flaky.plan_id: "COMPLETED",
        slow.plan_id: "CANCELLED",
    }
    until(lambda: not redis.keys("executor:request*"))


def test_a_service_with_only_celery_manages_its_schedules(client, redis_server, start_worker):
    start_worker(pool="threads")
    app = Celery(broker=redis_server.url, backend=redis_server.url, set_as_current=False)
    source = {"source_module": "reminders", "source_entity_id": 7}
    spec = {"name": "morning", "cron": YEARLY, **source}

    def ask(action, *args, **kwargs):
        return app.send_task(f"executor.schedule.{action}", args, kwargs, queue="executor.control").get(60)

    morning = ask("put", spec)
    again, evening = ask("put", [spec, {**spec, "name": "evening"}])
    assert (again, ask("pause", **source, reason="disabled")) == (morning, [evening, morning])
    assert (ask("resume", morning), ask("delete", {**spec, "name": "evening"})) == ([morning], [evening])
    assert [(view.id, view.status) for view in client.schedules.list()] == [(morning, "ACTIVE")]
    assert list(client.schedules.events(morning))[-1].data["by"].startswith("celery:")
    for cause, action, kwargs in [
        ("only a local caller", "put", {"spec": {**spec, "plan": "plan.yaml"}}),
        ("only a local caller", "put", {"spec": {**spec, "plan": plan(tenants="tenants.csv")}}),
        ("is a map", "put", {"spec": "schedule.yaml"}),
        ("give both", "delete", {"source_module": "reminders"}),
        ("did you mean 'account'", "delete", {**source, "acount": "other"}),
    ]:
        with pytest.raises(ValueError, match=cause):
            ask(action, **kwargs)
    client.schedules.add({**spec, "account": "other"})
    assert (ask("pause", spec), ask("delete", {"name": "morning"})) == ([morning], [])
    assert len(ask("delete", **source, account="other")) == 1
    assert (ask("delete", **source), ask("delete", **source)) == ([morning], [])
    app.close()
