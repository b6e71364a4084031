"""`executor schedule`."""

import json
import re
import shlex
from pathlib import Path

import pytest

from executor import BadInput
from tests.support.cli import as_json, executor, reported, typed
from tests.support.demos import demo
from tests.support.docs import blocks

SCHEDULE_FIELDS = (
    "id name status next_run_at last_run_at last_status last_duration_ms execution_count consecutive_failures"
)
EXECUTION_FIELDS = "id scheduled_for started_at status duration_ms retry_count result error plan_id"


def test_the_schedule_in_the_docs_runs_with_no_set_up():
    (spec,), (session,) = (blocks("docs/reference/schedules.md", language) for language in ("yaml", "sh"))
    Path("nightly.yaml").write_text(spec)

    added, _, history = (executor(*shlex.split(line, comments=True)[1:]) for line in session.splitlines())

    assert "At 02:00 (0 2 * * *, Europe/Berlin)" in added.stdout
    assert len(re.findall(r"\d\d 0[23]:00:00 CES?T", added.stdout)) == 5
    assert "no beat is running" in added.stderr
    (plan,) = reported("plans")
    assert re.search(rf"SUCCESS .* plan {plan['id']}", history.stdout)
    assert re.fullmatch(r"\d{4}-\d\d-\d\d", plan["version"])


def test_the_reminder_service_is_called_until_its_reminder_is_disabled():
    shown = demo("reminders")

    assert "Disabled: PAUSED" in shown
    assert len(re.findall(r"SUCCESS .* ada was told 'Stand up and stretch'", shown)) >= 2


def test_the_commands(redis_server):
    source = {"account": "a", "source_module": "m", "source_entity_id": "e"}
    call = {
        "name": "call",
        "cron": "@yearly",
        "task": {"name": "shop.report"},
        "description": "[red]\x1b[2J",
        **source,
    }
    Path("two.json").write_text(json.dumps([call, {"name": "emit", "cron": "@yearly"}]))

    assert [set(SCHEDULE_FIELDS.split()) <= shown.keys() for shown in as_json("schedule add two.json")] == [
        True
    ] * 2
    assert r"[red]\x1b[2J" in typed("schedule show call")
    changed = as_json(
        """schedule update call --cron '0 9 1 1 *' --tag x --payload '{"a": 1}' --unset description"""
    )
    assert [changed[key] for key in ("cron", "tags", "payload", "description")] == [
        "0 9 1 1 *",
        ["x"],
        {"a": 1},
        None,
    ]
    assert re.findall(r"sch-\w+ +(\w+)", typed("schedule list --tag x")) == ["call"]
    assert as_json("schedule list --due --status paused") == []
    assert set(EXECUTION_FIELDS.split()) <= as_json("schedule trigger emit --wait").keys()
    assert "RUNNING" in typed("schedule trigger call --wait --timeout 0.1", code=4)
    assert "overlap" in typed("schedule trigger call", code=6)
    older = re.search(r"Older ones: executor (.*)", typed("schedule history call --limit 1"))[1]
    assert [execution["status"] for execution in as_json(older)] == ["RUNNING"]
    assert "Still running" in typed("schedule pause --source-module m --source-entity-id e")
    assert re.search(
        r"account a +1 paused +0 executions ended, 1 streak of skipped firings",
        typed("schedule stats --recalculate"),
    )
    statuses = [
        as_json(f"schedule {command}")["status"]
        for command in ("resume call", "complete emit", "cancel call --reason x")
    ]
    assert statuses == ["ACTIVE", "COMPLETED", "CANCELLED"]
    assert "Deleted call" in typed("schedule delete call")
    assert "ScheduleTaskDeleted" in typed(f"events --schedule {changed['id']}")
    assert as_json("schedule next @daily --timezone Asia/Tokyo --after 2027-01-01 --count 1") == [
        "2027-01-01T15:00:00Z"
    ]
    for command in ("schedule pause", "schedule pause emit --account a", "schedule update emit --payload {"):
        with pytest.raises(BadInput):
            typed(command)


def test_only_a_schedule_that_would_fire_warns_that_no_beat_is_running(client, redis):
    warning = "so nothing fires"
    client.schedules.add([{"name": name, "cron": "@daily"} for name in ("active", "paused")])
    client.schedules.pause("paused")

    assert warning in typed("schedule show active")
    assert warning not in typed("schedule show paused")

    # A beat that ticks an hour from now counts as running for the rest of the test.
    in_an_hour = (redis.time()[0] + 3600) * 1000
    redis.hset("executor:beat", mapping={"seen": in_an_hour, "since": in_an_hour})
    assert warning not in typed("schedule show active")
