"""What the scripts push and publish, beside what stock Celery and kombu do."""

import json
from base64 import b64decode

import pytest
from celery import Celery, chain, group

from executor.broker.results import Results
from tests.support.plans import plan, stage
from tests.support.schedules import messages
from tests.support.waiting import until

QUEUE = "executor.stages"
STAGES = ("switch", "verify", "report")


@pytest.fixture
def stock(redis_server):
    with Celery(broker=redis_server.url, set_as_current=False) as app:
        app.conf.task_send_sent_event = True
        yield app


@pytest.fixture
def next_event(redis):
    with redis.pubsub(ignore_subscribe_messages=True) as events:
        events.psubscribe("*task.sent")
        assert events.parse_response()

        def read():
            heard = until(events.get_message)
            envelope = json.loads(heard["data"])
            return {**envelope, "channel": heard["channel"], "body": json.loads(b64decode(envelope["body"]))}

        yield read


def send_as_a_canvas(app, submitted):
    task_id, about = f"{submitted.id}-0", f"tenant t0, plan {submitted.name}"
    links = [
        app.signature("executor.run_stage", (task_id, at, 1), immutable=True).set(
            task_id=f"{task_id}-{at}-1", queue=QUEUE, shadow=name, argsrepr=about
        )
        for at, name in enumerate(STAGES)
    ]
    group([chain(links, app=app)], app=app).apply_async()


def test_a_chain_is_what_a_canvas_would_send(client, redis, stock):
    send_as_a_canvas(stock, client.submit(plan(*map(stage, STAGES))))

    ours, theirs = messages(redis, QUEUE)
    for message in (ours, theirs):
        last, second = (link["options"] for link in message["body"][2]["chain"])
        del last["group_id"], message["properties"]["delivery_tag"]
        # Only the RPC result store needs `reply_to`.
        for options in (last, second, message["properties"]):
            options.pop("reply_to", None)
        assert not message["headers"].pop("ignore_result")
    # Celery repeats this from the headers, where its workers read it.
    del theirs["properties"]["argsrepr"]
    assert ours == theirs


def test_a_stage_is_announced_as_celery_would_announce_it(client, stock, next_event):
    send_as_a_canvas(stock, client.submit(plan(*map(stage, STAGES))))

    ours, theirs = next_event(), next_event()
    assert ours["body"]["timestamp"] == pytest.approx(theirs["body"]["timestamp"], abs=60)
    assert (ours["body"].pop("name"), theirs["body"].pop("name")) == ("switch", "executor.run_stage")
    for event in (ours, theirs):
        del event["body"]["timestamp"], event["body"]["clock"], event["properties"]["delivery_tag"]
    assert ours == theirs


def test_a_recall_asks_the_workers_with_the_fields_that_celery_would_send(bench, redis, stock):
    with redis.pubsub(ignore_subscribe_messages=True) as commands:
        commands.psubscribe("*celery.pidbox")
        assert commands.parse_response()
        Results(bench.system.connection).recall("call-1", "shop")
        stock.control.inspect(timeout=0.01).query_task("call-1")
        envelopes = [json.loads(until(commands.get_message)["data"]) for _ in range(2)]

    ours, theirs = (json.loads(b64decode(envelope["body"])) for envelope in envelopes)
    # Only a command that chooses its workers by a pattern needs these two.
    assert ours.keys() == theirs.keys() - {"pattern", "matcher"}
    assert (ours["method"], ours["arguments"]) == (theirs["method"], theirs["arguments"])
