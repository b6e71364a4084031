"""Every route against every role."""

import time
from secrets import token_hex

import pytest
import requests
from fastapi.routing import iter_route_contexts

from executor.api import create_app
from tests.support.api import TASK, change, schedule
from tests.support.keys import snapshot
from tests.support.routes import API, OPEN, PAGES
from tests.support.web import Api, Visitor

ROLES = ["viewer", "operator", "admin"]


class Things:
    """Each call makes a new one, in a state that allows the action."""

    def __init__(self, bench):
        self.bench, self.client = bench, bench.client

    def running(self, **options):
        return self.bench.submit(change([token_hex(3)]), **options)

    def held(self):
        return self.running(hold=True)

    def paused(self):
        return self.client.pause(self.running()).id

    def gated(self):
        waves = [{"name": "first", "size": 1}, {"name": "rest", "approve": True}]
        return self.bench.ended(change([token_hex(3), token_hex(3)], waves=waves))

    def failed(self):
        self.bench.fail("switch", tenant := token_hex(3))
        return self.bench.ended(change([tenant]))

    def completed(self):
        return self.bench.ended(change([token_hex(3)]))

    def verification(self):
        return self.client.start_verification(self.completed()).id

    def versioned(self):
        self.client.record(name := token_hex(3), "41", ["acme"])
        return name

    def letter(self):
        return self.bench.task(self.failed()).id

    def tenant(self):
        return self.bench.task(self.failed()).tenant

    def schedule(self, **keys):
        return self.client.schedules.add(schedule(task=TASK, **keys)).id

    def paused_schedule(self):
        return self.schedule(enabled=False)

    def entity(self):
        self.schedule(source_module="shop", source_entity_id=(id := token_hex(3)))
        return id

    def freeze(self):
        return self.client.freezes.add(token_hex(3), reason="why", scope="unused").name

    def token(self):
        return self.client.tokens.create(token_hex(3), "viewer").name


def by_api(url, token):
    def send(method, path, given):
        return Api(url, token).send(method, path, **{"params" if method == "GET" else "body": given})

    return send


def by_browser(url, token):
    visitor = Visitor(url, token)

    def send(method, path, given):
        return visitor.get(path, params=given) if method == "GET" else visitor.post(path, **given or {})

    return send


def state(redis_server):
    """Without the keys that expire within the hour, such as receipts."""
    soon, found = (time.time() + 3600) * 1000, snapshot(redis_server, "*")
    return {
        key: value
        for key, (value, ends) in found.items()
        if b":audit" not in key and not -1 < ends < soon and ends != -2
    }


def test_the_tables_have_every_route(redis_server):
    routes = {
        f"{method} {route.path_format}"
        for route in iter_route_contexts(create_app().routes)
        for method in (route.methods or set()) - {"HEAD"}
    }

    assert routes == {*OPEN, *PAGES, *(route.replace(" ", " /api/v1") for route in API)}


@pytest.mark.parametrize(
    ("routes", "entry_point"), [(API, by_api), (PAGES, by_browser)], ids=["api", "dashboard"]
)
def test_a_route_serves_its_role_and_those_above_and_changes_nothing_for_others(
    routes, entry_point, bench, server, client, redis_server
):
    tokens = {role: client.tokens.create(role, role).token for role in ROLES}
    tokens |= {"nobody": None, "revoked": client.tokens.create("revoked", "admin").token}
    senders = {who: entry_point(server.url, token) for who, token in tokens.items()}
    client.tokens.revoke("revoked")

    for route, row in routes.items():
        least, kind, given = (*row, None, None)[:3]
        allowed, (method, path) = ROLES[ROLES.index(least) :], route.split()

        def request(kind=kind, given=given, method=method, path=path):
            id = getattr(Things(bench), kind)() if kind else ""
            filled = given and {key: id if value == "ID" else value for key, value in given.items()}
            return method, path.format(id=id), filled

        asked, before = request(), state(redis_server)
        for who in tokens.keys() - allowed:
            answer = senders[who](*asked)
            if who not in ROLES and entry_point is by_browser and method == "GET":
                assert answer.headers["Location"].startswith("/sign-in"), (route, who)
            else:
                assert answer.status_code == (403 if who in ROLES else 401), (route, who)
        assert state(redis_server) == before, route

        for who in allowed:
            answer = senders[who](*(asked if method == "GET" or who == least else request()))
            assert answer.ok, (route, answer.text)
            assert "/sign-in" not in answer.headers.get("Location", ""), (route, answer.text)


def test_what_is_open_names_no_plan_and_no_tenant(bench, server):
    bench.fail("switch")
    bench.ended(change(["acme"], name="rotate-keys"))

    for path in ("/healthz", "/metrics", "/openapi.json", "/sign-in"):
        answer = requests.get(server.url + path, timeout=60)
        assert answer.status_code == 200
        assert "acme" not in answer.text
        assert "rotate-keys" not in answer.text
