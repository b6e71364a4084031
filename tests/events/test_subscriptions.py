import gc
import threading
from collections import defaultdict

import pytest

from executor import BadInput, NotFound
from executor.domain.events import EventType
from tests.support.bench import probed
from tests.support.plans import plan
from tests.support.waiting import until

AT_ONCE = {"max_retries": 2, "delay": 0}


def ids(events):
    return [event.id for event in events]


def pass_leases(redis, name):
    for owner in redis.zrange(f"executor:subscription:{name}:taken", 0, -1):
        redis.zadd(f"executor:subscription:{name}:taken", {owner: 0})


def test_each_subscription_gets_every_event_in_order_and_goes_on_where_it_stopped(bench):
    client = bench.client
    bench.ended(plan(name="before"))
    for name in ("one", "two"):
        client.subscribe(name)
    plan_id = bench.submit(plan(tenants=600))
    bench.run(bench.take()[0])
    history = list(client.events(plan_id))

    with client.subscribe("one", timeout=0) as first_life:
        seen = [next(first_life) for _ in range(300)]
    seen += client.subscribe("one", timeout=0)

    assert seen == list(client.subscribe("two", timeout=0))
    assert ids(seen) == ids(history)
    assert {event.trace_id for event in seen} == {history[0].trace_id}
    assert list(client.subscribe("one", timeout=0)) == []
    assert next(client.subscribe("old", "PlanCreated", from_start=True)).data["spec"]["name"] == "before"


def test_types_choose_events_of_plans_schedules_and_heartbeats(bench):
    events = bench.client.subscribe("some", ["TaskProgress", "Plan*ed", "ScheduleTaskCreated"], timeout=0)
    bench.client.schedules.add({"name": "tick", "cron": "0 0 * * *"})
    bench.submit(plan())
    task = bench.begin(*bench.take()).task
    until(lambda: bench.system.plans.now() > task.updated_at + 1)
    bench.system.tasks.announce([task])

    assert [event.type for event in events] == [
        *("ScheduleTaskCreated", "PlanCreated", "PlanValidationStarted", "PlanStarted", "TaskProgress")
    ]


def test_a_dead_consumers_event_passes_to_another_and_only_its_task_waits(bench, redis):
    dying, other = (bench.client.subscribe("s", "Task*", timeout=0) for _ in range(2))
    bench.ended(plan(tenants=2))
    held = next(dying)

    assert {event.tenant for event in other} == {"t1"}
    pass_leases(redis, "s")
    rest = list(other)
    assert rest[0] == held
    assert [event.sequence for event in rest] == [1, 2, 3, 4, 5]

    dying.ack()
    assert bench.client.subscriptions.get("s").delivered == 10


@pytest.mark.parametrize("settings", [{"lease_seconds": 1}])
def test_a_slow_consumer_keeps_its_event_and_a_forgotten_one_does_not(bench, redis):
    slow, other = (bench.client.subscribe("s", "PlanCreated", timeout=0) for _ in range(2))
    plan_id = bench.submit(plan())
    held, began = next(slow), bench.system.plans.now()

    until(lambda: redis.zscore("executor:subscription:s:taken", plan_id) > began + 1200)
    del slow
    gc.collect()

    assert until(lambda: list(other)) == [held]


def test_consumers_share_the_work_and_each_task_stays_in_order(bench):
    consumers = [bench.client.subscribe("s", "Task*", retry=AT_ONCE) for _ in range(4)]
    seen, workers, failed = defaultdict(list), set(), set()

    def handle(event):
        workers.add(threading.get_ident())
        # One consumer could handle all the events before the others next look.
        until(lambda: len(workers) > 1)
        if event.sequence == 3 and event.id not in failed:
            failed.add(event.id)
            raise OSError
        seen[event.tenant].append(event.sequence)

    threads = [threading.Thread(target=consumer.run, args=[handle]) for consumer in consumers]
    bench.ended(plan(tenants=60))
    for thread in threads:
        thread.start()
    until(lambda: bench.client.subscriptions.get("s").delivered == 300)
    for consumer, thread in zip(consumers, threads, strict=True):
        consumer.stop()
        thread.join()

    assert list(seen.values()) == [[1, 2, 3, 4, 5]] * 60
    assert len(workers) > 1


def test_an_event_that_keeps_failing_is_dead_lettered_and_can_be_redriven(bench):
    client, tries = bench.client, []

    def handle(event):
        tries.append(event.type)
        if event.type == "TaskStarted":
            raise ValueError("no such customer")

    events = client.subscribe("s", ["TaskStarted", "TaskCompleted"], retry=AT_ONCE, timeout=0)
    bench.ended(plan())
    events.run(handle)

    assert tries == ["TaskStarted"] * 3 + ["TaskCompleted"]
    (letter,) = client.subscriptions.dead_letters("s")
    assert (letter.tenant, letter.attempts, letter.message) == ("t0", 3, "ValueError('no such customer')")
    assert "s has 1 dead letters" in next(
        finding.message for finding in client.doctor() if finding.check == "subscriptions"
    )
    with pytest.raises(NotFound):
        client.subscriptions.redrive("s", letter.id, "other")

    client.subscriptions.redrive("s", letter.id)
    assert (list(events), client.subscriptions.dead_letters("s")) == ([letter.event], [])


def test_a_failed_event_waits_for_its_back_off(bench):
    events = bench.client.subscribe("s", "PlanCreated", retry={"delay": "1h"}, timeout=0)
    bench.submit(plan())

    with pytest.raises(KeyError), events:
        {}[next(events).id]

    assert (list(events), bench.client.subscriptions.get("s").waiting) == ([], 1)


def test_an_event_that_kills_its_consumers_is_dead_lettered(bench, redis):
    bench.client.subscribe("s", "PlanCreated")
    bench.submit(plan())
    for _ in range(3):
        next(bench.client.subscribe("s", "PlanCreated", retry=AT_ONCE))
        pass_leases(redis, "s")

    assert list(bench.client.subscribe("s", "PlanCreated", retry=AT_ONCE, timeout=0)) == []
    assert [letter.code for letter in bench.client.subscriptions.drop("s")] == ["CONSUMER_LOST"]


def test_a_loop_that_is_left_by_an_error_or_an_interrupt_loses_nothing(bench):
    events = bench.client.subscribe("s", "PlanCreated", retry={"max_retries": 1}, timeout=0)
    bench.submit(plan())
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt), events:  # noqa: PT012
            next(events)
            raise KeyboardInterrupt

    assert ids([next(iter(events))]) == ids(events) != []


@pytest.mark.parametrize("settings", [{"feed_length": 100}])
def test_a_subscriber_that_fell_off_the_feed_is_told_how_much_it_missed(bench, redis):
    events = bench.client.subscribe("s", "PlanCompleted", timeout=0)
    bench.ended(plan(*probed("a", "b"), tenants=60))
    fed, kept = int(redis.hget("executor:fleet", "fed")), redis.xlen("executor:feed")
    assert kept < 200 < fed

    missed, completed = events
    assert (missed.type, missed.data["changes"], completed.type) == (
        "EventsMissed",
        fed - kept,
        "PlanCompleted",
    )

    bench.submit(plan())
    redis.delete("executor:feed")
    assert [event.data["changes"] for event in events] == [1]
    assert bench.client.subscriptions.get("s").missed == fed - kept + 1


def test_a_subscriber_is_told_if_a_plan_was_archived_before_it_read_its_first_events(bench):
    events = bench.client.subscribe("s", ["PlanCreated", "PlanCompleted", "PlanArchived"], timeout=0)
    plan_id = bench.ended(plan())
    bench.client.archive()

    assert [(event.type, event.plan_id) for event in events] == [
        (type, plan_id) for type in ("EventsMissed", "PlanCompleted", "PlanArchived")
    ]


def test_a_subscriber_that_handles_nothing_stores_little_and_is_deleted_whole(bench, redis):
    events = bench.client.subscribe("s", "TaskCreated", retry={"delay": "1h"}, timeout=0)
    bench.submit(plan(tenants=3000))
    events.run(lambda _: 1 / 0)
    assert 1000 <= bench.client.subscriptions.get("s").waiting < 2000

    bench.client.subscriptions.delete("s")

    assert redis.keys("*subscription*") == []
    with pytest.raises(NotFound, match="has been deleted"):
        next(events)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "a:b"}, "letters, digits"),
        ({"name": "s", "types": ["TaskFailled"]}, "did you mean 'TaskFailed'"),
        ({"name": "s", "types": []}, "is empty"),
        ({"name": "s", "retry": {"retries": 1}}, "did you mean 'max_retries'"),
    ],
)
def test_bad_arguments_make_no_subscription(client, arguments, message):
    with pytest.raises(BadInput, match=message):
        client.subscribe(**arguments)
    assert client.subscriptions.list() == []


def test_a_handler_that_only_returns_its_work_acknowledges_nothing(bench):
    def later(event):
        yield event

    events = bench.client.subscribe("s", "PlanCreated", timeout="0s")
    bench.submit(plan())

    with pytest.raises(BadInput, match="only began its work"):
        events.run(later)

    assert len(list(events)) == 1


def test_a_long_queue_behind_one_back_off_delays_no_other_plan(bench):
    events = bench.client.subscribe("s", "Plan*", retry={"delay": "1h"}, timeout=0)
    noisy, seen = bench.submit(plan(), hold=True), set()
    record = bench.engine.plans.get(noisy)
    for _ in range(1100):
        record.plan.record(EventType.PLAN_UPDATED, record.now)
    bench.engine.plans.save(record.plan)
    quiet = bench.submit(plan(), hold=True)

    events.run(lambda event: 1 / (event.plan_id != noisy) and seen.add(event.plan_id))

    assert seen == {quiet}


def test_heartbeats_keep_their_order_for_a_consumer_that_lags(bench):
    def beat(_):
        now = bench.system.plans.now()
        until(lambda: bench.system.plans.now() > now + 1)
        bench.system.tasks.announce([record.task for record in bench.system.tasks.read([f"{plan_id}-0"])])

    events, bench.probes["a"] = bench.client.subscribe("s", "Task*", timeout=0), beat
    plan_id = bench.submit(plan(*probed("a")))
    bench.drain()

    assert [event.type for event in events][-3:] == ["TaskProgress", "TaskStageCompleted", "TaskCompleted"]


def test_sending_every_script_twice_loses_and_repeats_nothing(bench, monkeypatch):
    def twice(script, /, **input):
        first, second = run(script, **input), run(script, **input)
        # A repeat does not get the job of reading again, which then waits for three seconds.
        return first if second == "idle" else second

    events = bench.client.subscribe("s", retry={"max_retries": 0}, timeout=0)
    plan_id, run = bench.ended(plan(tenants=2)), bench.system.connection.run
    monkeypatch.setattr(bench.system.connection, "run", twice)

    assert ids(events) == ids(bench.client.events(plan_id))
