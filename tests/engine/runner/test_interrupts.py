"""A terminate or a lost lease stops a custom step, whatever the step catches and wherever it runs."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.pool import ThreadPool

import pytest

from executor import Step, step
from executor.engine import upkeep
from executor.engine.runner import leases
from executor.steps.custom import registry
from tests.support.plans import plan, stage
from tests.support.waiting import until


@pytest.fixture(autouse=True)
def _quick_renewals(monkeypatch):
    monkeypatch.setattr(leases, "_RENEW_SECONDS", 0.02)


def swallowing_errors(call):
    def once():
        with suppress(Exception):
            call()

    until(once, timeout=5, what="an interrupt")


def in_a_thread_pool_executor(call):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(swallowing_errors, call).result()


def in_a_multiprocessing_thread_pool(call):
    with ThreadPool(1) as pool:
        pool.apply_async(until, [lambda: call() and False, 5]).get(timeout=5)


def in_a_coroutine(call):
    asyncio.run(asyncio.to_thread(swallowing_errors, call))


def in_a_task_group(call):
    async def work():
        swallowing_errors(call)

    async def main():
        async with asyncio.TaskGroup() as group:
            group.create_task(work())

    asyncio.run(main())


WAYS = [
    swallowing_errors,
    in_a_thread_pool_executor,
    in_a_multiprocessing_thread_pool,
    in_a_coroutine,
    in_a_task_group,
]


@pytest.fixture
def run_step(bench, monkeypatch):
    """Runs a stage whose one custom step calls `body`. Returns the stage's outcome and its Task."""
    monkeypatch.setattr(registry, "_registered", {})

    def run(body):
        @step("stubborn")
        class Stubborn(Step):
            def run(self, context):
                body(context, message)

        plan_id = bench.submit(plan(stage("a", {"type": "stubborn"})))
        (message,) = bench.take()
        return bench.run(message), bench.task(plan_id)

    return run


@pytest.mark.parametrize(("way", "callback"), [*((way, "time_left") for way in WAYS), (WAYS[0], "save")])
def test_a_terminate_stops_a_custom_step(bench, run_step, caplog, way, callback):
    def body(context, message):
        bench.client.cancel(message.plan_id, terminate=True)
        upkeep.advance_plans(bench.engine)
        way(getattr(context, callback))

    outcome, task = run_step(body)

    assert (outcome, task.status, task.failure) == ("cancelled", "CANCELLED", None)
    assert "crashed" not in caplog.text


@pytest.mark.parametrize("way", WAYS)
def test_a_lost_lease_stops_a_custom_step(bench, run_step, caplog, way):
    def body(context, message):
        bench.expire_lease(message)
        way(context.save)

    outcome, task = run_step(body)

    assert (outcome, task.status, task.failure) == ("abandoned", "RUNNING", None)
    assert "crashed" not in caplog.text


def test_a_steps_own_group_of_errors_is_a_crash(run_step):
    def body(context, message):
        raise ExceptionGroup("both", [ValueError(), KeyError()])

    outcome, task = run_step(body)

    assert (outcome, task.failure.code) == ("failed", "STEP_CRASHED")
