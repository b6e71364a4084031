"""Selectors over HTTP, and under a token's limits."""

from tests.support.api import change, schedule
from tests.support.target import Reply

FLEET = [{"id": f"{region}-{number}", "region": region} for region in ("eu", "us") for number in (1, 2)]


def test_a_catch_up_is_audited_and_its_key_still_returns_it_once_nothing_is_behind(api, bench, client):
    spec = change(FLEET, exclude=["us-2"])
    bench.ended({**spec, "only": "eu-1"})
    key = {"Idempotency-Key": "deploy"}

    made = api.post("/plans?behind=true&where=region=eu", spec, 201, headers=key)
    bench.drain()
    again = api.post("/plans?behind=true&where=region=eu", spec, 201, headers=key)
    nothing = api.post("/plans?only=eu-1,eu-2", {**spec, "behind": True}, 200)

    assert made["selection"]["text"] == "1 of 4 tenants selected; 1 already at version 2"
    assert (again["id"], again["status"], len(client.plans())) == (made["id"], "COMPLETED", 2)
    assert (nothing["nothing_behind"], nothing["selection"]["current"]) == (True, 2)
    assert bench.system.plans.definition(made["id"]).behind
    api.post("/plans?behind=true&where=region=us", spec, 409, headers=key)
    first, _, none, _ = [entry for entry in client.audit.entries() if entry.action == "submit"]
    assert (none.outcome, none.message[:17]) == ("done", "Nothing is behind")
    recorded = {"where": ["region=eu"], "plan_exclude": ["us-2"], "behind": True, "total": 1, "listed": 4}
    assert recorded.items() <= first.details.items()


def test_a_limited_token_is_judged_on_its_selection_whatever_the_others_versions(api_for, bench):
    limited, spec = api_for(tenants=["eu-*"]), change(FLEET)
    denied = limited.post("/plans/validate?behind=true", spec, 403)
    bench.ended({**spec, "where": {"region": "us"}})

    assert limited.post("/plans/validate?behind=true", spec, 403) == denied
    assert limited.post("/plans?where=region=eu&behind=true", spec, 201)["total"] == 2
    limited.post("/schedules", schedule(plan={**spec, "where": {"region": "eu"}}))
    limited.post("/schedules", schedule(plan={**spec, "exclude": "us-1"}), 403)


def test_a_limited_token_learns_nothing_of_the_others_in_a_fetched_list(api_for, target):
    target.on("/", Reply(200, FLEET))
    limited, spec = api_for(tenants=["eu-*"]), {**change(), "tenants": {"url": f"{target.url}/"}}

    def refusal(query, status=422):
        return limited.post(f"/plans/validate?{query}", spec, status)["detail"]

    assert "us-" not in refusal("exclude=eu-1", 403)
    assert refusal("only=us-1") == refusal("only=ur-1").replace("ur-1", "us-1")
    assert "us-1" not in refusal("only=us-11").replace("us-11", "")
    assert refusal("where=region=uss").endswith("known: eu")
    assert limited.post("/plans/validate?where=region=eu&exclude=us-9", spec)["selection"]["listed"] == 2


def test_a_catch_up_without_its_canary_waits_for_approval(api, bench):
    spec = change(FLEET, waves=[{"name": "canary", "where": {"id": "eu-1"}, "bake": "1h"}, {"name": "all"}])
    bench.ended({**spec, "only": "eu-1", "waves": []})

    made = api.post("/plans?behind=true", spec, 201)
    bench.drain()

    assert bench.statuses(made["id"]) == ["CREATED"] * 3
    assert "wave canary takes no tenant, so the next one waits for `approve`" in made["warnings"]
    api.post(f"/plans/{made['id']}/approve")
    bench.drain()
    assert bench.status(made["id"]) == "COMPLETED"
