import json
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest
import requests
import yaml

from executor.domain import limits
from tests.support.api import change, schedule
from tests.support.plans import plan, stage
from tests.support.quotas import quota
from tests.support.waiting import until

YAML = {"Content-Type": "application/yaml"}


def paths(problem):
    return [flaw["path"] for flaw in problem["errors"]]


def test_a_rollout_is_submitted_watched_retried_and_rolled_back(api, bench):
    bench.fail("switch", "eu/b")
    answer = api.send("POST", "/plans", change(["a", "eu/b"], name="routing"))
    id = answer.json()["id"]
    assert (answer.status_code, answer.headers["Location"]) == (201, f"/api/v1/plans/{id}")
    bench.drain()

    seen = api.get("/plans/routing")
    assert seen == bench.client.status(id).model_dump(mode="json")
    assert (seen["status"], seen["submitter"]) == ("PARTIAL_FAILED", "ci")
    assert (seen["touches"]["retry"], seen["touches"]["rollback"]) == (1, 2)
    (failed,) = api.all(f"/plans/{id}/tasks", status="failed")
    assert api.all(f"/plans/{id}/tasks", code="BROKEN") == [failed] == api.get("/tenants/eu%2Fb")["tasks"]
    assert api.all("/dead-letters", "id") == [failed["id"]]

    bench.probes.clear()
    api.post(f"/plans/{id}/retry", {"reason": "mended"})
    bench.drain()
    assert api.get(f"/plans/{id}")["status"] == "COMPLETED"
    assert "Allowed: rollback" in api.post(f"/plans/{id}/pause", status=409)["detail"]

    api.post(f"/plans/{id}/rollback", {"tenants": ["a"]})
    bench.drain()
    assert api.all(f"/plans/{id}/tasks", "status") == ["ROLLED_BACK", "COMPLETED"]
    (retried,) = api.all(f"/plans/{id}/events", "data", type="TaskRetryStarted")
    assert (retried["by"], retried["reason"]) == ("token:ci", "mended")


def test_one_key_gives_one_plan_through_any_entry_point_and_refuses_another_plan(api, bench):
    spec, key = change(), {"Idempotency-Key": "deploy-7"}

    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: api.post("/plans", spec, headers=key)["id"], range(8)))

    assert ids == {bench.client.submit(spec, key="deploy-7").id} == set(api.all("/plans", "id"))
    api.post("/plans", change(), 409, headers=key)
    api.post("/plans", spec, 422, headers={"Idempotency-Key": "schedule:1"})


def test_pages_neither_skip_nor_repeat_while_plans_arrive(api, bench):
    bench.fail("switch")
    ids = [bench.ended(change(3)) for _ in range(5)]
    first = api.get("/plans", limit=2)
    ids.append(bench.ended(change(3)))

    rest = api.all("/plans", "id", limit=2, cursor=first["next"])

    assert sorted([item["id"] for item in first["items"]] + rest) == sorted(ids[:5])
    assert api.all(f"/plans/{ids[0]}/tasks", "tenant", limit=1) == ["t0", "t1", "t2"]
    assert len(set(api.all("/dead-letters", "id", limit=4))) == 18
    history = api.get("/tenants/t0", limit=4)
    both = history["tasks"] + api.get("/tenants/t0", cursor=history["next"])["tasks"]
    assert sorted(task["plan_id"] for task in both) == sorted(ids)
    assert api.get(f"/plans/{ids[0]}/tasks", limit=3)["next"] is None
    assert paths(api.get("/plans", 422, cursor="nonsense", limit=1)) == ["cursor"]
    assert api.get("/plans", 422, limit=1001)["detail"] == "limit: must be less than or equal to 1000"


def test_an_error_names_each_field(api):
    spec = plan(stage("a", {"type": "http", "url": "ftp://x"}), max_concurency=3)

    assert set(paths(api.post("/plans", spec, 422))) == {"stages[0].steps[0].url", "max_concurency"}
    assert api.post("/plans", status=400, data='{"name":\n"a" "b"}')["errors"][0]["line"] == 2
    assert "UTF-8" in api.post("/plans", status=400, data=b"\xff{}")["detail"]
    api.post("/plans", status=400, data="[" * 100_000)
    assert paths(api.get("/plans", 422, name=["a", "b"], status=["failed", "running"])) == ["name"]
    assert set(paths(api.post("/plans", change(name=None, version=None), 422))) == {"name", "version"}
    api.get("/plans/nothing", 404)
    api.get("/nothing", 404)
    api.call("PUT", "/plans", status=405)
    assert api.all("/plans") == []


@pytest.mark.parametrize(
    ("query", "body"),
    [
        ("?tenant=t0", None),
        ("", '{"tenant": "t0"}'),
        ("", '{"tenants": []}'),
        ("", '{"tenants": null}'),
        ("", '{"tenants": ["t0"], "tenants": ["t1"]}'),
        ("", '{"wave": ""}'),
        ("", '{"wave": null}'),
        ("", '["t0"]'),
        ("", "tenants=t0"),
    ],
)
def test_a_slip_in_naming_tenants_never_rolls_back_the_whole_plan(api, bench, query, body):
    id = bench.ended(change(2))

    assert api.send("POST", f"/plans/{id}/rollback{query}", data=body).status_code in (400, 404, 422)
    assert bench.status(id) == "COMPLETED"


def test_a_body_means_what_the_same_file_would(api):
    text = yaml.safe_dump(change(["x"])).replace("- x", "- 007\n- no").replace("'2'", "1.10")

    id = api.post("/plans?hold=true", data=b"\xef\xbb\xbf" + text.encode(), headers=YAML)["id"]

    assert api.all(f"/plans/{id}/tasks", "tenant") == ["007", "no"]
    assert [api.get(f"/plans/{id}")[key] for key in ("version", "status")] == ["1.10", "READY"]


def test_no_body_makes_the_server_read_a_file(api, tmp_path):
    files = {"private.csv": "id\nsecret\n", "private.json": json.dumps(change())}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    tenants, whole = (str(tmp_path / name) for name in files)
    opened = []
    sys.addaudithook(
        lambda event, arguments: (
            event == "open" and "private." in str(arguments[0]) and opened.append(arguments[0])
        )
    )
    kept = api.post("/schedules", schedule(plan=change()))["id"]
    plans = [whole, "private.json", *({**change(), "tenants": value} for value in (tenants, "private.csv"))]
    plans += [{**change(), "tenants": value} for value in ({"url": f"file://{tenants}"}, {"file": tenants})]

    for spec in plans:
        api.post("/plans", spec, 422)
        api.post("/plans/validate", spec, 422)
        api.post("/plans", status=422, data=yaml.safe_dump(spec), headers=YAML)
        api.post("/schedules", schedule(plan=spec), 422)
        api.post("/schedules", [schedule(plan=spec)], 422)
        api.call("PATCH", f"/schedules/{kept}", {"plan": spec}, 422)
    api.post("/schedules", whole, 422)
    api.post("/schedules", [whole], 422)

    assert opened == []
    (tmp_path / "private.csv").read_text()
    assert opened == [tenants]


def test_a_large_body_is_refused_before_it_is_sent_or_as_it_passes_the_limit(api):
    connection = HTTPConnection(api.url.removeprefix("http://"), timeout=60)
    connection.request("POST", "/api/v1/plans", None, {**api.headers, "Content-Length": str(10**12)})
    assert connection.getresponse().status == 413
    connection.close()

    assert (
        "16,384 KiB" in api.post("/plans", status=413, data=iter([b" " * limits.BODY_BYTES, b"1"]))["detail"]
    )


@quota(tasks=3)
def test_back_pressure_is_429_with_retry_after(api):
    api.post("/plans", change(3))

    full, never = api.send("POST", "/plans", change()), api.send("POST", "/plans", change(4))

    assert (full.status_code, full.headers["Retry-After"]) == (429, "60")
    assert (full.json()["code"], full.json()["retry_after"]) == ("QUOTA", 60)
    assert (never.status_code, "retry_after" in never.json()) == (429, False)


def test_it_answers_503_while_redis_is_down_and_then_goes_on(api, visitor, redis_server):
    id = api.post("/plans", change())["id"]
    redis_server.kill()

    with ThreadPoolExecutor(4) as pool:
        asked = [
            pool.submit(api.send, "POST", "/plans", change()),
            pool.submit(api.send, "GET", "/plans"),
            pool.submit(requests.get, f"{api.url}/healthz", timeout=60),
            pool.submit(visitor.get, "/"),
        ]
    for answer in (future.result() for future in asked):
        assert (answer.status_code, answer.headers["Retry-After"]) == (503, "5")
        assert str(redis_server.port) not in answer.text

    redis_server.start()
    until(lambda: api.send("GET", "/plans").ok)
    assert api.all("/plans", "id") == [id]


def test_dead_letters_are_redriven_or_dropped_but_never_all_by_a_slip(api, bench):
    bench.fail("switch")
    id = bench.ended(change(3))
    first, second, third = api.all("/dead-letters", "id", plan=id, code="broken")
    bench.probes.clear()

    api.post("/dead-letters/drop", {}, 422)
    api.post("/dead-letters/drop", {"plan": None, "code": "BROKEN"}, 422)
    api.post("/dead-letters/redrive", {"ids": [], "plan": id}, 422)
    api.post(f"/dead-letters/{first}/drop", {"reason": "by hand"})
    api.post(f"/dead-letters/{second}/redrive")
    assert [task["id"] for task in api.post("/dead-letters/redrive", {"plan": id})["items"]] == [third]
    bench.drain()

    assert bench.statuses(id) == ["FAILED", "COMPLETED", "COMPLETED"]
    assert api.all("/dead-letters") == []
    api.get(f"/dead-letters/{first}", 404)


def test_a_null_changes_nothing_and_none_lifts_a_rate(api, bench):
    path = f"/plans/{bench.submit(change(rate='1/m'))}/update"

    assert api.post(path, {"priority": "high", "rate": None})["rate"] == "1/m"
    assert api.post(path, {"rate": "none"})["rate"] is None


def test_a_redrive_that_changed_one_plan_names_the_other_that_refused(api, bench):
    bench.fail("switch", "a0", "b0")
    ids = sorted(bench.submit(change([f"{prefix}0", f"{prefix}1"], max_concurrency=1)) for prefix in "ab")
    for message in bench.take():
        bench.run(message)
    (running,) = [message for message in bench.take() if message.plan_id == ids[1]]
    bench.system.tasks.commit(bench.begin(running), "token")
    bench.client.cancel(ids[1])

    answer = api.post("/dead-letters/redrive", {"code": "BROKEN"})

    assert [task["plan_id"] for task in answer["items"]] == ids[:1]
    assert f"Plan {ids[1]} is being cancelled" in answer["warnings"][0]
