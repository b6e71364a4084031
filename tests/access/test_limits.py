"""A token that is limited to tenants, queues or an account."""

import json

import pytest

from tests.support.api import TASK, change, schedule
from tests.support.web import Visitor

OURS, THEIRS = {"id": "eu-1", "region": "eu"}, {"id": "us-secret", "region": "us"}
BY_REGION = "{{ tenant.region }}"
either_limit = pytest.mark.parametrize(
    "limit", [{"tenants": "eu-*"}, {"queues": "eu"}, {"queues": "executor.stages.eu"}], ids=str
)


def regional(*tenants, **keys):
    return change(list(tenants), queue=BY_REGION, **keys)


@pytest.fixture
def failed(bench):
    """A plan of both tenants, and one of theirs alone."""
    bench.serve("eu", "us")
    bench.fail("switch")
    return bench.ended(regional(THEIRS, OURS)), bench.ended(regional(THEIRS, name="hidden"))


@either_limit
def test_it_sees_nothing_of_other_tasks_on_any_route_or_page(api_for, api, bench, failed, limit):
    (mixed, hidden), limited = failed, api_for(**limit)
    theirs, ours = (task.id for task in bench.client.tasks(mixed))
    bench.client.rollback(mixed, tenants=THEIRS["id"], reason="us-secret is down")
    bench.client.schedules.add(schedule(name="hidden", plan=regional(THEIRS)))
    lists = [
        "/plans",
        "/events",
        "/dead-letters",
        "/schedules",
        f"/plans/{mixed}/tasks",
        f"/plans/{mixed}/events",
    ]
    pages = ["/", f"/plans/{mixed}", f"/plans/{mixed}/tasks", "/dead-letters", "/schedules", f"/tasks/{ours}"]

    def all_that_shows(api):
        visitor = Visitor(api.url, api.token)
        return json.dumps([*map(api.all, lists), *(visitor.get(page).text for page in pages)])

    shown, whole = all_that_shows(limited), all_that_shows(api)

    for secret in (THEIRS["id"], theirs, hidden, '"hidden"', ">hidden<"):
        assert secret in whole, secret
        assert secret not in shown, secret
    part = limited.get(f"/plans/{mixed}")
    assert (part["partial"], part["total"], part["counts"]) == (True, 1, {"FAILED": 1})
    assert limited.all("/dead-letters", "id") == limited.all(f"/plans/{mixed}/tasks", "id") == [ours]
    assert limited.all("/events", "tenant", type="TaskFailed") == ["eu-1"]
    visitor = Visitor(limited.url, limited.token)
    for path in [
        *(f"/plans/{id}{under}" for id in (hidden, "hidden", hidden[:6], theirs) for under in ("", "/tasks")),
        *(f"/tasks/{id}" for id in (theirs, f"{hidden}-0")),
        "/schedules/hidden",
    ]:
        limited.get(path, 404)
        assert visitor.get(path).status_code == 404
    for path in (f"/plans/{hidden}/events", f"/tasks/{theirs}/events", f"/dead-letters/{hidden}-0"):
        limited.get(path, 404)
    limited.get("/tenants/us-secret", 404)
    assert visitor.get("/search?q=us-secret").status_code == 404


@either_limit
def test_it_controls_only_its_own_tasks(api_for, bench, failed, limit):
    (mixed, hidden), limited = failed, api_for(**limit)
    theirs = bench.task(mixed).id
    bench.probes.clear()

    for action in ("start", "approve", "pause", "resume", "cancel", "retry", "rollback"):
        assert "name your tenants" in limited.post(f"/plans/{mixed}/{action}", status=403)["detail"]
        limited.post(f"/plans/{hidden}/{action}", status=404)
        limited.post(f"/plans/{theirs}/{action}", status=404)
    limited.post(f"/plans/{mixed}/update", {"max_concurrency": 1}, 403)
    both = limited.send("POST", f"/plans/{mixed}/rollback", {"tenants": ["eu-1", "us-secret"]})
    assert both.status_code in (403, 404)
    for action in ("redrive", "drop"):
        limited.post(f"/dead-letters/{theirs}/{action}", status=404)
        limited.post(f"/dead-letters/{action}", {"plan": hidden}, 404)
    limited.post("/dead-letters/redrive", {"code": "BROKEN"})
    bench.drain()
    assert (bench.statuses(mixed), bench.statuses(hidden)) == (["FAILED", "COMPLETED"], ["FAILED"])

    limited.post(f"/plans/{mixed}/rollback", {"tenants": ["eu-1"]})
    bench.drain()
    assert bench.statuses(mixed) == ["FAILED", "ROLLED_BACK"]


@pytest.mark.parametrize(
    ("keys", "after"),
    [
        ({"max_failures": 0, "max_concurrency": 1}, "PENDING"),
        ({"waves": [{"name": "canary", "size": 1}, {"name": "rest"}]}, "CREATED"),
        ({"on_failure": "rollback_all"}, "COMPLETED"),
    ],
    ids=str,
)
def test_it_cannot_retry_where_the_outcome_could_move_other_tenants(api_for, bench, keys, after):
    bench.fail("switch", "eu-1")
    id, limited = bench.ended(change([OURS, THEIRS], **keys)), api_for(tenants="eu-*")

    limited.post(f"/plans/{id}/retry", {"tenants": ["eu-1"]}, 403)
    limited.post(f"/dead-letters/{id}-0/redrive", status=403)
    assert limited.get(f"/plans/{id}")["counts"] == {bench.statuses(id)[0]: 1}
    limited.post(f"/plans/{id}/rollback", {"tenants": ["eu-1"]})
    bench.drain()

    assert bench.statuses(id) == ["ROLLED_BACK", after]
    assert limited.get(f"/plans/{id}")["counts"] == {"ROLLED_BACK": 1}


def test_a_token_for_a_queue_cannot_have_the_server_fetch_or_a_task_sent(api_for, target):
    limited = api_for(queues="eu", account="shop")

    for path in ("/plans", "/plans/validate"):
        limited.post(path, {**change(queue="eu"), "tenants": {"url": target.url}}, 403)
    limited.post("/schedules", schedule(account="shop", task=TASK), 403)

    assert target.seen == []


def test_another_accounts_key_is_a_conflict(api_for):
    spec, key = change(), {"Idempotency-Key": "deploy-42"}
    api_for(account="bank").post("/plans", spec, headers=key)

    api_for(account="shop").post("/plans", spec, 409, headers=key)


@either_limit
def test_it_submits_and_schedules_only_what_stays_within_its_limits(api_for, bench, limit):
    limited = api_for(**limit)
    from_a_url = {**regional(), "tenants": {"url": "http://127.0.0.1:1/tenants"}}
    bench.client.schedules.add(schedule(name="taken", plan=regional(THEIRS)))

    for spec in (regional(OURS, THEIRS), change(["us-1"])):
        limited.post("/plans", spec, 403)
        limited.post("/schedules", [schedule(plan=regional(OURS)), schedule(plan=spec)], 403)
    for other in (
        schedule(plan=from_a_url),
        schedule(task=TASK),
        schedule(name="taken", plan=regional(OURS)),
    ):
        limited.post("/schedules", other, 403)
    assert (bench.client.plans(), len(bench.client.schedules.list())) == ([], 1)

    limited.post(f"/plans/{limited.post('/plans', regional(OURS))['id']}/cancel")
    own = limited.post("/schedules", schedule(plan=regional(OURS)))["id"]
    assert limited.send("PATCH", f"/schedules/{own}", {"task": TASK}).status_code in (403, 422)
    assert limited.all("/schedules", "id") == [own]


def test_a_stream_is_filtered_too(api_for, bench):
    with api_for("viewer", tenants="eu-*").stream("/events?type=TaskCompleted") as events:
        bench.ended(change(["us-1", "eu-1"], max_concurrency=1))

        assert next(events)[1]["tenant"] == "eu-1"


def test_an_account_has_its_own_schedules_statistics_events_and_plans(api_for, api, bench):
    limited, entity = api_for(account="shop"), {"source_module": "m", "source_entity_id": "7"}
    ours = limited.post("/schedules", schedule(account="shop", cron="0 0 * * *", **entity))["id"]
    others = [
        api.post("/schedules", schedule(cron="0 0 * * *", **fields, **entity))["id"]
        for fields in ({"account": "bank"}, {})
    ]
    own_plan, _ = limited.post("/plans", change())["id"], api.post("/plans", change())

    for keys in ({"account": "bank"}, {}):
        limited.post("/schedules", schedule(**keys), 403)
    limited.call("PATCH", f"/schedules/{ours}", {"account": "bank"}, 422)
    for other in others:
        for method, path in [("GET", ""), ("DELETE", ""), ("GET", "/executions"), ("POST", "/trigger")]:
            limited.call(method, f"/schedules/{other}{path}", status=404)
        limited.call("PATCH", f"/schedules/{other}", {"cron": "* * * * *"}, 404)
        limited.post(f"/schedules/{other}/pause", status=404)

    assert limited.all("/schedules", "id") == limited.all("/schedules/due", "id", within="2d") == [ours]
    assert limited.all("/schedules", account="bank") == []
    assert "bank" not in json.dumps(limited.get("/schedules/stats"))
    assert limited.get("/schedules/stats")["schedules"]["ACTIVE"] == 1
    assert set(limited.all("/events", "schedule_id", type="Schedule*")) == {ours}
    assert limited.all("/plans", "id") == [own_plan]
    limited.post("/schedules/delete", entity)
    assert sorted(api.all("/schedules", "id")) == sorted(others)


def test_a_limit_is_not_empty_and_an_admin_has_none(api_for):
    admin = api_for("admin")

    admin.post("/tokens", {"name": "none", "role": "viewer", "tenants": []}, 422)
    admin.post("/tokens", {"name": "half", "role": "admin", "tenants": ["eu-*"]}, 422)


def test_a_task_that_the_budget_stops_does_not_tell_how_many_others_failed(api_for, bench):
    bench.fail("switch", "us-1")
    tenants = [{"id": id} for id in ("us-1", "us-2", "eu-1")]
    plan_id = bench.submit(change(tenants, max_concurrency=2, max_failures=0))
    failing, running = bench.take()
    bench.begin(running)
    bench.run(failing)
    api = api_for(tenants="eu-*")

    shown = [
        api.get(f"/tasks/{plan_id}-2"),
        *api.all(f"/plans/{plan_id}/tasks"),
        *api.get("/tenants/eu-1")["tasks"],
    ]

    vague = "the failure budget: more failed than max_failures allows"
    assert [(task["waiting_for"], task["blockers"][0]["text"]) for task in shown] == [(vague, vague)] * 3
    assert "1 failed" in bench.client.tasks(plan_id)[2].waiting_for
