"""A user's own Celery app on RabbitMQ."""

import json
import time
from contextlib import contextmanager
from pathlib import Path

import kombu
import pytest

from executor.broker.apps.app import CeleryApp
from executor.broker.apps.errors import AppError
from executor.doctor.celery_apps import check_celery_apps
from executor.settings import Settings
from executor.settings.celery_apps import CeleryAppSettings
from tests.support.celery_apps import (
    IN_DOUBT,
    RESULT,
    OnAnyBroker,
    Shop,
    before_each_publish,
    call,
    doomed_worker,
    ended_execution,
    following,
    freeze,
    play,
    rolled_back,
    scheduled,
    struck_while_sending,
    undoable,
    waits_for,
)
from tests.support.plans import plan, stage
from tests.support.rabbitmq import RabbitMQ
from tests.support.waiting import until


@pytest.fixture(scope="module")
def rabbitmq(tmp_path_factory):
    node = RabbitMQ(tmp_path_factory.mktemp("rabbitmq"))
    try:
        node.ready()
        yield node
    finally:
        node.teardown()


@pytest.fixture
def channel(rabbitmq):
    with kombu.Connection(rabbitmq.url) as connection:
        yield connection.channel()
        connection.channel().queue_delete("shop")


@pytest.fixture
def backend(start_redis):
    return start_redis().url


@pytest.fixture
def shop(rabbitmq, channel, backend, tmp_path):
    given = {"broker": rabbitmq.url, "backend": backend, "config": {"task_default_queue": "shop"}}
    shop = Shop(tmp_path, given, rabbitmq.address)
    yield shop
    shop.stop()


@pytest.fixture
def settings(shop):
    return {"celery": json.dumps({"shop": shop.settings})}


def declare(channel, **arguments):
    """Makes the queue as the app's worker would have, before it stopped."""
    channel.queue_declare("shop", durable=True, auto_delete=False, arguments=arguments)


def queued(channel):
    return channel.queue_declare("shop", passive=True).message_count


@contextmanager
def thawed_afterwards(rabbitmq):
    try:
        yield
    finally:
        rabbitmq.kill("SIGCONT")


class TestOnRabbitMQ(OnAnyBroker):
    pass


@pytest.mark.parametrize("config", [{"task_queue_max_priority": 9}, {"task_default_queue_type": "quorum"}])
def test_a_queue_with_arguments_that_executor_is_not_told_is_used_as_it_is(shop, bench, config):
    shop.start(config=config)

    assert play(bench, bench.submit(plan(stage("a", call())))).status == "COMPLETED"


def test_a_message_that_no_queue_takes_fails_its_step_and_makes_no_queue(shop, bench, channel):
    task = play(bench, bench.submit(undoable(call(wait=False), retry={"max_retries": 1, "delay": 0})))

    assert (task.failure.code, task.not_undone) == ("APP_UNAVAILABLE", [])
    assert f"the broker {shop.address} has no queue for messages to shop" in task.failure.message
    # This would fail if the queue had been declared with other arguments.
    declare(channel, **{"x-max-priority": 3})


def test_a_message_that_nobody_takes_says_so_and_expires(shop, bench, channel):
    declare(channel)
    waiting = f"a worker on the queue shop of {shop.address} to take shop.reindex"
    scheduled(bench.client, timeout=4)
    bench.client.schedules.trigger("it")
    plan_id = bench.submit(undoable(call(), timeout=5))

    with following(bench.client):
        play(bench, plan_id, waits_for(waiting))
        until(lambda: waiting in str(bench.client.schedules.get("it").waiting_for))
        failure, execution = play(bench, plan_id).failure, ended_execution(bench.client)

    for message in (failure.message, execution.error):
        assert "o worker took shop.reindex from the queue shop" in message
        assert message.endswith(f"Is one running on {shop.address}?")
    assert rolled_back(bench, plan_id).not_undone == []
    until(lambda: queued(channel) == 0)


@pytest.mark.parametrize("force", [False, True])
def test_a_rollback_waits_for_an_untaken_message_to_expire_or_lists_it(bench, channel, force):
    declare(channel)
    plan_id = bench.ended(undoable(call(), timeout=60 if force else 3))

    bench.client.rollback(plan_id)
    play(bench, plan_id, waits_for("or its message to expire"))
    assert (queued(channel), bench.calls) == (1, [])
    if force:
        bench.client.rollback(plan_id, force=True)

    task = play(bench, plan_id)
    assert (task.status, task.not_undone) == ("ROLLED_BACK", [IN_DOUBT] * force)


def test_a_message_behind_others_is_revoked_and_never_runs(shop, bench, channel):
    theirs = shop.start(config={"worker_prefetch_multiplier": 1, "task_acks_late": True}, concurrency=1)
    bench.ended(plan(stage("a", call("hold"))))
    until(lambda: shop.runs)
    behind = bench.ended({**undoable(call()), "tenants": ["t1"]})

    bench.client.rollback(behind)
    play(bench, behind, waits_for("a worker to report"))
    assert queued(channel) == 1
    shop.let_go()

    assert play(bench, behind).not_undone == []
    assert "Discarding revoked task" in theirs.logs()
    assert [run["tenant"] for run in shop.runs] == ["t0"]


def test_a_worker_killed_before_its_publish_loses_no_task(shop, client, bench, start_worker):
    shop.start()
    plan_id = struck_while_sending(client, doomed_worker(start_worker, "SIGKILL before"))

    assert (play(bench, plan_id).status, len(shop.runs)) == ("COMPLETED", 1)
    # Nothing shows that the first message was never sent.
    assert rolled_back(bench, plan_id).not_undone == [IN_DOUBT]


def test_a_frozen_workers_late_message_is_listed_and_discarded(shop, client, bench, start_worker):
    theirs, frozen = shop.start(), doomed_worker(start_worker, "SIGSTOP before")
    plan_id = struck_while_sending(client, frozen)
    assert play(bench, plan_id).status == "COMPLETED"
    assert rolled_back(bench, plan_id).not_undone == [IN_DOUBT]

    frozen.kill("SIGCONT")

    until(lambda: "Discarding revoked task" in theirs.logs())
    assert len(shop.runs) == 1


@pytest.mark.parametrize(("moment", "retries"), [("before", 1), ("after", 0)])
def test_a_relay_killed_at_its_publish_sends_no_attempt_twice(shop, client, start_worker, moment, retries):
    shop.start()
    doomed = doomed_worker(start_worker, f"SIGKILL {moment}")
    scheduled(client, retry={"max_retries": 1, "delay": 0})
    client.schedules.trigger("it")
    doomed.process.wait(60)
    assert Path("struck").exists()

    with following(client):
        execution = ended_execution(client)

    assert (execution.status, execution.retry_count, len(shop.runs)) == ("SUCCESS", retries, 1)


def test_a_publish_that_is_not_confirmed_is_not_repeated_while_it_may_be_queued(
    shop, bench, rabbitmq, channel
):
    declare(channel)
    plan_id = bench.submit(undoable(call()))
    with thawed_afterwards(rabbitmq), before_each_publish(lambda: freeze(rabbitmq)):
        began = time.monotonic()
        play(bench, plan_id, waits_for("the app shop (the broker"))
        assert time.monotonic() - began < 30
    until(lambda: queued(channel) == 1)

    play(bench, plan_id, waits_for("to take shop.reindex"))
    shop.start()
    until(lambda: shop.runs)

    assert (play(bench, plan_id).status, len(shop.runs)) == ("COMPLETED", 1)
    assert rolled_back(bench, plan_id).not_undone == []


class TestWithResultsInPostgreSQL:
    @pytest.fixture
    def backend(self, database):
        return database.replace("postgresql://", "db+postgresql+psycopg://")

    def test_a_result_is_read_and_the_doctor_reaches_both_servers(self, shop, client, postgres_server):
        shop.start()
        scheduled(client)

        assert client.schedules.trigger("it", wait=True, timeout=30).result == RESULT
        (finding,) = until(lambda: [each for each in check_celery_apps(Settings()) if each.status == "ok"])
        assert finding.message.startswith(
            f"workers on {shop.address} take shop; results are in db+postgresql"
        )
        assert postgres_server.password not in finding.message


def test_a_wrong_password_is_reported_without_being_shown(rabbitmq):
    app = CeleryApp("shop", CeleryAppSettings(broker=rabbitmq.url.replace(rabbitmq.password, "hunter2")))

    with pytest.raises(AppError, match="ACCESS_REFUSED") as refused, app.session():
        pass

    assert "hunter2" not in str(refused.value)
