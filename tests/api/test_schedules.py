from tests.support.api import TASK, change, schedule


def test_a_schedule_is_added_changed_fired_and_deleted(api, bench):
    answer = api.send("POST", "/schedules", schedule(name="nightly", task=TASK, overlap="allow"))
    id = answer.json()["id"]
    assert (answer.status_code, answer.headers["Location"]) == (201, f"/api/v1/schedules/{id}")

    assert api.call("PATCH", "/schedules/nightly", {"cron": "0 3 * * *"})["cron"] == "0 3 * * *"
    assert api.call("PATCH", f"/schedules/{id}", {"cron": "61 * * * *"}, 422)["errors"][0]["path"] == "cron"
    assert (api.all("/schedules/due", "id", within="2d"), api.all("/schedules/due")) == ([id], [])
    fired = [api.post(f"/schedules/{id}/trigger")["id"] for _ in range(3)]
    assert api.all(f"/schedules/{id}/executions", "id", limit=2) == fired[::-1]
    assert bench.redis.llen("shop") == 3
    assert api.post(f"/schedules/{id}/pause")["status"] == "PAUSED"
    assert api.post(f"/schedules/{id}/complete")["status"] == "COMPLETED"
    api.post(f"/schedules/{id}/resume", status=409)
    assert api.all("/events", "type", schedule=id)[0] == "ScheduleTaskCreated"

    api.call("DELETE", f"/schedules/{id}")
    api.get(f"/schedules/{id}", 404)


def test_a_batch_is_stored_whole_or_not_at_all_and_an_entitys_schedules_change_together(api, bench):
    entity = {"source_module": "shop", "source_entity_id": "7"}
    batch = [schedule(**entity), schedule(**entity, plan=change()), schedule(source_module="mail")]

    problem = api.post("/schedules", [*batch, schedule(timezone="Mars")], 422)
    assert ([flaw["path"] for flaw in problem["errors"]], api.all("/schedules")) == (["[3].timezone"], [])

    ids = [item["id"] for item in api.post("/schedules", batch, 201)["items"]]
    assert [item["id"] for item in api.post("/schedules", batch)["items"]] == ids
    assert sorted(api.all("/schedules", "id", limit=1)) == sorted(ids)
    assert len(api.post("/schedules/pause", entity)["items"]) == 2
    assert sorted(api.all("/schedules", "id", status="paused")) == sorted(ids[:2])
    assert api.get("/schedules/stats") == bench.client.schedules.stats().model_dump(mode="json")
    api.post("/schedules/delete", {"source_module": "shop"}, 422)
    api.post("/schedules/delete", {**entity, "account": None}, 422)
    api.post("/schedules/delete", entity)
    assert api.all("/schedules", "id") == ids[2:]


def test_the_next_firings_of_an_expression(api):
    query = {"cron": "0 9 * * MON", "timezone": "Asia/Tokyo", "after": "2030-01-01T00:00:00Z", "count": 1}

    assert api.all("/schedules/next", **query) == ["2030-01-07T00:00:00Z"]


def test_pages_have_each_of_many_schedules_that_were_made_and_are_due_at_one_time(api):
    added = api.post("/schedules", [schedule(name=f"s{at}", cron="0 0 * * *") for at in range(500)])
    ids = sorted(item["id"] for item in added["items"])

    assert sorted(api.all("/schedules", "id", limit=150)) == ids
    assert sorted(api.all("/schedules/due", "id", within="2d", limit=150)) == ids
