"""Runs a user's own Celery app beside Executor, and has the tests that must pass on any broker."""

import gc
import json
from contextlib import contextmanager

import psutil
from celery.signals import before_task_publish

from executor.broker.apps.app import CeleryApp
from executor.broker.calls import Sent
from executor.engine import upkeep
from executor.engine.upkeep.service import ServiceThread
from executor.settings.celery_apps import CeleryAppSettings
from tests.support.bench import probe
from tests.support.plans import NOTHING, plan, stage
from tests.support.processes import WITH_OWN_CODE, Worker
from tests.support.schedules import YEARLY
from tests.support.waiting import until
from workers.services.execution_follower import execution_follower

RESULT = {"tenant": "t0", "price": "1.10", "day": "2030-01-02"}
IN_DOUBT = "a: the Celery task shop.reindex may still take effect"


def call(task="reindex", **keys):
    return {"type": "celery_task", "app": "shop", "name": f"shop.{task}", "args": ["{{ tenant.id }}"], **keys}


def undoable(step, **keys):
    return plan(stage("a", step, rollback=[probe("undo")], **keys))


def scheduled(client, task="reindex", keys=(), **others):
    task = {"app": "shop", "name": f"shop.{task}", "args": ["t0"], **dict(keys)}
    client.schedules.add({"name": "it", "cron": YEARLY, "task": task, "retry": {"max_retries": 0}, **others})


def ended_execution(client):
    return until(lambda: next((each for each in client.schedules.history("it") if each.status.ended), None))


@contextmanager
def following(client):
    """Follows the executions as a worker does, but in this process."""
    thread = ServiceThread(execution_follower(client._engine))
    thread.start()
    try:
        yield
    finally:
        thread.stop()
        thread.join()


def play(bench, plan_id, condition=lambda task: task.status.ended):
    """Does the workers' work, in real time, until the plan's Task meets the condition. Returns that Task."""

    def met():
        bench.serve()
        upkeep.recover(bench.engine)
        for message in bench.take():
            bench.run(message)
        return condition(task := bench.task(plan_id)) and task

    return until(met)


def rolled_back(bench, plan_id):
    bench.client.rollback(plan_id)
    return play(bench, plan_id, lambda task: task.status == "ROLLED_BACK")


def freeze(server):
    server.kill("SIGSTOP")
    leader = psutil.Process(server.process.pid)
    until(lambda: all(each.status() == "stopped" for each in [leader, *leader.children()]))


def waits_for(text):
    return lambda task: text in (task.waiting_for or "")


class Shop:
    """The app `shop`. `settings` is its entry in Executor's, and `address` its broker without a password."""

    def __init__(self, folder, settings, address):
        self.folder, self.settings, self.address, self._workers = folder, settings, address, []

    def start(self, *options, config=(), pool="threads", concurrency=2):
        """Starts a worker of the app. `config` has the settings that Executor is not told."""
        given = {**self.settings, "config": {**self.settings["config"], **dict(config)}}
        env = {"SHOP": json.dumps(given), "PYTHONPATH": WITH_OWN_CODE["PYTHONPATH"]}
        keys = {"pool": pool, "concurrency": concurrency, "env": env, "app": "tests.support.user_app"}
        self._workers.append(worker := Worker(self.folder, *options, **keys))
        worker.ready()
        return worker

    @property
    def runs(self):
        file = self.folder / "runs"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    def let_go(self):
        (self.folder / "go").touch()

    def stop(self):
        for worker in self._workers:
            worker.teardown()
            print(worker.logs()[-3000:])


@contextmanager
def before_each_publish(act):
    def receiver(**_):
        act()

    before_task_publish.connect(receiver)
    try:
        yield
    finally:
        before_task_publish.disconnect(receiver)


def doomed_worker(start_worker, fault):
    env = {**WITH_OWN_CODE, "EXECUTOR_INCLUDE": "tests.support.publish_faults", "FAULT": fault}
    return start_worker(env={**env, "EXECUTOR_LEASE_SECONDS": "1"}, concurrency=1)


def struck_while_sending(client, doomed):
    """Returns the id of a plan whose step the doomed worker has begun to send."""
    plan_id = client.submit(plan(stage("a", call(), rollback=[NOTHING]))).id
    until((doomed.folder / "struck").exists)
    return plan_id


class OnAnyBroker:
    """A subclass's module provides the fixture `shop`, whose default queue is `shop`."""

    def test_steps_and_schedules_get_results_and_errors_from_the_apps_worker(self, shop, bench, redis):
        shop.start()
        write = {"type": "redis_write", "key": "seen", "value": "{{ steps.it.result }}"}
        plan_id = bench.submit(plan(stage("a", call(id="it"), write), stage("b", call("jam"))))

        failure = play(bench, plan_id).failure

        assert json.loads(redis.get("seen")) == RESULT
        assert (failure.stage, failure.code) == ("b", "TASK_FAILED")
        assert failure.message.endswith("ValueError: t0 is jammed")

        scheduled(bench.client, payload={"n": 1})
        execution = bench.client.schedules.trigger("it", wait=True, timeout=30)

        assert (execution.status, execution.result) == ("SUCCESS", RESULT)
        assert [(run["key"], run["payload"]) for run in shop.runs] == [
            (f"{plan_id}-0-0-0-0", None),
            (execution.id, {"n": 1}),
        ]

    def test_no_connection_to_the_broker_is_left_for_the_garbage_collector(self, shop):
        app, process = CeleryApp("shop", CeleryAppSettings(**shop.settings)), psutil.Process()
        gc.collect()
        gc.disable()
        try:
            before = process.num_fds()
            for _ in range(10):
                app.find(Sent("id", "shop", None, None), 0)
            assert process.num_fds() - before < 10
        finally:
            gc.enable()

    def test_a_rollback_waits_for_the_running_task_and_keeps_the_next_from_starting(self, shop, bench):
        theirs = shop.start(pool="prefork", concurrency=1)
        running = bench.ended(undoable(call("hold")))
        until(lambda: shop.runs)
        behind = bench.ended({**undoable(call()), "tenants": ["t1"]})
        until(lambda: "Task shop.reindex" in theirs.logs())

        for plan_id in (running, behind):
            bench.client.rollback(plan_id)
        for plan_id in (running, behind):
            play(bench, plan_id, waits_for("to end"))
        assert bench.calls == []
        shop.let_go()

        for plan_id in (running, behind):
            task = play(bench, plan_id)
            assert (task.status, task.not_undone) == ("ROLLED_BACK", [])
        assert [run["tenant"] for run in shop.runs] == ["t0"]

    def test_a_worker_killed_after_its_publish_is_not_followed_by_a_second_message(
        self, shop, client, bench, start_worker
    ):
        shop.start()
        plan_id = struck_while_sending(client, doomed_worker(start_worker, "SIGKILL after"))

        assert (play(bench, plan_id).status, len(shop.runs)) == ("COMPLETED", 1)
        assert rolled_back(bench, plan_id).not_undone == []
