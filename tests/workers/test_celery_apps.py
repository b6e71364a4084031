"""A user's own Celery app, whose broker and backend are two databases of another Redis."""

import json
import logging
import pickle
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import Mock

import celery
import pytest
from redis import Redis

from executor import Client
from executor.broker.apps.app import CeleryApp
from executor.broker.apps.errors import AppError, Unconfirmed
from executor.broker.apps.results import AppResults
from executor.broker.apps.session import Session
from executor.doctor.celery_apps import check_celery_apps
from executor.domain.errors import InvalidPlan, InvalidSchedule
from executor.schedules.tick import tick
from executor.settings import Settings
from executor.settings.celery_apps import CeleryAppSettings
from tests.support.bench import probe
from tests.support.celery_apps import (
    IN_DOUBT,
    RESULT,
    OnAnyBroker,
    Shop,
    before_each_publish,
    call,
    ended_execution,
    following,
    freeze,
    play,
    scheduled,
    undoable,
    waits_for,
)
from tests.support.plans import plan, stage
from tests.support.processes import Beat, unused_port
from tests.support.schedules import EVERY_SECOND, TASK, YEARLY
from tests.support.waiting import until

PASSWORD = "hunter2"
CONFIG = {
    "task_default_queue": "shop",
    "broker_transport_options": {"sep": ":", "global_keyprefix": "theirs/"},
}


@pytest.fixture
def server(start_redis):
    return start_redis("--requirepass", PASSWORD)


@pytest.fixture
def queue(server):
    """Returns the messages in one of the app's queues."""
    with Redis("127.0.0.1", server.port, 3, PASSWORD) as broker:
        yield lambda name="shop": [json.loads(text) for text in broker.lrange(f"theirs/{name}", 0, -1)]


@pytest.fixture
def changes():
    """Parametrize this to change the app's settings."""
    return {}


@pytest.fixture
def shop(server, tmp_path, changes):
    url = f"redis://:{PASSWORD}@127.0.0.1:{server.port}"
    config = CONFIG | changes.get("config", {})
    given = {"broker": f"{url}/3", "backend": f"{url}/4", **changes, "config": config}
    shop = Shop(tmp_path, given, f"redis://127.0.0.1:{server.port}/3")
    yield shop
    shop.stop()


@pytest.fixture
def settings(shop):
    down = f"redis://:{PASSWORD}@127.0.0.1:{unused_port()}"
    apps = {
        "shop": shop.settings,
        "mute": {"broker": shop.settings["broker"], "config": CONFIG},
        "rpc": {"broker": shop.settings["broker"], "backend": "rpc://"},
        "down": {"broker": down, "backend": down},
    }
    return {"celery": json.dumps(apps), "allowed_tasks": "shop.*"}


class TestOnRedis(OnAnyBroker):
    pass


@pytest.mark.parametrize("changes", [{"config": {"task_routes": {"shop.Re*": {"queue": "search"}}}}])
def test_the_apps_routes_apply_and_the_hosts_celery_does_not(bench, queue, server, monkeypatch):
    elsewhere = f"redis://127.0.0.1:{unused_port()}"
    for name in ("BROKER_URL", "BROKER_WRITE_URL", "BROKER_READ_URL", "RESULT_BACKEND"):
        monkeypatch.setenv(f"CELERY_{name}", elsewhere)
    monkeypatch.setenv("CELERY_CONFIG_MODULE", "no_such_module")
    current = celery.current_app._get_current_object()
    steps = [call("Reindex"), call("Reindex", queue="urgent"), call("other")]

    for number, step in enumerate(steps):
        plan_id = bench.ended(plan(stage("a", step), tenants=[f"t{number}"]))
    play(bench, plan_id, waits_for("to take"))

    assert [len(queue(name)) for name in ("search", "urgent", "shop")] == [1, 1, 1]
    assert celery.current_app._get_current_object() is current
    with Redis("127.0.0.1", server.port, password=PASSWORD) as theirs:
        assert theirs.pubsub_channels() == []


@pytest.mark.parametrize("app", ["shop", None])
def test_a_message_that_nobody_takes_names_its_queue_and_broker(bench, shop, queue, redis_server, app):
    broker = shop.address if app else redis_server.url
    waiting = f"a worker on the queue shop of {broker} to take shop.reindex"
    question = f"Is one running on {broker}?"
    question += "" if app else " If its workers use another broker, name their Celery app with `app`."
    scheduled(bench.client, keys={"app": app, "queue": "shop"}, timeout=3)
    bench.client.schedules.trigger("it")
    plan_id = bench.submit(undoable(call(app=app, queue="shop"), timeout=4))

    with following(bench.client):
        play(bench, plan_id, waits_for(waiting))
        until(lambda: waiting in str(bench.client.schedules.get("it").waiting_for))
        failure, execution = play(bench, plan_id).failure, ended_execution(bench.client)

    assert failure.code == "STAGE_TIMEOUT"
    assert failure.message.startswith("No worker took shop.reindex from the queue shop within ")
    assert failure.message.endswith(question)
    assert (
        execution.error == f"timed out after 3s: no worker took shop.reindex from the queue shop. {question}"
    )
    assert (queue(), bench.redis.llen("shop"), bench.task(plan_id).not_undone) == ([], 0, [])


def test_an_app_may_share_executors_broker_and_have_its_own_backend(
    shop, redis_server, start_worker, monkeypatch
):
    shop.settings |= {"broker": redis_server.url, "config": {"task_default_queue": "shop"}}
    monkeypatch.setenv("EXECUTOR_CELERY", json.dumps({"shop": shop.settings}))
    start_worker(pool="prefork", concurrency=2)
    shop.start()

    with Client() as client:
        assert client.wait(client.submit(plan(stage("a", call()), tenants=6)).id, 60).status == "COMPLETED"
    assert sorted(run["tenant"] for run in shop.runs) == [f"t{number}" for number in range(6)]


def test_a_result_that_stays_away_from_executors_redis_points_to_app(bench, redis):
    plan_id = bench.ended(undoable(call(app=None, queue="shop")))
    assert redis.rpop("shop")

    for _ in range(10):
        bench.wake()
        bench.drain()

    assert "(another backend needs `app`)" in play(bench, plan_id, waits_for("a result")).waiting_for


@pytest.mark.parametrize("app", ["shop", None])
def test_a_worker_that_comes_after_the_time_out_still_says_that_nobody_took_the_message(bench, app):
    plan_id = bench.ended(undoable(call(app=app, queue="shop"), timeout=1))
    (record,) = bench.engine.tasks.read([f"{plan_id}-0"])
    until(lambda: bench.system.connection.now() > record.task.current.deadline)

    assert play(bench, plan_id).failure.message.startswith("No worker took shop.reindex from the queue shop")


def test_a_cancel_takes_the_message_out_of_the_apps_queue(bench, queue):
    plan_id = bench.ended(undoable(call()))
    assert len(queue()) == 1

    bench.client.cancel(plan_id)

    task = play(bench, plan_id)
    assert (task.status, task.not_undone, queue()) == ("CANCELLED", [], [])


def test_nothing_is_sent_after_a_cancel(bench, queue):
    plan_id = bench.submit(plan(stage("a", probe("first"), call())))
    bench.once("first", lambda: bench.client.cancel(plan_id))

    assert (play(bench, plan_id).status, queue()) == ("CANCELLED", [])


@pytest.mark.parametrize("app", ["mute", None])
def test_a_task_that_is_not_awaited_never_expires_and_is_listed_by_a_rollback(bench, queue, redis, app):
    step = call(app=app, queue="shop", wait=False)
    plan_id = bench.ended(plan(stage("a", step, probe("next"), rollback=[probe("undo")])))
    scheduled(bench.client, keys={"app": app, "queue": "shop", "wait": False})

    assert bench.client.schedules.trigger("it", wait=True, timeout=30).status == "SUCCESS"
    assert bench.status(plan_id) == "COMPLETED"
    messages = queue() if app else map(json.loads, redis.lrange("shop", 0, -1))
    assert [message["headers"]["expires"] for message in messages] == [None, None]

    bench.client.rollback(plan_id)
    assert play(bench, plan_id).not_undone == [IN_DOUBT]
    assert bench.client.replay(plan_id).differences == []


def test_a_broker_that_is_down_fails_the_step_with_nothing_to_undo(bench, caplog):
    caplog.set_level(logging.DEBUG)
    plan_id = bench.submit(undoable(call(app="down"), retry={"max_retries": 1, "delay": 0}))
    scheduled(bench.client, keys={"app": "down"})

    task, execution = play(bench, plan_id), bench.client.schedules.trigger("it", wait=True, timeout=30)

    assert (task.failure.code, task.not_undone, execution.status) == ("APP_UNAVAILABLE", [], "FAILED")
    for message in (task.failure.message, execution.error):
        assert message.startswith("shop.reindex was not sent: the broker redis://127.0.0.1:")
        assert PASSWORD not in message + caplog.text


@pytest.mark.parametrize(
    "changes", [{"config": {"task_routes": {"*": {"exchange": "x", "routing_key": "y"}}}}]
)
def test_a_message_to_an_exchange_without_a_queue_is_not_lost_silently(bench):
    task = play(bench, bench.submit(undoable(call(wait=False), retry={"max_retries": 0})))

    assert (task.status, task.not_undone) == ("FAILED", [])
    assert "has no queue for messages to y" in task.failure.message


IMPATIENT = {"broker_transport_options": {**CONFIG["broker_transport_options"], "socket_timeout": 0.3}}


@pytest.mark.parametrize("changes", [{"config": {**IMPATIENT, "redis_socket_timeout": 0.3}}])
def test_a_publish_that_gets_no_answer_is_found_and_not_repeated(bench, server, queue):
    plan_id = bench.submit(undoable(call()))
    with before_each_publish(lambda: freeze(server)):
        play(bench, plan_id, waits_for("the app shop (the broker"))
    server.kill("SIGCONT")

    play(bench, plan_id, waits_for("to take shop.reindex"))

    assert len(queue()) == 1
    bench.client.cancel(plan_id)
    assert (play(bench, plan_id).not_undone, queue()) == ([], [])


def test_a_task_that_no_worker_reports_is_listed_at_the_time_out(bench, server):
    plan_id = bench.ended(undoable(call(), timeout=2))
    with Redis("127.0.0.1", server.port, 3, PASSWORD) as broker:
        assert broker.rpop("theirs/shop")

    bench.client.rollback(plan_id)

    task = play(bench, plan_id)
    assert (task.status, task.not_undone, bench.ran()) == ("ROLLED_BACK", [IN_DOUBT], ["undo"])


def test_a_running_task_keeps_its_tenant_while_only_the_backend_is_down(bench, shop, monkeypatch):
    shop.start()
    plan_id = bench.ended(undoable(call("hold"), timeout=3))
    until(lambda: shop.runs)
    (record,) = bench.engine.tasks.read([f"{plan_id}-0"])

    with monkeypatch.context() as patch:
        patch.setattr(AppResults, "outcome", Mock(side_effect=ConnectionError))
        until(lambda: bench.system.connection.now() > record.task.current.deadline)
        task = play(bench, plan_id, lambda task: task.status.ended or waits_for("to end")(task))

    assert task.status == "RUNNING"
    shop.let_go()
    assert play(bench, plan_id).not_undone == []


def test_an_unconfirmed_firing_ends_with_its_result_while_only_the_broker_is_down(
    client, server, monkeypatch
):
    def publish_and_go_down(_session, call, _sent):
        monkeypatch.setattr(Session, "connect", Mock(side_effect=AppError("the broker is down")))
        with Redis("127.0.0.1", server.port, 4, PASSWORD) as backend:
            backend.set(f"celery-task-meta-{call.id}", json.dumps({"status": "SUCCESS", "result": 7}))
        raise Unconfirmed

    monkeypatch.setattr(Session, "publish", publish_and_go_down)
    scheduled(client, timeout=10)

    execution = client.schedules.trigger("it", wait=True, timeout=30)

    assert (execution.status, execution.result) == ("SUCCESS", 7)


def test_beats_send_each_firing_once_and_a_frozen_broker_delays_no_other(
    client, queue, start_redis, monkeypatch, shop, tmp_path
):
    frozen = start_redis()
    freeze(frozen)
    apps = {"shop": shop.settings, "frozen": {"broker": frozen.url, "backend": frozen.url}}
    monkeypatch.setenv("EXECUTOR_CELERY", json.dumps(apps))
    beats = [Beat(tmp_path), Beat(tmp_path)]
    try:
        for beat in beats:
            beat.ready()
        with Client() as own:
            for app in apps:
                task = {**TASK, "app": app, "wait": False}
                own.schedules.add(
                    {"name": app, "cron": EVERY_SECOND, "task": task, "overlap": "allow", "max_executions": 3}
                )
        until(lambda: client.schedules.get("shop").status == "COMPLETED")
    finally:
        for beat in beats:
            beat.teardown()

    history = client.schedules.history("shop")
    assert [message["headers"]["id"] for message in queue()] == [execution.celery_id for execution in history]
    # The frozen broker takes five seconds to time out.
    for execution in history:
        ended_at = execution.started_at + timedelta(milliseconds=execution.duration_ms)
        assert (execution.status, (ended_at - execution.scheduled_for).total_seconds() < 4) == (
            "SUCCESS",
            True,
        )


def test_a_firing_that_no_relay_sends_says_so_and_is_not_sent_late(client, queue, redis):
    scheduled(client, timeout=2)
    client.schedules.trigger("it")
    until(lambda: "to send its task to the app shop" in client.schedules.get("it").waiting_for)

    until(lambda: tick(client._engine, firing=False) == 0 and client.schedules.get("it").last_status)

    assert "Does one have the app shop in its settings?" in ended_execution(client).error
    assert (redis.exists("executor:schedules:calls:shop"), queue()) == (0, [])


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"app": "shp"}, "no app is named 'shp' in the settings; did you mean 'shop'?"),
        ({"app": "mute"}, "the app 'mute' has no `backend`; give it a Redis or a database"),
        ({"app": "rpc"}, "whose results reach only the process that sent the task"),
        ({"name": "billing.charge"}, "'billing.charge' is not among allowed_tasks"),
    ],
)
@pytest.mark.parametrize("known_to", ["the submitter", "the workers"])
def test_a_task_that_cannot_work_is_refused(client, monkeypatch, keys, problem, known_to):
    if known_to == "the workers":
        client._system.get().register_capabilities(replace=True)
        monkeypatch.delenv("EXECUTOR_CELERY")
    with Client() as submitter:
        with pytest.raises(InvalidPlan) as invalid_plan:
            submitter.submit(plan(stage("a", call(**keys))))
        with pytest.raises(InvalidSchedule) as invalid_schedule:
            submitter.schedules.add({"name": "it", "cron": YEARLY, "task": {**TASK, "app": "shop", **keys}})

    assert problem in str(invalid_plan.value)
    assert problem in str(invalid_schedule.value)
    assert PASSWORD not in json.dumps(client._system.get().capabilities())


def test_a_diff_shows_the_app(client):
    shown = client.diff(plan(stage("a", call(), call(queue="urgent")))).model_dump_json()

    assert "shop.reindex (app shop)" in shown
    assert "shop.reindex on urgent (app shop)" in shown


@pytest.mark.parametrize("changes", [{"backend": "db+sqlite:///results.db", "config": {"task_routs": {}}}])
def test_results_come_from_a_database_and_the_doctor_reaches_each_app(bench, shop):
    def findings():
        return {finding.check: finding for finding in check_celery_apps(Settings())}

    before, plan_id = findings(), bench.submit(plan(stage("a", call()), stage("b", call("jam"))))
    play(bench, plan_id, waits_for("to take"))
    shop.start()

    assert play(bench, plan_id).failure.message.endswith("ValueError: t0 is jammed")
    scheduled(bench.client)
    assert bench.client.schedules.trigger("it", wait=True, timeout=30).result == RESULT
    assert before["app shop"].message == (
        f"none of its workers answers on {shop.address}; "
        "db+sqlite:///results.db has no table of results yet; "
        "Celery has no setting `task_routs`, did you mean 'task_routes'?"
    )
    after = until(lambda: "take shop" in (now := findings())["app shop"].message and now)
    assert [after[f"app {name}"].status for name in ("shop", "mute", "down")] == ["warning", "ok", "fault"]
    assert after["app shop"].message.startswith(f"workers on {shop.address} take shop; results are in")
    assert PASSWORD not in str(after)


def test_an_older_celerys_pickled_result_is_read_only_if_it_is_plain_data(shop):
    done = datetime(2030, 1, 2, tzinfo=UTC)
    with closing(sqlite3.connect("old.db")) as database, database:
        database.execute("CREATE TABLE results (task_id, status, result, date_done)")
        rows = [("plain", {"at": done}), ("object", Path("somewhere"))]
        database.executemany(
            "INSERT INTO results VALUES (?, 'SUCCESS', ?, '2030-01-02 00:00:00')",
            [(id, pickle.dumps(result)) for id, result in rows],
        )
    given = {"backend": "db+sqlite:///old.db", "config": {"database_table_names": {"task": "results"}}}
    app = CeleryApp("shop", CeleryAppSettings(**shop.settings | given))

    plain = app.outcome("plain")

    assert (plain.result, plain.at) == ({"at": "2030-01-02T00:00:00Z"}, done.timestamp() * 1000)
    with pytest.raises(AppError, match="it has a pickled pathlib"):
        app.outcome("object")
