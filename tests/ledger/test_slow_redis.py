"""A Redis whose answers, or whose requests, come late or not at all."""

import json
import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from executor.domain.errors import Unreachable
from tests.support.plans import plan, stage


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


@pytest.fixture
def settings(listener):
    url = f"redis://127.0.0.1:{listener.getsockname()[1]}/0?socket_timeout=1"
    return {"connections": json.dumps({"c": url})}


def test_a_write_that_its_client_has_given_up_on_does_not_land(bench, redis, redis_server, listener):
    release, answered = threading.Event(), threading.Event()

    def relay(source, sink, held):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                if b"function leave_receipt" in data:
                    release.wait(60)
                    held.set()
                elif held.is_set():
                    answered.set()
                sink.sendall(data)

    def serve():
        with suppress(OSError):
            while True:
                near, held = listener.accept()[0], threading.Event()
                far = socket.create_connection(("127.0.0.1", urlsplit(redis_server.url).port))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=relay, args=(*ends, held), daemon=True).start()

    redis.set("k", "old")
    write = {"type": "redis_write", "connection": "c", "key": "k", "value": "new"}
    threading.Thread(target=serve, daemon=True).start()
    plan_id = bench.ended(plan(stage("a", write), retry={"max_retries": 0}, on_failure="rollback"))
    release.set()

    assert answered.wait(30)
    assert (bench.task(plan_id).status, redis.get("k")) == ("ROLLED_BACK", "old")


def test_a_commit_that_is_sent_again_keeps_one_copy_of_a_large_entry(bench, redis, monkeypatch):
    connection, losses = bench.system.connection, [True] * 2
    run = connection.run

    def losing_replies(name, /, *arguments, **input):
        answer = run(name, *arguments, **input)
        if name == "ledger/task/commit" and b'"journal"' in arguments[0] and losses and losses.pop():
            raise Unreachable("the reply was lost")
        return answer

    monkeypatch.setattr(connection, "run", losing_replies)
    redis.set("k", "x" * 100_000)

    plan_id = bench.ended(plan(stage("a", {"type": "redis_write", "key": "k", "value": 1})))

    fields = redis.hkeys(f"executor:journal:{plan_id}-0:index")
    assert (losses, sum(field.startswith("large:") for field in fields)) == ([], 1)
