"""The control commands: their exit codes, and what they say."""

import os
import pty
import subprocess

import pytest

from tests.support.bench import probed
from tests.support.cli import executor, reported, saved, typed
from tests.support.keys import snapshot
from tests.support.plans import plan, post, stage
from tests.support.target import Reply

WRITE = {"type": "redis_write", "key": "cfg:{{ tenant.id }}", "value": "{{ tenant.id }} is green"}


def next_command(done):
    return done.stdout.splitlines()[-1].removeprefix("Next: executor ").split()


def test_a_held_plan_with_an_approval_from_start_to_rollback(celery_setup, redis):
    waves = [{"name": "canary", "size": 1}, {"name": "rest", "approve": True}]
    spec = plan(stage("switch", WRITE), tenants=3, waves=waves)

    held = executor("submit", saved(spec), "--hold", "--wait", code=5)
    waiting = executor(*next_command(held), code=5)

    rows = [line.split() for line in waiting.stdout.splitlines()]
    assert ["canary", "ended", "1/1", "1", "completed"] in rows
    assert ["rest", "awaits", "approval", "0/2", "2", "created"] in rows
    assert "--wave=rest" in next_command(waiting)
    executor(*next_command(waiting))
    assert "Allowed: rollback." in executor("pause", spec["name"], code=6).stderr
    assert reported("rollback", spec["name"], "--tenant", "t1", "--wait")["chosen"] == {"ROLLED_BACK": 1}
    redis.set("cfg:t2", "theirs")
    assert "1 x CHANGED" in executor("rollback", spec["name"], "--wait", code=1).stdout
    assert "--force" in executor("dlq", "show", "--code", "CHANGED").stdout
    assert reported("retry", spec["name"], "--force", "--wait")["status"] == "ROLLED_BACK"
    assert redis.keys("cfg:*") == []


def test_dead_letters_from_list_to_redrive_and_drop(celery_setup, client, target):
    target.on("/call", Reply(503, b"\x1b[2Jbusy"))
    spec = plan(stage("call", post(target, "call")), tenants=3, retry={"max_retries": 1, "delay": 0})
    plan_id = client.wait(client.submit(spec).id, 60).id

    listed = executor("dlq", "list")
    shown = executor(*next_command(listed)).stdout

    assert f"3 x HTTP_503 in plan {spec['name']} {plan_id}" in listed.stdout
    assert ("Attempts: 2" in shown, r"Last response: 503 \x1b[2Jbusy" in shown) == (True, True)
    assert reported("dlq", "drop", f"{plan_id}-0", "--reason", "by hand")[0]["reason"] == "by hand"
    target.on("/call", lambda seen: Reply(200 if seen.path.endswith("t1") else 400))
    executor("dlq", "redrive", "--code", "HTTP_503", "--wait", code=3)
    (letter,) = reported("dlq", "list", "--plan", plan_id)
    assert (
        letter.items()
        >= {"id": f"{plan_id}-2", "plan_id": plan_id, "tenant": "t2", "code": "HTTP_400"}.items()
    )
    assert "dropped: moot" in executor("dlq", "drop", "--plan", plan_id, "--reason", "moot").stdout
    assert next_command(executor("status", plan_id)) == ["tasks", plan_id]


@pytest.mark.parametrize(("answer", "code", "status"), [("", 1, "RUNNING"), ("y", 0, "CANCELLED")])
def test_cancel_asks_first_on_a_terminal(client, answer, code, status):
    submitted = client.submit(plan(tenants=2))
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{answer}\n".encode())

    done = subprocess.run(["executor", "revoke", submitted.id, "--wait"], stdin=terminal, capture_output=True)

    os.close(keyboard)
    os.close(terminal)
    assert done.stderr.startswith(b"Cancel all 2 tenants of plan")
    assert (done.returncode, client.status(submitted.id).status) == (code, status)


def test_the_question_before_a_rollback_says_what_it_cannot_undo(client):
    submitted = client.submit(plan(stage("purge", irreversible=True)))
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")

    done = subprocess.run(["executor", "rollback", submitted.id], stdin=terminal, capture_output=True)

    os.close(keyboard)
    os.close(terminal)
    assert done.stderr.startswith(b"Warning: stage purge is irreversible")
    assert b"the plan can never go forward again. [y/N]" in done.stderr


def test_diff_groups_like_changes_and_has_no_effect(redis_server, redis, target):
    redis.mset({f"cfg:t{n}": f"t{n} is {'green' if n == 4 else 'blue'}" for n in range(5)})
    before = snapshot(redis_server, "*")

    shown = executor("diff", saved(plan(stage("switch", WRITE, post(target, "call")), name="p", tenants=6)))

    assert shown.stdout.splitlines() == [
        "p version 2 would act on 6 of 6 tenants",
        "switch: redis_write",
        "  cfg:{tenant}  for t0, t1, t2 and 1 more",
        "    - {tenant} is blue",
        "    + {tenant} is green",
        "  cfg:{tenant}  for t4",
        "    = {tenant} is green",
        "  cfg:{tenant}  for t5",
        "    - (none)",
        "    + {tenant} is green",
        "switch: http",
        f"  POST {target.url}/call/{{tenant}}  for t0, t1, t2 and 3 more",
    ]
    assert (snapshot(redis_server, "*"), target.seen) == (before, [])


def test_a_retry_that_would_start_untouched_tenants_asks_on_a_terminal_and_warns_elsewhere(bench):
    bench.fail("a", "t0")
    plan_id = bench.ended(plan(*probed("a"), tenants=4, max_concurrency=1, max_failures=0))
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")

    asked = subprocess.run(["executor", "retry", f"{plan_id}-0"], stdin=terminal, capture_output=True)

    os.close(keyboard)
    os.close(terminal)
    assert b"3 untouched tenants will then start too.\nGo ahead? [y/N]" in asked.stderr
    assert bench.status(plan_id) == "FAILED"
    assert "3 untouched tenants" in typed(f"retry {plan_id}-0")
    assert bench.status(plan_id) == "RUNNING"
