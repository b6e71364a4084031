"""Slow requests keep to their own threads, and those past the queue are refused."""

import asyncio
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
import requests
from pydantic import TypeAdapter

from executor.access import lists
from executor.api import bodies, openapi, pools
from executor.api.pools import RequestKind
from executor.domain import limits
from tests.support.api import TASK, change, schedule
from tests.support.waiting import until


@pytest.fixture
def background():
    with ThreadPoolExecutor(50) as threads:
        yield threads.submit


@pytest.fixture
def stall(monkeypatch, background):
    """Makes a function wait for the test's end whenever `when` is true of its arguments."""
    gate = threading.Event()

    def stall(owner, name, when=lambda *_: True):
        real, entered = getattr(owner, name), []

        def stalled(*arguments, **keywords):
            if when(*arguments):
                entered.append(name)
                gate.wait(120)
            return real(*arguments, **keywords)

        monkeypatch.setattr(owner, name, stalled)
        return entered

    yield stall
    gate.set()


def assert_control_works(api, visitor, bench):
    id, timer = bench.submit(change()), bench.client.schedules.add(schedule(task=TASK)).id
    assert api.post(f"/plans/{id}/pause")["status"] == "PAUSED"
    assert visitor.post(f"/plans/{id}/resume").status_code == 303
    assert visitor.get(f"/plans/{id}/cancel").ok
    assert api.post(f"/schedules/{timer}/pause")["status"] == "PAUSED"
    assert visitor.post(f"/schedules/{timer}/resume").status_code == 303
    api.post("/plans/missing/pause", status=404)
    assert requests.get(f"{api.url}/healthz", timeout=60).ok


def test_submits_that_wait_for_their_tenants_delay_no_other_request(
    api, visitor, bench, background, target, server
):
    at_once, waiting = pools.CAPACITIES[RequestKind.FETCH]
    gate, spec = target.hold("/"), {**change(), "tenants": {"url": target.url}}
    paths = ["/plans", "/plans/validate"] * ((at_once + waiting) // 2)
    sent = [background(api.send, "POST", path, spec) for path in paths]
    try:
        until(
            lambda: (
                server._site.pools[RequestKind.FETCH].requests == len(sent) and len(target.seen) >= at_once
            )
        )

        assert_control_works(api, visitor, bench)
        assert api.get("/plans")["items"]
        api.post("/plans", change())
        refused = [api.send("POST", path, spec) for path in paths[:2]]
        assert {
            (answer.status_code, answer.json()["code"], answer.headers["Retry-After"]) for answer in refused
        } == {(429, "BUSY", "5")}
        assert len(target.seen) == at_once
    finally:
        gate.set()
    assert {future.result().status_code for future in sent} == {422}
    assert not any(pool.requests for pool in server._site.pools.values())


def test_checks_past_their_queue_are_refused(api, visitor, bench, background, stall, server, monkeypatch):
    monkeypatch.setitem(pools.CAPACITIES, RequestKind.CHECK, pools.Capacity(1, 4))
    server._site.pools[RequestKind.CHECK], bound = pools.Pool(RequestKind.CHECK), 5
    entered = stall(bodies, "parse_document", lambda text, *_: "slow" in text)
    for _ in range(bound):
        background(api.send, "POST", "/schedules", {"name": "slow"})
    until(lambda: server._site.pools[RequestKind.CHECK].requests == bound and entered)

    assert_control_works(api, visitor, bench)
    for path in ("/plans", "/plans/validate", "/schedules"):
        assert api.post(path, {}, 429)["retry_after"] == 5


def test_slow_reads_delay_no_action(api, visitor, bench, background, stall, server):
    entered = stall(lists, "plans")
    for _ in range(45):
        background(api.send, "GET", "/plans")
    until(lambda: server._site.pools[RequestKind.OTHER].requests == 45 and entered)

    assert_control_works(api, visitor, bench)


def test_actions_with_large_bodies_delay_no_small_one(api, visitor, bench, background, stall, server):
    entered = stall(bodies, "parse_document", lambda text, *_: len(text) > limits.LARGE_BODY_BYTES)
    padding = "x" * limits.LARGE_BODY_BYTES
    for _ in range(17):
        background(api.send, "POST", "/plans/any/pause", {"tenants": ["t"], "reason": padding})
    until(lambda: server._site.pools[RequestKind.CONTROL].requests == 17 and entered)

    assert_control_works(api, visitor, bench)
    assert len(entered) == 1


def test_a_request_that_gets_no_thread_in_time_is_refused_and_never_runs(
    api, bench, background, stall, monkeypatch
):
    entered = stall(bodies, "parse_document")
    background(api.send, "POST", "/plans/validate", change())
    until(lambda: entered)
    monkeypatch.setattr(limits, "QUEUED_SECONDS", 0.01)

    assert api.post("/plans", change(), 429)["code"] == "BUSY"
    assert not bench.client.plans()


def test_a_body_that_never_ends_leaves_its_pool(api, server, monkeypatch):
    monkeypatch.setattr(limits, "BODY_SECONDS", 0.01)
    head = f"POST /api/v1/plans HTTP/1.1\r\nHost: it\r\nAuthorization: Bearer {api.token}\r\n"
    with socket.create_connection(("127.0.0.1", urlsplit(api.url).port), 60) as connection:
        connection.sendall(f"{head}Content-Length: 100\r\n\r\n{{".encode())

        assert connection.recv(100).startswith(b"HTTP/1.1 408")
    assert server._site.pools[RequestKind.CHECK].requests == 0


def test_the_event_loop_parses_no_body_and_writes_no_answer(api, monkeypatch):
    on_the_loop = {}

    def watch(owner, name):
        real = getattr(owner, name)

        def watched(*arguments, **keywords):
            on_the_loop[name] = on_the_loop.get(name) or asyncio._get_running_loop() is not None
            return real(*arguments, **keywords)

        monkeypatch.setattr(owner, name, watched)

    watch(bodies, "parse_document")
    watch(TypeAdapter, "dump_json")
    watch(openapi, "plan_schema")

    api.post("/plans", change())
    assert requests.get(f"{api.url}/openapi.json", timeout=60).ok

    assert on_the_loop == {"parse_document": False, "dump_json": False, "plan_schema": False}
