"""What a plan's page and the list of plans say."""

import re

from executor.api.dashboard import approval
from executor.api.dashboard.words import prose
from executor.client.system import System
from executor.domain.errors import Unreachable
from tests.support.api import change, schedule
from tests.support.bench import probe
from tests.support.cli import executor
from tests.support.gates import prometheus, rollout  # noqa: F401
from tests.support.plans import plan, stage
from tests.support.waiting import until
from tests.support.web import Visitor

WAVES = [{"name": "canary", "size": 1}, {"name": "rest", "approve": True}]


def write(key, value, **keys):
    return {"type": "redis_write", "key": key + ":{{ tenant.id }}", "value": value, **keys}


def awaiting(bench, *steps, tenants=3, **keys):
    steps = steps or [write("route", "green")]
    return bench.ended(plan(stage("switch", *steps), tenants=tenants, waves=WAVES, **keys))


def tabs_with(visitor, name):
    tabs = ["needs a person", "under way", "failed", "completed", "rolled back or cancelled"]
    return [tab for tab in tabs if name in visitor.text(f"/?show={tab}")]


def test_an_approval_shows_the_steps_the_coming_waves_diff_and_what_cannot_be_undone(visitor, bench):
    bench.redis.mset({"route:t1": "blue", "route:t2": "green"})
    stages = [stage("switch", write("route", "green")), stage("purge", probe("p"), irreversible=True)]
    id = bench.ended(plan(*stages, tenants=3, waves=WAVES, name="move"))

    page = visitor.text(f"/plans/{id}")

    assert "move Awaits approval" in page
    assert "Paused" not in page
    assert "route:{tenant} for t1 now blue then green route:{tenant} for t2 stays green" in page
    assert "for t0" not in page
    assert "switch redis_write route:{{ tenant.id }}" in page
    assert "Cannot be undone stage purge is irreversible" in page
    assert tabs_with(visitor, "move") == ["needs a person", "under way"]
    assert "PAUSED (awaits approval)" in executor("status", id).stdout
    assert bench.redis.get("route:t1") == "blue"


def test_a_viewer_is_not_shown_what_a_key_holds_now(api_for, bench):
    bench.redis.set("route:t1", "older-value")
    id, viewer = awaiting(bench, write("route", "green")), api_for("viewer")

    page = Visitor(viewer.url, viewer.token).text(f"/plans/{id}")

    assert "then green" in page
    assert "older-value" not in page


def test_no_secret_or_sensitive_value_is_shown(visitor, bench, monkeypatch):
    monkeypatch.setenv("EXECUTOR_SECRET_KEY", "hunter2-new")
    bench.redis.mset({"key:t1": "hunter2-old", "pin:t1": "hunter2-pin", "note:t1": "was hunter2-new"})
    steps = [
        write("key", "{{ secret('KEY') }}"),
        write("pin", "hunter2-plain", sensitive=True),
        write("note", "none"),
    ]
    id = bench.submit(plan(stage("rotate", *steps), tenants=2), hold=True)

    for path in (f"/plans/{id}", f"/plans/{id}/changes"):
        assert "pin:{tenant} for t1 now [secret] then [secret]" in visitor.text(path)
        assert "hunter2" not in visitor.get(path).text


def test_a_caller_with_part_of_a_plan_sees_neither_its_steps_nor_its_changes(api_for, bench):
    id = awaiting(bench, write("route", "private-value"))
    bench.client.pause(id, reason="t2 is sick")
    limited = api_for("viewer", tenants=["t1"])
    visitor = Visitor(limited.url, limited.token)

    page = visitor.text(f"/plans/{id}")

    assert "Paused the plan" in page
    assert not re.search("private-value|route:|t2 is sick", page)
    assert visitor.get(f"/plans/{id}/changes?wave=rest").status_code == 403


def test_a_diff_that_cannot_be_read_says_so_and_a_refresh_reads_none(visitor, bench, monkeypatch):
    id, calls = awaiting(bench), []

    def unreachable(_, checked):
        calls.append(checked)
        raise Unreachable("Redis: connection refused")

    monkeypatch.setattr(System, "diff", unreachable)

    assert "The changes cannot be read Redis: connection refused" in visitor.text(f"/plans/{id}")
    assert "Show the changes" in visitor.get(f"/plans/{id}", headers={"X-Refresh": "1"}).text
    assert len(calls) == 1


def test_a_large_wave_is_sampled_and_says_so(visitor, bench, monkeypatch):
    monkeypatch.setattr(approval, "_MOST_TENANTS", 3)
    id = awaiting(bench, tenants=11)
    bench.client.cancel(id, tenants=["t1"])
    bench.drain()

    page = visitor.text(f"/plans/{id}/changes?wave=rest")

    assert "3 of 9 tenants" in page
    assert "for t2, t5, t8 now no value then green" in page


def test_each_wave_shows_how_its_gates_went(visitor, rollout, prometheus):  # noqa: F811
    prometheus.values = {"t0": 0.01, "t1": 0.01}
    rollout.start(waves=[{"name": "canary", "size": 2, "bake": "1h"}, WAVES[1]])
    rollout.end_bake()

    assert "2 completed Gate errors: passing, 0.01" in visitor.text(f"/plans/{rollout.id}")


def test_a_deliberate_rollback_of_a_tenant_is_no_failure(visitor, bench):
    id = bench.ended(change(3, name="move"))
    bench.client.rollback(id, tenants=["t1"], reason="the customer asked")
    bench.drain()

    page = visitor.text(f"/plans/{id}")

    assert bench.status(id) == "PARTIAL_FAILED"
    assert "move Partly rolled back" in page
    assert "Nothing failed. 1 tenant was rolled back on request." in page
    assert re.search(r"rollback of 1 tenant : t1 by \S+ the customer asked", page)
    assert tabs_with(visitor, "move") == ["rolled back or cancelled"]
    assert "Nothing failed." in executor("status", id).stdout


def test_a_tenant_that_failed_and_was_undone_is_still_a_failure(visitor, bench):
    bench.fail("switch", "t0")
    id = bench.ended(change(2, name="move", on_failure="rollback"))

    assert "move Partly failed" in visitor.text(f"/plans/{id}")
    assert tabs_with(visitor, "move") == ["failed"]


def test_cancelled_tenants_are_not_listed_as_failures(visitor, bench):
    id = awaiting(bench)
    bench.client.cancel(id, reason="not today")
    bench.drain()

    page = visitor.text(f"/plans/{id}")

    assert "Failures by cause" not in page
    assert "2 tenants cancelled , such as t1: not today" in page


def test_a_stopped_plan_needs_a_person_until_it_is_rolled_back(visitor, bench):
    bench.fail("switch", "t0")
    id = bench.ended(change(3, name="move", waves=WAVES, max_failures=0))

    assert "Needs a person The plan has stopped, with 2 tenants still to go." in visitor.text(f"/plans/{id}")
    assert tabs_with(visitor, "move") == ["needs a person", "failed"]

    bench.client.rollback(id)
    bench.drain()
    assert not re.search("Needs a person|failure budget", visitor.text(f"/plans/{id}"))


def test_a_tenant_fixed_by_hand_says_so_and_needs_nobody(visitor, bench):
    bench.fail("switch", "t0")
    id = bench.ended(change(1, name="move", max_failures=0))
    assert "1 dead letter is not dealt with" in visitor.text(f"/plans/{id}")

    bench.client.drop(f"{id}-0", reason="ran the SQL myself")

    page = visitor.text(f"/plans/{id}")
    assert re.search(r"fixed by hand : t0 by \S+ ran the SQL myself", page)
    assert not re.search("Needs a person|failure budget", page)
    assert "Fixed by hand : ran the SQL myself" in visitor.text(f"/plans/{id}/tasks")


def test_the_time_taken_leaves_out_every_wait_for_a_person(bench):
    id, client = awaiting(bench), bench.client
    client.approve(id)
    client.pause(id)
    client.resume(id)
    bench.drain()
    client.rollback(id)
    bench.drain()

    at = {event.type: event.occurred_at for event in client.events(id)}
    spells = [
        ("Started", "ApprovalRequested"),
        ("Approved", "Paused"),
        ("Resumed", "Completed"),
        ("RollbackStarted", "RolledBack"),
    ]
    millis = sum(
        round((at[f"Plan{end}"] - at[f"Plan{start}"]).total_seconds() * 1000) for start, end in spells
    )
    assert client.status(id).seconds_worked == millis / 1000
    assert client.replay(id).differences == []


def test_a_plan_links_to_its_schedule_while_that_exists(visitor, api_for, client, start_worker):
    schedules = client.schedules
    added = schedules.add(schedule(plan=plan(tenants=2)))
    schedules.trigger(added.id)
    start_worker()
    path, link = f"/plans/{until(client.plans)[0].id}", f'href="/schedules/{added.id}"'
    assert link in visitor.get(path).text
    limited = api_for("viewer", tenants=["t1"])
    assert link not in Visitor(limited.url, limited.token).get(path).text

    schedules.delete(added.id)
    assert link not in visitor.get(path).text


def test_backticks_become_code_and_the_rest_stays_text():
    assert prose("`<b>` & `x") == "<code>&lt;b&gt;</code> &amp; `x"
