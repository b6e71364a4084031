"""Adding, changing, finding and counting schedules."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from uuid import UUID

import pytest
from celery import Celery

from executor import BadInput, Client, InvalidPlan, InvalidSchedule, NotFound, Refused
from executor.domain.schedule.expression import parse
from executor.schedules.tick import tick
from executor.schedules.words import in_words
from tests.support.acl import KOMBU, LEDGER, QUEUES, RESULTS, allow
from tests.support.plans import plan, stage
from tests.support.schedules import EVERY_SECOND, TASK, YEARLY, messages, offset
from tests.support.waiting import until

FILE = """\
name: 007
cron: 0 2 * * *
timezone: europe/berlin
sourceEntityId: 1.10
tags: [2027, no]
payload: {rate: 1.50, dry: true}
maxConsecutiveFailures: 2
retry: {maxRetries: 1}
plan:
  name: rotate
  version: 1.10
  tenants: tenants.csv
  stages: [{name: a, steps: [{type: wait, duration: 0}]}]
"""


def yearly(name="it", **keys):
    return {"name": name, "cron": YEARLY, **keys}


def test_a_file_is_read_as_it_was_typed_and_its_tenants_are_copied(client):
    Path("in").mkdir()
    Path("in/tenants.csv").write_text("id\n007\nNO\n")
    Path("in/nightly.yaml").write_text(FILE)

    added = client.schedules.add("in/nightly.yaml")

    assert (added.name, added.source_entity_id, added.tags, added.timezone) == (
        "007",
        "1.10",
        ["2027", "no"],
        "Europe/Berlin",
    )
    assert (added.payload, added.retry.delay, added.retry.max_delay) == ({"rate": 1.5, "dry": True}, 5, 60)
    assert (added.plan.files, added.cron_in_words, added.waiting_for) == (
        ["in/tenants.csv"],
        "At 02:00",
        "no beat is running",
    )
    stored = client._engine.schedules.plan(added.id)
    assert (stored["version"], stored["tenants"]) == ("1.10", [{"id": "007"}, {"id": "NO"}])


def test_every_problem_of_a_batch_is_named_with_its_line_and_none_is_stored(client, redis):
    Path("all.yaml").write_text(
        "schedules:\n"
        "- {name: a, cron: '@daily'}\n"
        "- {name: b, cron: '0 0 30 2 *', timezone: Mars, overlapp: skip}\n"
        "- {name: c, cron: '@daily', plan: {name: p, version: '{{ firing.day }}', tenants: [a]}}\n"
        "- {name: d, cron: '@daily', task: {name: executor.submit_plan, queue: executor.stages}}\n"
        "- {name: a, cron: '@hourly'}\n"
    )

    with pytest.raises(InvalidSchedule) as raised:
        client.schedules.add("all.yaml")

    assert [(problem.line, problem.key.partition(".")[2]) for problem in raised.value.problems] == [
        *((3, key) for key in ("cron", "timezone", "overlapp")),
        *((4, key) for key in ("plan.version", "plan.stages")),
        *((5, key) for key in ("task.name", "task.queue")),
        (6, "name"),
    ]
    assert redis.keys() == []


def test_what_is_refused_names_its_cause(client):
    Path("bare.yaml").write_text("name: a\ncron: */5 * * * *\n")
    for spec, cause in [
        ("bare.yaml", r"quote text that starts with \*"),
        ("none.yaml", "cannot be read"),
        ([yearly("good"), yearly(cron="0 0 0 1 1 2020")], "last firing comes before now"),
        (yearly(cron="0 0 30,31 2 *"), "no such time"),
        (yearly(start_date="2090-03-01", end_date="2090-04-01"), "end_date: it can never fire"),
        (yearly(end_date="9999-12-31"), "leave the date out"),
        (yearly(tags="a, b"), "as a list"),
        ({"schedules": yearly()}, "must be a list"),
        (yearly(start_date="2090-03-01", end_date="2090-02-01"), "before start_date"),
        (yearly(start_date="01/02/2090"), "is not a date"),
        (yearly(plan=plan(), task=TASK), "not both"),
        (yearly(plan="none.yaml"), "cannot be read"),
        (yearly(plan=plan(firing={"date": "x"})), "firing: unknown key"),
        (yearly(payload="x" * 70_000), "limit of 64 KiB"),
        (yearly(enabled="maybe"), "enabled"),
    ]:
        with pytest.raises(InvalidSchedule, match=cause):
            client.schedules.add(spec)
    assert client.schedules.list() == []


def test_a_plan_that_uses_firing_is_only_for_a_schedule(client):
    write = {"type": "redis_write", "key": "k", "value": "{{ firing.time }}"}

    with pytest.raises(InvalidPlan, match=r"(?s)2 problems.*only a plan that a schedule submits"):
        client.validate(plan(stage("a", write), version="{{ firing.date }}"))


def test_the_same_identity_is_one_schedule_whoever_adds_it(client):
    entity = UUID(int=7)
    specs = [yearly(source_module="m", source_entity_id=entity, description=str(n)) for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        (id,) = {view.id for view in pool.map(client.schedules.add, specs)}

    other = client.schedules.add({**specs[0], "account": "other"})

    assert [view.id for view in client.schedules.list(source_entity_id=entity)] == [other.id, id]
    assert client.schedules.get(id[:10]).id == id
    with pytest.raises(BadInput, match="fits several"):
        client.schedules.pause("it")
    with pytest.raises(NotFound):
        client.schedules.get("s")


def test_adding_it_again_keeps_its_status_unless_it_says_otherwise_or_has_new_firings(clock):
    def status(**keys):
        clock.add(**keys)
        return clock.schedule.status

    assert [status(), status(enabled=False), status(description="new"), status(enabled=True)] == [
        *("ACTIVE", "PAUSED", "PAUSED", "ACTIVE")
    ]
    clock.add(cron="1 0 0 1 1 2030")
    clock.run(2)
    version = list(clock.schedules.events(clock.id))[-1].sequence
    assert status(cron="1 0 0 1 1 2030", enabled=True) == "COMPLETED"
    assert list(clock.schedules.events(clock.id))[-1].sequence == version
    assert status(cron="9 0 0 1 1 2030") == "ACTIVE"
    clock.schedules.cancel(clock.id, reason="no longer needed")
    assert (status(cron="8 0 0 1 1 2030"), clock.schedule.reason) == ("CANCELLED", "no longer needed")
    with pytest.raises(Refused, match="CANCELLED"):
        clock.schedules.resume(clock.id)
    assert status(enabled=True) == "ACTIVE"


def test_a_plan_is_checked_against_its_payload_and_warned_of(client, caplog):
    write = {"type": "redis_write", "key": "k", "value": "{{ firing.payload.x }}"}
    spec = plan(stage("a", write), tenants={"url": "http://127.0.0.1/"}, vars={"day": "{{ firing.date }}"})
    client.schedules.add(yearly(plan=spec, payload={"x": 1}))

    assert [message.partition(" is ")[0] for message in caplog.messages] == ["Warning: plan: `vars`"]
    assert client.schedules.update("it", payload={"x": 2}).payload == {"x": 2}
    client.schedules.add(yearly(plan=plan(stage("a", write)), payload={"x": 1}))
    with pytest.raises(InvalidSchedule, match="there is no 'x'"):
        client.schedules.update("it", payload=None)


def test_an_update_keeps_a_firing_that_is_due_unless_it_changes_the_cron(clock):
    clock.add(tags="old", timeout=5)
    clock.now = 2
    changed = clock.schedules.update(clock.id, end_date="2031-01-01", tags=["new"], timeout=None)
    clock.tick(2)
    clock.now = 4
    clock.schedules.update(clock.id, cron="*/3 * * * * *", end_date=datetime(2030, 1, 2, 9))
    clock.run(6)

    assert (changed.tags, changed.timeout, clock.story) == (
        ["new"],
        None,
        "1 SUCCESS, 2 SUCCESS, 3-4 SKIPPED, 6 SUCCESS",
    )
    assert offset(clock.schedules.update(clock.id, timezone="Asia/Tokyo").end_date) == 86_400
    for changes, cause in [({"name": "x"}, "cannot be updated"), ({"corn": None}, "did you mean 'cron'")]:
        with pytest.raises(BadInput, match=cause):
            clock.schedules.update(clock.id, **changes)


def test_listing(client):
    client.schedules.add(
        [yearly(f"n{n}", tags=["all", f"t{n % 2}"], account=f"a:{n % 3}") for n in range(250)]
    )
    soon = client.schedules.add(yearly("soon", cron="@hourly", source_module="m"))
    client.schedules.pause("n0")
    client.schedules.update("n6", tags=[])

    def names(**filters):
        return [view.name for view in client.schedules.list(**{"limit": 999, **filters})]

    assert names() == ["soon", *(f"n{n}" for n in range(249, -1, -1))]
    assert names(tag="t0", account="a:0", status="active") == [f"n{n}" for n in range(246, 6, -6)]
    assert (names(status="PAUSED"), names(source_module="m"), names(limit=1)) == (["n0"], ["soon"], ["soon"])
    assert names(due_within=3600, source_module="m") == ["soon"]
    due = client.schedules.list(due_within=400 * 86_400, limit=999)
    assert (len(due), due[0].next_run_at) == (250, soon.next_run_at)
    with pytest.raises(BadInput, match="did you mean 'PAUSED'"):
        names(status="pause")


def test_a_service_acts_on_all_the_schedules_of_its_entity_and_a_delete_leaves_nothing(client, redis):
    source = {"source_module": "m", "source_entity_id": "e"}
    client.schedules.add([yearly(name, **source, plan=plan(), tags=["t"]) for name in "ab"])
    other = client.schedules.add(yearly(source_module="m", source_entity_id="other"))
    client.schedules.trigger(other.id)
    own = client.schedules.of_source("m", "e")

    assert [view.status for view in own.pause()] == ["PAUSED"] * 2
    client.schedules.complete("a")
    assert [(view.name, view.status) for view in own.resume()] == [("b", "ACTIVE")]
    assert (len(own.delete()), own.delete()) == (2, [])
    with pytest.raises(NotFound):
        own.pause()
    with pytest.raises(BadInput, match="both"):
        client.schedules.of_source("m", None)

    client.schedules.delete(other.id)
    assert [key for key in redis.scan_iter() if redis.ttl(key) == -1 and ":audit" not in key] == [
        "executor:fleet"
    ]


def test_statistics_are_kept_up_and_can_be_recalculated_while_things_happen(clock, client, redis):
    clock.schedules.add([yearly(f"n{n}", account="idle") for n in range(210)])
    clock.add(task=TASK, account="a", source_module="m", retry={"max_retries": 0})
    clock.run(2)
    clock.answer()
    clock.run(3)
    clock.answer("FAILURE")
    clock.run(4)
    kept = clock.schedules.stats()

    assert kept.accounts["a"] == kept.source_modules["m"] == clock.schedules.stats(account="a")
    assert kept.executions == {"SUCCESS": 1, "FAILED": 1, "TIMEOUT": 0, "SKIPPED": 1}
    assert (kept.schedules["ACTIVE"], kept.success_rate, kept.mean_duration_ms) == (211, 0.5, 500)

    redis.hset("executor:schedules:stats", mapping={"all": "{}", "account:ghost": '{"schedules:ACTIVE": 9}'})
    assert client._system.get().connection.run("schedules/recount")
    for name in ("n0", "n209"):
        clock.schedules.pause(name)
    again = clock.schedules.stats(recalculate=True)

    assert (again.executions, again.accounts.keys()) == (kept.executions, {"a", "idle"})
    assert (again.schedules["ACTIVE"], again.schedules["PAUSED"]) == (209, 2)


def test_schedules_work_in_memory():
    with Client("memory://") as client:
        client.schedules.add([yearly(account="a"), yearly("call", task=TASK)])

        assert [client.schedules.trigger(name).status for name in ("it", "call")] == ["SUCCESS", "RUNNING"]
        assert tick(client._engine, firing=True) is not None
        assert client.schedules.stats(recalculate=True).accounts["a"].success_rate == 1


def test_broken_schedules_stop_no_other(client, redis, caplog):
    damaged = client.schedules.add([yearly(f"n{n}") for n in range(110)])
    for at, view in enumerate(damaged):
        redis.hset(f"executor:schedule:{view.id}", "state", '{"format": 99, "value": 1}' if at % 2 else "?")
        redis.zadd("executor:schedules:firings", {view.id: 0, f"gone-{at}": 0})
    redis.set("taken", "by something else")
    client.schedules.add(
        yearly("blocked", cron=EVERY_SECOND, max_executions=1, task={**TASK, "queue": "taken"})
    )
    client.schedules.add(yearly("sound", cron=EVERY_SECOND, max_executions=1))

    until(
        lambda: tick(client._engine, firing=True) != 0 and len(client.schedules.list(status="completed")) == 2
    )

    assert client.schedules.get("sound").last_status == "SUCCESS"
    assert [
        execution.error for execution in client.schedules.history("blocked") if execution.status == "FAILED"
    ] == ["NotSent: its queue is a Redis string"]
    assert "Upgrade Executor" in caplog.text
    assert [view.name for view in client.schedules.list()] == ["sound", "blocked"]


def test_a_task_whose_queue_is_denied_is_not_sent_and_others_are(clock, redis):
    clock.add(name="allowed", task={**TASK, "queue": "fine"})
    clock.add(name="denied", task=TASK)
    allow(redis, LEDGER, QUEUES, RESULTS, KOMBU, "~fine*")

    clock.tick(1)
    clock.tick(1.9)

    (execution,) = clock.executions
    assert execution.status == "FAILED"
    assert execution.error.startswith("NotSent: Redis rejected a write to its queue")
    allow(redis, "~*")
    assert (redis.llen("shop"), redis.llen("fine")) == (0, 1)


def test_a_task_that_the_settings_forbid_where_it_fires_is_not_sent(client, redis, monkeypatch):
    client.schedules.add(yearly(task=TASK))
    monkeypatch.setenv("EXECUTOR_ALLOWED_TASKS", "billing.*")

    with Client() as strict:
        ended = strict.schedules.trigger("it", wait=True)

    assert (ended.status, "allowed_tasks" in ended.error, redis.exists("shop")) == ("FAILED", True, 0)


@pytest.mark.parametrize("priority", [0, 9])
def test_a_message_is_what_stock_celery_would_send(client, redis_server, redis, priority):
    task = {**TASK, "args": ["é", 1.5], "kwargs": {"a": None}}
    client.schedules.add(yearly(task=task, timeout=60, priority="low" if priority else "normal"))
    client.schedules.trigger("it")
    (queue,) = redis.keys("shop*")
    given = messages(redis, queue)[0]["headers"]

    with Celery(broker=redis_server.url, set_as_current=False) as app:
        # Executor uses only the list that every worker reads.
        app.conf.broker_transport_options = {"priority_steps": [0]}
        own = {name: given[name] for name in ("idempotency_key", "schedule_id", "scheduled_for", "payload")}
        options = {name: given[name] for name in ("argsrepr", "kwargsrepr", "expires")}
        options["ignore_result"] = False
        app.send_task(**task, task_id=given["id"], priority=priority, time_limit=60, headers=own, **options)

    ours, stock = messages(redis, queue)
    for message in (ours, stock):
        message["properties"] |= {"delivery_tag": "", "reply_to": ""}
    # Celery repeats these from the headers, where its workers read them.
    for name in ("expiration", "argsrepr", "kwargsrepr"):
        del stock["properties"][name]
    assert ours == stock


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        ("*/90 * * * *", "Every hour"),
        ("*/15 */5 * * *", "Every 15 minutes, at 00:00, 05:00, 10:00, 15:00, and 20:00"),
        ("0 0 */2 * MON", "At 00:00, every 2 days from the 1st of each month, only on Monday"),
        (
            "0 0 1 */5 */3",
            "At 00:00, on day 1 of the month, only on Sunday, Wednesday, and Saturday, "
            "only in January, June, and November",
        ),
        ("0 9 * * friL", "At 09:00, on the last Friday of the month"),
        ("0 9 LW * *", "At 09:00, on the last weekday of the month"),
        ("0 15 10 25 12 2027", "At 10:15, on day 25 of the month, only in December, only in 2027"),
        ("0 18 1 * TUE", "At 18:00, on day 1 of the month, or on Tuesday"),
    ],
)
def test_an_expression_in_words(cron, words):
    assert in_words(parse(cron)) == words
