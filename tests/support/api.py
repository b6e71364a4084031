"""Runs a real API server in this process, and builds plans and schedules to send to it.

`bench` stands in for the workers.
"""

import socket
from secrets import token_hex

import pytest

from executor.api.server import Server
from tests.support.bench import probe
from tests.support.plans import plan, stage
from tests.support.web import Api, Visitor

YEARLY = "0 0 1 1 *"
TASK = {"name": "shop.report", "queue": "shop"}


def change(tenants=1, **keys):
    """Returns a plan of one stage, which `bench.fail("switch", ...)` can make fail."""
    switch = stage("switch", probe("switch"), rollback=[probe("back")])
    return plan(switch, tenants=tenants, **{"max_failures": "100%", **keys})


def schedule(**keys):
    return {"name": f"it-{token_hex(3)}", "cron": YEARLY, **keys}


@pytest.fixture
def server(bench):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = Server(bench.client._system, listener, "http://flower.test")
        with server.in_background():
            yield server


@pytest.fixture
def api_for(server, client):
    def api_for(role="operator", name=None, **limits):
        return Api(server.url, client.tokens.create(name or token_hex(3), role, **limits).token)

    return api_for


@pytest.fixture
def api(api_for):
    return api_for("operator", "ci")


@pytest.fixture
def visitor(api):
    return Visitor(api.url, api.token)
