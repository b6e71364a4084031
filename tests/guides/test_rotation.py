"""Follows the guide to rotating a credential, against an identity provider and a service on loopback."""

import json
from base64 import b64encode
from pathlib import Path
from secrets import token_hex

import pytest

from tests.support.cli import executor, reported
from tests.support.docs import blocks
from tests.support.guides import Reader
from tests.support.target import Reply

CLIENT_SECRET = "your-client-secret"


class Provider:
    """Both servers. A token is good for one request, so each stage must fetch its own."""

    def __init__(self, target):
        self.keys = {f"old-{tenant}": token_hex(8) for tenant in ("acme", "globex")}
        self.in_use = {key.removeprefix("old-"): key for key in self.keys}
        self.tokens, self.secrets = set(), [CLIENT_SECRET]
        self.rejecting, self.issuing = set(), True
        target.on("/oauth/token", self._token)
        target.on("/keys", self._keys)
        target.on("/tenants", self._tenants)

    def _token(self, seen):
        login = b64encode(f"executor:{CLIENT_SECRET}".encode()).decode()
        if (seen.headers["authorization"], seen.body) != (f"Basic {login}", b"grant_type=client_credentials"):
            return Reply(401, {"error": "invalid_client"})
        self.tokens.add(token := token_hex(12))
        self.secrets.append(token)
        return Reply(body={"access_token": token, "token_type": "Bearer", "expires_in": 300})

    def _keys(self, seen):
        self.tokens.remove(seen.headers["authorization"].removeprefix("Bearer "))
        if seen.method == "DELETE":
            return Reply(204 if self.keys.pop(seen.path.removeprefix("/keys/"), None) else 404, b"")
        if not self.issuing:
            return Reply(403, {"error": f"{seen.headers['authorization']} may not issue keys"})
        key, secret = f"new-{json.loads(seen.body)['tenant']}", token_hex(12)
        self.keys[key] = secret
        self.secrets.append(secret)
        return Reply(201, {"id": key, "secret": secret})

    def _tenants(self, seen):
        _, _, tenant, *_, resource = seen.path.split("/")
        if seen.body:
            given = json.loads(seen.body)
            assert resource == "restore" or self.keys[given["id"]] == given["secret"]
            self.in_use[tenant] = given["id"]
        key = self.in_use[tenant]
        if resource != "health":
            return Reply(body={"id": key})
        if tenant in self.rejecting:
            return Reply(body={"state": "rejected", "detail": f"{self.keys[key]} is refused"})
        return Reply(body={"state": "ok", "key": key})


@pytest.fixture
def provider(target):
    return Provider(target)


def assert_nothing_shows(secrets, *printed):
    commands = [("status",), ("tasks",), ("events",)]
    shown = "".join([*printed, *(executor(*words, "api-keys", "--json").stdout for words in commands)])
    assert [secret for secret in secrets if secret in shown] == []


def run_failing(target, monkeypatch):
    (text,) = blocks("docs/guides/rotation.md", "yaml")
    Path("rotate.yaml").write_text(f"{text}max_failures: 100%\n")
    monkeypatch.setenv("EXECUTOR_SECRET_OAUTH", CLIENT_SECRET)
    return ["run", "rotate.yaml", f"--var=auth={target.url}", f"--var=app={target.url}"]


def test_every_tenant_gets_a_new_key_and_loses_its_old_one(provider, target, background, monkeypatch):
    reader = Reader(background, monkeypatch)

    reader.follow("rotation.md", {r"https://\w+\.example\.com": target.url})

    assert reader.skipped == []
    assert provider.in_use == {"acme": "new-acme", "globex": "new-globex"}
    assert provider.keys.keys() == {"new-acme", "new-globex"}
    assert_nothing_shows(provider.secrets, *reader.printed.values())


def test_a_tenant_whose_check_fails_keeps_its_old_key(provider, target, monkeypatch):
    provider.rejecting.add("globex")

    done = executor(*run_failing(target, monkeypatch), code=3)

    assert provider.in_use == {"acme": "new-acme", "globex": "old-globex"}
    assert provider.keys.keys() == {"new-acme", "old-globex"}
    assert [task["not_undone"] for task in reported("tasks", "api-keys")] == [[], []]
    assert_nothing_shows(provider.secrets, done.stdout, done.stderr)


def test_no_key_is_deleted_if_none_was_issued(provider, target, monkeypatch):
    provider.issuing = False

    done = executor(*run_failing(target, monkeypatch), code=1)

    assert provider.keys.keys() == {"old-acme", "old-globex"}
    assert {task["status"] for task in reported("tasks", "api-keys")} == {"ROLLED_BACK"}
    assert_nothing_shows(provider.secrets, done.stdout, done.stderr)
