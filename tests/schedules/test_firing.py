"""Which firings run, and what becomes of them."""

import json
from types import SimpleNamespace

import pytest

from executor import Refused
from executor.domain.schedule.state import Schedule
from executor.ledger.codec import EVENTS
from executor.schedules.saving import SCHEDULE
from executor.schedules.tick import tick
from tests.support.schedules import TASK, YEARLY, messages, offset

NO_RETRY = {"max_retries": 0}


def test_with_no_plan_or_task_a_firing_only_emits_its_payload(clock):
    source = {"account": "a", "source_module": "reminders", "source_entity_id": "r1"}
    clock.add(payload={"text": "{{ 7 * 7 }}"}, max_executions=2, **source)

    clock.run(4)

    created, first, second, completed = events = list(clock.schedules.events(clock.id))
    kinds = ["Created", "Executed", "Executed", "Completed"]
    assert [(event.sequence, event.type) for event in events] == [
        (n, f"ScheduleTask{kind}") for n, kind in enumerate(kinds, 1)
    ]
    assert all(source.items() <= event.data.items() and event.schedule_id == clock.id for event in events)
    assert (first.caused_by, first.data["scheduled_for"]) == (created.id, "2030-01-01T00:00:01Z")
    assert (second.data["payload"], second.data["total_executions"]) == ({"text": "{{ 7 * 7 }}"}, 2)
    assert "max_executions" in completed.data["reason"]
    assert (clock.schedule.status, clock.schedule.next_run_at) == ("COMPLETED", None)


@pytest.mark.parametrize(
    ("keys", "story"),
    [
        ({"end_date": "2030-01-01 01:00:02", "timezone": "Europe/Berlin"}, "1 SUCCESS, 2 SUCCESS"),
        ({"start_date": "2030-01-01T00:00:03Z", "max_executions": 1}, "3 SUCCESS"),
        ({"cron": "2 0 0 1 1 2030"}, "2 SUCCESS"),
    ],
)
def test_it_completes_by_itself(clock, keys, story):
    clock.add(**keys)
    clock.run(5)

    assert (clock.story, clock.schedule.status) == (story, "COMPLETED")


def test_a_paused_schedule_completes_at_its_end_date_and_a_date_alone_includes_its_day(clock):
    clock.add(end_date="2030-01-01", enabled=False)

    clock.tick(86_398)
    assert clock.schedule.status == "PAUSED"
    clock.tick(86_399)
    assert (clock.schedule.status, clock.story) == ("COMPLETED", "")


@pytest.mark.parametrize(
    ("keys", "story"),
    [
        ({}, "10-30 SKIPPED, 40 SUCCESS"),
        ({"missed": "skip"}, "10-40 SKIPPED"),
        ({"missed": "all"}, "10 SUCCESS, 20 SUCCESS, 30 SUCCESS, 40 SUCCESS"),
        ({"missed": "all", "catch_up": 20}, "10-20 SKIPPED, 30 SUCCESS, 40 SUCCESS"),
        ({"missed": "all", "max_executions": 2}, "10 SUCCESS, 20 SUCCESS"),
        ({"catch_up": 0}, "10-40 SKIPPED"),
        ({"end_date": "2030-01-01 00:00:25"}, "10 SKIPPED, 20 SUCCESS"),
    ],
)
def test_after_downtime(clock, keys, story):
    clock.add(cron="*/10 * * * * *", **keys)

    clock.come_back(45)

    assert clock.story == story
    assert all(
        execution.error.startswith("missed")
        for execution in clock.executions
        if execution.status == "SKIPPED"
    )


def test_a_year_of_missed_seconds_is_one_record(clock):
    clock.add()
    clock.come_back(3.5)
    clock.come_back(31_536_000.5)

    assert clock.story == "1-2 SKIPPED, 3 SUCCESS, 4-31535999 SKIPPED, 31536000 SUCCESS"
    assert [execution.firings for execution in clock.executions] == [2, None, None, None]


def test_a_beat_that_is_only_busy_misses_nothing(clock):
    clock.add(missed="skip")
    clock.tick(45)

    assert [execution.status for execution in clock.executions] == ["SUCCESS"] * 45


def test_missed_tasks_all_run_one_after_another_and_then_overlap_applies_again(clock):
    clock.add(cron="*/10 * * * * *", task=TASK, missed="all")
    clock.come_back(25)
    assert clock.story == "10 RUNNING"

    for at in (35, 36):
        clock.answer()
        clock.tick(at)
    clock.tick(40)

    assert clock.story == "10 SUCCESS, 20 SUCCESS, 30 RUNNING, 40 SKIPPED"


@pytest.mark.parametrize(
    ("overlap", "meanwhile", "then"),
    [
        ("skip", "1 RUNNING, 2-3 SKIPPED", "1 SUCCESS, 2-3 SKIPPED, 4 RUNNING"),
        ("allow", "1 RUNNING, 2 RUNNING, 3 RUNNING", "1 SUCCESS, 2 RUNNING, 3 RUNNING, 4 RUNNING"),
        ("queue", "1 RUNNING, 2 QUEUED, 3 QUEUED", "1 SUCCESS, 2 RUNNING, 3 QUEUED, 4 QUEUED"),
    ],
)
def test_overlap(clock, overlap, meanwhile, then):
    clock.add(task=TASK, overlap=overlap)
    clock.run(3)
    assert (clock.story, len(clock.calls())) == (meanwhile, meanwhile.count("RUNNING"))

    clock.answer(call=0)
    clock.run(4)

    assert clock.story == then


def test_open_executions_are_bounded_and_so_is_the_history_of_those_that_have_ended(clock, monkeypatch):
    monkeypatch.setattr("executor.domain.limits.EXECUTIONS_KEPT", 50)
    clock.add(task=TASK, overlap="allow")
    clock.tick(130)

    assert (len(clock.calls()), len(clock.executions)) == (100, 101)
    assert clock.story.endswith("100 RUNNING, 101-130 SKIPPED")
    page = clock.schedules.history(clock.id, limit=2, before=clock.executions[-1].id)
    assert [offset(execution.scheduled_for) for execution in page] == [100, 99]

    for call in range(100):
        clock.answer(call=call)
    clock.tick(131)
    assert clock.executions[0].status == "SUCCESS"
    clock.tick(132)
    assert len(clock.executions) == 50


def test_a_task_is_retried_with_back_off_and_keeps_its_key(clock):
    clock.add(cron="1 0 0 1 1 2030", task=TASK)
    clock.tick(1)

    for wait in (5, 10):
        failed_at = clock.now
        clock.answer("FAILURE")
        clock.tick(failed_at + wait - 0.5)
        (execution,) = clock.executions
        assert (execution.status, execution.error, offset(execution.next_retry_at)) == (
            "RETRYING",
            "ValueError: jammed",
            failed_at + wait,
        )
        assert clock.schedule.status == "ACTIVE"
        clock.tick(failed_at + wait)
    clock.answer(result={"pages": 3})
    clock.tick(20)

    (execution,) = clock.executions
    assert (
        execution.status,
        execution.retry_count,
        execution.duration_ms,
        execution.result,
        execution.error,
    ) == (
        "SUCCESS",
        2,
        15_000,
        {"pages": 3},
        None,
    )
    assert [(call["id"], call["idempotency_key"]) for call in clock.calls()] == [
        (f"{execution.id}-{n}", execution.id) for n in range(3)
    ]
    assert clock.schedule.status == "COMPLETED"


def test_a_lost_task_times_out_and_is_retried_unless_it_succeeds_after_all(clock):
    clock.add(cron="1 0 0 1 1 2030", task=TASK, timeout=10, retry={"max_retries": 2, "multiplier": 1})
    for second in range(1, 28):
        clock.tick(second)
        clock.take_calls()
    assert (clock.story, len(clock.calls())) == ("1 RETRYING", 2)

    clock.answer()
    clock.run(40)

    assert (clock.story, len(clock.calls())) == ("1 SUCCESS", 2)


@pytest.mark.parametrize(
    ("stored", "status", "told"),
    [
        (None, "TIMEOUT", "timed out after 1h"),
        ('{"status": "REVOKED", "result": null, "date_done": "2030-01-01T00:00:02"}', "FAILED", "REVOKED"),
        (json.dumps({"status": "SUCCESS", "result": "x" * 9000}), "SUCCESS", "not kept"),
        ('{"status": "SUCCESS", "result": [NaN, "\\ud800"]}', "SUCCESS", "nan"),
        (b"\x80\x04pickle", "FAILED", "not stored as JSON"),
    ],
    ids=["none", "revoked", "large", "odd", "pickled"],
)
def test_what_a_task_leaves_behind(clock, redis, stored, status, told):
    clock.add(cron="1 0 0 1 1 2030", task=TASK, retry={} if stored else NO_RETRY)
    clock.tick(1)
    if stored:
        redis.set(f"celery-task-meta-{clock.calls()[0]['id']}", stored)
    clock.tick(2 if stored else 3601)

    (execution,) = clock.executions
    assert (execution.status, told in f"{execution.error} {execution.result}") == (status, True)


def test_a_time_out_stays_one_and_is_not_retried_long_after(clock):
    clock.add(cron="0 1 1 * *", task=TASK, timeout=60)
    clock.tick(3600)
    clock.come_back(3 * 86_400)
    clock.tick(3 * 86_400 + 6)

    assert (clock.story, clock.executions[0].duration_ms, len(clock.calls())) == ("3600 TIMEOUT", 60_000, 0)


def test_a_pause_does_not_call_a_task_that_has_succeeded_late_a_time_out(clock):
    clock.add(cron="0 1 1 * *", task=TASK, timeout=10)
    clock.tick(3600)
    clock.take_calls()
    clock.tick(3610)
    clock.answer()
    clock.schedules.pause(clock.id)

    assert clock.story == "3600 SUCCESS"


def test_a_slow_tick_stops_before_it_would_count_as_downtime(clock, monkeypatch):
    clock.schedules.add([{"name": name, "cron": "1 0 0 1 1 2030"} for name in "ab"])
    readings = iter([0, 0, 1])
    monkeypatch.setattr("executor.schedules.tick.time", SimpleNamespace(monotonic=readings.__next__))
    clock.now = 1

    assert tick(clock.engine, firing=True) == 0
    assert (len(clock.schedules.list(status="COMPLETED")), len(clock.due(firing=True))) == (1, 1)


def test_failures_in_a_row_fail_it_and_resume_does_not_replay_the_pause(clock):
    clock.add(task=TASK, retry=NO_RETRY, max_consecutive_failures=2)
    for second, status in enumerate(["FAILURE", "SUCCESS", "FAILURE", "FAILURE"], 1):
        clock.tick(second)
        clock.answer(status)
    clock.run(9)

    assert (clock.schedule.status, clock.schedule.consecutive_failures) == ("FAILED", 2)
    last = list(clock.schedules.events(clock.id))[-1]
    assert (last.type, last.data["will_retry"], last.data["schedule_status"]) == (
        "ScheduleTaskFailed",
        False,
        "FAILED",
    )

    assert clock.schedules.resume(clock.id).consecutive_failures == 0
    clock.run(10)
    assert clock.story == "1 FAILED, 2 SUCCESS, 3 FAILED, 4 FAILED, 5 SKIPPED, 10 RUNNING"


def test_after_a_pause_nothing_begins_and_what_runs_is_followed(clock):
    clock.add(task=TASK, overlap="queue")
    clock.run(2)
    clock.now = 3
    clock.schedules.pause(clock.id, reason="incident")
    clock.answer("FAILURE")
    clock.run(30)

    assert (clock.story, len(clock.calls())) == ("1 FAILED, 2 SKIPPED, 3 SKIPPED", 1)
    assert clock.schedule.reason == "incident"


def test_a_trigger_runs_when_paused_follows_overlap_and_leaves_the_timing(clock):
    clock.add(cron=YEARLY, task=TASK, enabled=False)

    first, second = (clock.schedules.trigger(clock.id) for _ in range(2))
    clock.answer("FAILURE")
    clock.run(5)

    assert (first.status, first.manual, second.status, len(clock.calls())) == ("RUNNING", True, "SKIPPED", 2)
    assert clock.schedules.resume(clock.id).next_run_at.year == 2031
    clock.schedules.cancel(clock.id)
    with pytest.raises(Refused, match="CANCELLED"):
        clock.schedules.trigger(clock.id)


def test_of_two_beats_with_the_same_firing_one_sends_it(clock):
    clock.add(task=TASK)
    clock.now, take = 1, clock.engine.schedules.take

    def overtaken(**options):
        found = take(**options)
        del clock.engine.schedules.take
        tick(clock.engine, firing=True)
        return found

    clock.engine.schedules.take = overtaken
    tick(clock.engine, firing=True)

    assert (clock.story, len(clock.calls())) == ("1 RUNNING", 1)


def test_a_save_that_redis_gets_twice_counts_once(clock, client, monkeypatch):
    connection = client._system.get().connection
    run = connection.run
    monkeypatch.setattr(connection, "run", lambda *name, **input: [run(*name, **input) for _ in range(2)][1])

    clock.add(task=TASK, overlap="allow")
    clock.schedules.trigger(clock.id)
    clock.tick(1)

    assert (clock.story, len(clock.calls())) == ("0 RUNNING, 1 RUNNING", 2)
    assert clock.schedules.delete(clock.id).id == clock.id


def test_priority_puts_a_task_ahead_of_its_queue_or_behind(clock, redis):
    for priority in ("normal", "low", "high"):
        clock.add(name=priority, task=TASK, priority=priority)
        clock.schedules.trigger(clock.id)

    assert [call["argsrepr"] for call in clock.calls()] == [
        "schedule high",
        "schedule normal",
        "schedule low",
    ]
    assert clock.calls()[0]["timelimit"] == [None, None]
    assert [message["properties"]["priority"] for message in messages(redis, "shop")] == [0, 0, 9]


def test_a_schedule_is_rebuilt_by_its_events(clock, redis):
    clock.add(task=TASK, overlap="queue", tags=["a"])
    clock.run(3)
    clock.answer("FAILURE")
    clock.come_back(20)
    clock.schedules.update(clock.id, cron="*/2 * * * * *", overlap="skip")
    clock.run(24)
    clock.schedules.pause(clock.id)

    events = [event for _, entry in redis.xrange("executor:feed") for event in EVENTS.decode(entry["events"])]
    live = SCHEDULE.decode(redis.hget(f"executor:schedule:{clock.id}", "state"))
    rebuilt = Schedule(id=clock.id, spec=live.spec.model_copy(update={"name": "not yet known"}))
    for event in events:
        rebuilt.apply(event)
    assert rebuilt == live
