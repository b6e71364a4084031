"""Freezes and overrides over HTTP, and what a token with limits may see and do."""

import pytest

from tests.support.api import change
from tests.support.windows import LONDON, TOKYO, nightly


def test_a_freeze_is_added_listed_lifted_and_audited(api, client):
    added = api.post("/freezes", {"name": "a/b", "reason": "why", "from": "1h", "tenants": ["eu-*"]}, 201)

    assert (added["active"], added["created_by"]) == (False, "token:ci")
    assert api.all("/freezes") == [added]
    api.post("/freezes", {"name": "a/b", "reason": "another"}, 409)
    api.post("/freezes", {"name": "c"}, 422)
    api.call("DELETE", "/freezes/a/b", params={"reason": "done"})
    api.call("DELETE", "/freezes/a/b", status=404)
    assert client.freezes.list() == []
    done = [entry for entry in client.audit.entries() if entry.by == "token:ci" and entry.outcome == "done"]
    assert [(entry.action, entry.target, entry.details["reason"]) for entry in done] == [
        ("freeze.add", "a/b", "why"),
        ("freeze.lift", "a/b", "done"),
    ]


@pytest.mark.parametrize("override", ["override_freeze", "override_window"])
def test_an_override_needs_an_admin_and_a_denied_one_is_audited(api, api_for, client, override):
    admin, reason = api_for("admin"), {override: "hotfix"}

    api.post("/plans", change(), 403, params=reason)
    assert client.plans() == []
    plan_id = api.post("/plans?hold=true", change())["id"]
    api.post(f"/plans/{plan_id}/update", reason, 403)

    denied = [entry for entry in client.audit.entries() if entry.outcome == "denied"]
    assert [(entry.action, entry.details[override]) for entry in denied] == [
        ("submit", "hotfix"),
        ("update", "hotfix"),
    ]
    assert admin.post(f"/plans/{plan_id}/update", reason)[override] == "hotfix"
    assert admin.post("/plans", change(), params=reason)[override] == "hotfix"


def test_the_answer_to_a_submission_warns_of_a_freeze(api, client):
    client.freezes.add("sale", reason="why")

    assert api.post("/plans", change())["warnings"] == [
        "freeze sale keeps every tenant from starting until it is lifted: why"
    ]


def test_a_limited_token_adds_and_lifts_only_freezes_within_its_tenants(api_for, client):
    eu, queued = api_for(tenants="eu-*"), api_for(tenants="eu-*", queues="eu")
    for name, tenants in {"all": None, "mixed": ["eu-1", "secret-co"], "theirs": "secret-co"}.items():
        client.freezes.add(name, reason="why", tenants=tenants)

    for tenants in (None, ["*"], ["e*"], ["eu-1", "us-1"]):
        eu.post("/freezes", {"name": "own", "reason": "why", "tenants": tenants}, 403)
    for other in (queued, api_for(account="shop")):
        other.post("/freezes", {"name": "own", "reason": "why", "tenants": "eu-1"}, 403)
        assert other.all("/freezes", "name") == ["all"]
    eu.post("/freezes", {"name": "own", "reason": "why", "tenants": "eu-?-*"}, 201)

    assert {freeze["name"]: freeze["tenants"] for freeze in eu.all("/freezes")} == {
        "all": None,
        "mixed": ["eu-1"],
        "own": ["eu-?-*"],
    }
    for name, status in {"all": 403, "mixed": 403, "theirs": 404, "own": 200}.items():
        assert "secret-co" not in str(eu.call("DELETE", f"/freezes/{name}", status=status))


def test_a_limited_token_sees_only_what_holds_its_own_tenants(bench, clock, api_for):
    plan_id = bench.ended(nightly(LONDON, TOKYO, TOKYO))
    bench.client.freezes.add("theirs", reason="t2 is moving", tenants="t2")

    seen = api_for(tenants="t0").get(f"/plans/{plan_id}")

    assert [(blocker["kind"], blocker["count"]) for blocker in seen["blockers"]] == [("window", 1)]
    assert [word for word in ("Tokyo", "theirs", "t2") if word in str(seen)] == []
