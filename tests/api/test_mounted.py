"""The API and the dashboard, mounted in a host app that does the authentication."""

import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import requests
import uvicorn
from fastapi import FastAPI

from executor.api import create_app
from tests.support.api import change
from tests.support.docs import blocks
from tests.support.waiting import until
from tests.support.web import Api, Visitor


@pytest.fixture
def url(bench):
    """The host is the one in docs/reference/http.md#in-your-own-app."""
    (code,) = blocks("docs/reference/http.md#in-your-own-app", "python")
    exec(code, names := {})
    with serving(names["app"]) as url:
        yield f"{url}/rollouts"


@contextmanager
def serving(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def user(name, *groups):
    return {"X-Forwarded-User": name, "X-Forwarded-Groups": ",".join(groups)}


def test_the_host_says_who_may_do_what(url, bench):
    operator, viewer = Api(url, **user("ada", "platform")), Api(url, **user("bo"))

    answer = operator.send("POST", "/plans", change())

    id = answer.json()["id"]
    assert answer.headers["Location"] == f"/rollouts/api/v1/plans/{id}"
    assert viewer.all("/plans", "id") == [id]
    viewer.post(f"/plans/{id}/pause", status=403)
    Api(url, bench.client.tokens.create("root", "admin").token).get("/plans", 401)
    operator.post(f"/plans/{id}/pause", status=403, headers={"Origin": "http://other.test"})
    assert [requests.get(url + path, timeout=60).status_code for path in ("/", "/metrics")] == [401, 401]
    assert [entry.by for entry in bench.client.audit.entries()[:2]] == ["user:ada", "user:bo"]
    assert operator.send("PUT", "/plans").headers["Allow"] == "GET, HEAD, POST"
    assert viewer.send("HEAD", "/plans").ok
    assert requests.get(f"{url}/openapi.json", timeout=60).json()["servers"] == [{"url": "/rollouts"}]


def test_the_dashboard_keeps_to_where_it_is_mounted(url, bench):
    visitor, id = Visitor(url), bench.submit(change())
    visitor.session.headers.update(user("ada", "platform"))

    links = re.findall(r'(?:href|src|action)="([^"#]+)"', visitor.get(f"/plans/{id}").text)
    answer = visitor.post(f"/plans/{id}/pause", csrf=visitor.csrf(f"/plans/{id}"))

    assert {link.split("/")[1] for link in links} == {"rollouts"}
    assert visitor.get("/static/style.css").ok
    assert (answer.headers["Location"], bench.status(id)) == (f"/rollouts/plans/{id}", "PAUSED")


def test_an_action_needs_none_of_the_hosts_threads(bench):
    host, gate, entered = FastAPI(), threading.Event(), []
    host.get("/slow")(lambda: entered.append(1) or gate.wait(120))
    host.mount("/rollouts", create_app())
    id, token = bench.submit(change()), bench.client.tokens.create("ci", "operator").token

    with serving(host) as url, ThreadPoolExecutor(40) as threads:
        try:
            for _ in range(40):
                threads.submit(requests.get, f"{url}/slow", timeout=60)
            until(lambda: len(entered) == 40)

            assert Api(f"{url}/rollouts", token).post(f"/plans/{id}/pause")["status"] == "PAUSED"
            assert Visitor(f"{url}/rollouts", token).post(f"/plans/{id}/resume").status_code == 303
            Api(f"{url}/rollouts").post(f"/plans/{id}/pause", status=401)
        finally:
            gate.set()
