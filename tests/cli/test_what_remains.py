"""The command line never says plain "rolled back" or "completed" where that would claim too much."""

import pytest

from tests.support.cli import executor, reported, saved
from tests.support.plans import plan, post, stage
from tests.support.target import Reply
from tests.support.waiting import until

WRITE = {"type": "redis_write", "key": "cfg:{{ tenant.id }}", "value": "{{ plan.version }}"}


@pytest.fixture
def pool():
    return "threads"


def test_a_rollback_that_leaves_an_effect_exits_3(celery_setup, target):
    waves = [{"name": "canary", "size": 1}]
    call = stage("call", post(target, "call"), when="{{ tenant.id != 't1' }}")
    name = (spec := plan(stage("write", WRITE), call, tenants=4, waves=waves))["name"]
    executor("submit", saved(spec), "--wait")

    executor("rollback", name, "--tenant", "t1", "--wait")
    executor("rollback", name, "--tenant", "t2", "--wait", code=3)
    executor("rollback", name, "--wave", "canary", "--wait", code=3)
    whole = executor("rollback", name, "--wait", code=3)

    assert "ROLLED_BACK, with effects that are not undone" in whole.stdout
    assert "4 rolled back; 3 with effects not undone" in executor("plans").stdout
    assert [len(task["not_undone"]) for task in reported("tasks", name)] == [1, 0, 1, 1]
    assert "not undone: call: POST" in executor("tenant", "t0").stdout


def test_a_redriven_undo_that_leaves_an_effect_exits_3(celery_setup, target):
    check = [{"type": "http", "url": f"{target.url}/check"}]
    name = (spec := plan(stage("call", post(target, "call")), after_rollback=check))["name"]
    executor("submit", saved(spec), "--wait")
    target.on("/check", Reply(400))
    executor("rollback", name, "--wait", code=1)

    target.on("/check", Reply(200))

    executor("dlq", "redrive", "--plan", name, "--wait", code=3)


def test_skipped_and_superseded_tenants_are_counted_apart(celery_setup):
    older = plan(stage("write", WRITE, when="{{ tenant.id != 't0' }}"), tenants=3, version="41")
    held = reported("submit", saved(older), "--hold")["id"]
    executor("submit", saved({**older, "version": "42", "tenants": ["t2"]}), "--wait")

    shown = executor("start", held, "--wait", code=3).stdout

    assert "1 completed, 1 skipped, 1 superseded" in shown


def test_a_cancel_that_leaves_a_request_on_its_way_exits_3(celery_setup, target):
    gate = target.hold("/call")
    plan_id = reported("submit", saved(plan(stage("call", post(target, "call")))))["id"]
    until(target.paths)

    shown = executor("cancel", plan_id, "--terminate", "--wait", code=3).stdout

    gate.set()
    assert "1 cancelled; 1 with effects not undone" in shown
