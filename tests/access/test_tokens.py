import threading

import pytest

from executor import BadInput, Refused
from executor.access.token_store import TokenStore
from tests.support.api import change
from tests.support.cli import as_json, typed
from tests.support.keys import snapshot
from tests.support.waiting import until
from tests.support.web import Api, Visitor


def test_a_token_is_shown_once_stored_hashed_and_revoked_with_its_sessions(server, redis_server):
    token = typed("token create ci --role operator --tenant 'eu-*' --queue eu").split()[0]
    api, visitor = Api(server.url, token), Visitor(server.url, token)

    assert api.get("/me") == {
        "name": "ci",
        "role": "operator",
        "tenants": ["eu-*"],
        "queues": ["eu"],
        "account": None,
    }
    elsewhere = str(snapshot(redis_server, "*")) + typed("token list --json") + typed("audit --json")
    assert token not in elsewhere
    assert visitor.session.cookies["executor_session"] not in elsewhere
    assert "tenants eu-*; queues eu" in typed("token list")
    with pytest.raises(Refused, match="already named"):
        typed("token create ci --role admin")

    typed("token revoke ci")
    api.get("/me", 401)
    assert visitor.get("/").headers["Location"] == "/sign-in"

    typed("token create ci --role admin")
    api.get("/me", 401)
    assert visitor.get("/").headers["Location"] == "/sign-in"


def test_an_admin_makes_tokens_over_http_and_they_expire(api_for):
    admin = api_for("admin", "root")
    made = admin.post("/tokens", {"name": "a/b", "role": "viewer", "expires_in": "1h"})
    brief = admin.post("/tokens", {"name": "brief", "role": "viewer", "expires_in": "100ms"})

    assert Api(admin.url, made["token"]).get("/me")["name"] == "a/b"
    until(lambda: Api(admin.url, brief["token"]).send("GET", "/me").status_code == 401)
    admin.call("DELETE", "/tokens/a%2Fb")
    assert "a/b" not in admin.all("/tokens", "name", limit=1)
    admin.call("DELETE", "/tokens/a%2Fb", status=404)


def test_a_slip_makes_no_token(redis_server):
    for options in ("operater", "viewer --tenant a,b", "viewer --tenant ''", "viewer --account ''"):
        with pytest.raises(BadInput):
            typed(f"token create ci --role {options}")

    assert as_json("token list") == []


def test_neither_entry_point_takes_the_others_credentials(api, visitor):
    assert visitor.get("/api/v1/plans").status_code == 401
    assert Visitor(api.url).get("/", headers=api.headers).headers["Location"] == "/sign-in"
    Api(api.url, visitor.session.cookies["executor_session"]).get("/me", 401)


def test_a_request_whose_body_comes_after_the_revoke_does_nothing(api, bench, monkeypatch):
    id, known, valid = bench.submit(change()), threading.Event(), TokenStore.valid
    monkeypatch.setattr(TokenStore, "valid", lambda *given: (valid(*given), known.set())[0])

    def body():
        yield b"{"
        known.wait(60)
        bench.client.tokens.revoke("ci")
        yield b"}"

    api.post(f"/plans/{id}/cancel", status=401, data=body())
