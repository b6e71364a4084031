"""`AsyncClient` has the methods of `Client`, and holds no thread while it waits."""

import asyncio
import inspect
import runpy
import subprocess
import sys
import threading

import psutil
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags, use_span

from executor import AsyncClient, Client, ExecutorError, NotFound, WaitTimeout
from executor.client.actor import Actor
from executor.events.mailbox import Delivery, Mailbox
from tests.support.docs import ROOT, blocks
from tests.support.plans import plan, stage

LONG = stage("long", {"type": "wait", "duration": "30m"})
SCHEDULE = {"name": "nightly", "source_module": "shop", "source_entity_id": "7", "cron": "0 3 * * *"}


def with_client(scenario):
    async def main():
        async with AsyncClient() as client, asyncio.timeout(60):
            return await scenario(client)

    return asyncio.run(main())


async def until(condition):
    while not condition():
        await asyncio.sleep(0.02)


async def collect(stream):
    return [item async for item in stream]


def workers():
    return [child for child in psutil.Process().children() if "workers" in child.cmdline()]


def test_every_method_is_there_with_its_parameters_and_docstring():
    client, mirror = Client("memory://"), AsyncClient("memory://")
    parts = ["schedules", "freezes", "subscriptions", "tokens", "audit"]
    pairs = [(client, mirror), *((getattr(client, part), getattr(mirror, part)) for part in parts)]

    for blocking, mirrored in pairs:
        for name, _ in inspect.getmembers(type(blocking), inspect.isfunction):
            if not name.startswith("_") and name != "close":
                ours, theirs = getattr(mirrored, name), getattr(blocking, name)
                assert inspect.signature(ours).parameters == inspect.signature(theirs).parameters
                assert ours.__doc__ == theirs.__doc__
    assert inspect.iscoroutinefunction(mirror.rollback)


def test_the_stub_for_type_checkers_is_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts/async_stub.py"))

    assert script["STUB"].read_text() == script["stub"](), "Run: python scripts/async_stub.py"


def test_the_example_in_the_docs(redis_server):
    (program,) = blocks("docs/reference/python.md#the-asyncio-client", "python")

    printed = subprocess.check_output([sys.executable, "-c", program], text=True)

    assert printed.splitlines()[-2:] == ["PlanCompleted", "COMPLETED"]


def test_500_waits_and_streams_share_a_few_threads_and_hold_up_no_call(redis_server):
    async def scenario(client):
        held = (await client.submit(plan(), hold=True)).id
        queued = (await client.submit(plan(tenants=["other"]))).id
        schedule = await client.schedules.add({**SCHEDULE, "task": {"name": "shop.tidy", "queue": "shop"}})
        subscriptions = [await client.subscribe(f"s{n}", "PlanCancelled") for n in range(100)]
        before, polled, received = threading.active_count(), set(), []

        async def consume(subscription):
            async for event in subscription:
                received.append(event.plan_id)

        endless = [*map(consume, subscriptions), client.schedules.trigger(schedule.id, wait=True)]
        endless += [
            collect(client.schedules.events(schedule.id, follow=True)),
            collect(client.events(follow=True)),
        ]
        ending = [client.wait(queued, watch=lambda _, n=n: polled.add(n)) for n in range(200)]
        ending += [collect(client.events(queued, follow=True)) for _ in range(100)]
        ending += [collect(client.logs(queued, tenant="other", follow=True)) for _ in range(100)]
        endless, ending = asyncio.gather(*endless), asyncio.gather(*ending)
        await until(lambda: len(polled) == 200)

        assert (await client.cancel(held, wait=True)).status == "CANCELLED"
        await until(lambda: len(received) == 100)
        assert threading.active_count() - before <= 12
        assert not ending.done()

        await client.cancel(queued, wait=True)
        results = await ending
        assert not endless.done()
        endless.cancel()
        return results

    results = with_client(scenario)

    assert {view.status for view in results[:200]} == {"CANCELLED"}
    assert {events[-1].type for events in results[200:300]} == {"PlanCancelled"}


def test_cancelling_a_run_stops_its_worker_and_keeps_its_plan(client):
    async def scenario(mirror):
        seen = []

        async def watch(view):
            seen.append(view.status)

        run = asyncio.create_task(mirror.run(plan(LONG, name="slow"), watch=watch))
        await until(lambda: "RUNNING" in seen)
        assert workers()
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            await run
        assert not workers()

    with_client(scenario)

    assert client.status("slow").status == "RUNNING"


def test_a_cancelled_submit_that_has_begun_is_completed_first(client, monkeypatch):
    begun, may_go_on, enqueue = threading.Event(), threading.Event(), Actor.enqueue

    def slow_enqueue(*args, **keywords):
        begun.set()
        may_go_on.wait()
        return enqueue(*args, **keywords)

    monkeypatch.setattr(Actor, "enqueue", slow_enqueue)

    async def scenario(mirror):
        submit = asyncio.create_task(mirror.submit(plan(name="whole", tenants=300)))
        await until(begun.is_set)
        submit.cancel()
        asyncio.get_running_loop().call_later(0.05, may_go_on.set)
        with pytest.raises(asyncio.CancelledError):
            await submit
        assert len(client.tasks("whole")) == 300

    with_client(scenario)


def test_an_event_that_is_taken_as_its_reader_is_cancelled_comes_again(client, monkeypatch):
    taken, may_go_on, take = threading.Event(), threading.Event(), Mailbox.take

    def slow_take(*args):
        if isinstance(found := take(*args), Delivery):
            taken.set()
            may_go_on.wait()
        return found

    monkeypatch.setattr(Mailbox, "take", slow_take)

    async def scenario(mirror):
        events = await mirror.subscribe("reader", "PlanCancelled", timeout=10)
        plan_id = (await mirror.submit(plan(), hold=True)).id
        await mirror.cancel(plan_id, wait=True)
        reading = asyncio.ensure_future(anext(events))
        await until(taken.is_set)
        # AnyIO, and so FastAPI, cancels a task again and again.
        await until(lambda: not reading.cancel())
        may_go_on.set()
        assert (await anext(events)).plan_id == plan_id

    with_client(scenario)


@pytest.mark.parametrize("settings", [{"lease_seconds": 1}])
def test_an_asynchronous_handler_keeps_its_lease_and_fails_only_its_event(client):
    async def scenario(mirror):
        events = await mirror.subscribe("handler", "PlanCancelled", retry={"max_retries": 0}, timeout=0)
        rival = await mirror.subscribe("handler", "PlanCancelled", timeout=1.5)
        plan_id = (await mirror.submit(plan(), hold=True)).id
        await mirror.cancel(plan_id, wait=True)

        async def handler(event):
            raise ValueError(f"a rival got {await collect(rival)}")

        await events.run(handler)

    with_client(scenario)

    (letter,) = client.subscriptions.dead_letters("handler")
    assert (letter.code, letter.message) == ("HANDLER_FAILED", "ValueError('a rival got []')")


def test_errors_groups_and_the_trace_pass_through(redis_server, monkeypatch):
    provider = TracerProvider(shutdown_on_exit=False)
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: provider)

    async def scenario(client):
        with use_span(NonRecordingSpan(SpanContext(0xABC, 0xDEF, False, TraceFlags(1)))):
            submitted = await client.submit(plan())
        assert {int(event.trace_id, 16) async for event in client.events(submitted.id)} == {0xABC}
        assert await client.redis_url == redis_server.url
        with pytest.raises(WaitTimeout):
            await client.wait(submitted.id, timeout=0)
        with pytest.raises(NotFound):
            await collect(client.events("no-such-plan"))
        await client.schedules.add({**SCHEDULE, "plan": plan()})
        assert [view.status for view in await client.schedules.of_source("shop", 7).pause()] == ["PAUSED"]

    with_client(scenario)


def test_closing_ends_the_waits_that_are_open(redis_server):
    async def scenario(client):
        polled = []
        waiting = asyncio.create_task(client.wait((await client.submit(plan())).id, watch=polled.append))
        await until(lambda: polled)
        await client.close()
        with pytest.raises(ExecutorError, match="closed"):
            await waiting

    with_client(scenario)

    assert not [thread for thread in threading.enumerate() if thread.name.startswith("executor-poll")]


def test_a_method_that_drops_its_wait_is_not_taken_for_done(redis_server):
    async def scenario(client):
        plan_id = (await client.submit(plan())).id
        with pytest.raises(RuntimeError, match="must return the result of its wait"):
            await client._runner.call(lambda: [client._client.wait(plan_id)])

    with_client(scenario)
