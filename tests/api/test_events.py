from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from executor.domain import limits
from tests.support.api import change
from tests.support.waiting import until


def test_a_stream_resumes_after_any_event_without_a_gap_or_a_repeat(api, bench):
    id = bench.submit(change(2))
    path = f"/plans/{id}/events"

    with api.stream(path) as events:
        seen = [next(events)]
        bench.drain()
        seen += events

    whole = [event.model_dump(mode="json") for event in bench.client.events(id)]
    assert [event for _, event in seen] == whole == api.all(path, limit=3)
    for index, (last, _) in enumerate(seen[:-1]):
        with api.stream(path, last) as events:
            assert list(events) == seen[index + 1 :]
    assert api.send("GET", f"{path}?follow=true", headers={"Last-Event-ID": seen[-1][0]}).status_code == 204
    api.call("GET", f"{path}?follow=true", status=422, headers={"Last-Event-ID": "7"})


def test_the_stream_of_all_plans_begins_now_and_keeps_what_happens_while_its_reader_is_away(api, bench):
    bench.ended(change())
    path = "/events?type=PlanCompleted"

    with api.stream(path) as events:
        first = bench.ended(change())
        last, event = next(events)
    later = [bench.ended(change()) for _ in range(2)]

    assert event["plan_id"] == first
    with api.stream(path, last) as events:
        assert [event["plan_id"] for _, event in islice(events, 2)] == later
    assert "PlanCompleted" in api.get("/events", 422, type="PlanComplete")["detail"]


def test_a_stream_outlasts_a_restart_of_redis(api, bench, redis_server):
    with api.stream("/events?type=PlanCompleted") as events:
        redis_server.kill()
        redis_server.start()
        until(lambda: api.send("GET", "/me").ok)
        id = bench.ended(change())

        assert next(events)[1]["plan_id"] == id


def test_revoking_a_token_ends_its_stream(api, bench):
    with api.stream("/events") as events:
        bench.client.tokens.revoke("ci")

        assert list(events) == []


def test_streams_are_limited_and_a_reader_that_leaves_makes_room_for_another(api, monkeypatch):
    monkeypatch.setattr(limits, "STREAMS", 2)

    def follow(_=None):
        return api.send("GET", "/events?follow=true", stream=True)

    with ThreadPoolExecutor(10) as pool:
        answers = list(pool.map(follow, range(10)))
    for answer in answers:
        answer.close()

    assert sorted(answer.status_code for answer in answers) == [200] * 2 + [429] * 8
    until(follow).close()


def test_a_poller_goes_on_from_the_last_page(api, bench):
    bench.ended(change())
    page = api.get("/events", type="PlanCompleted")
    later = bench.ended(change())

    assert page["next"] is None
    assert api.all("/events", "plan_id", type="PlanCompleted", cursor=page["last"]) == [later]
