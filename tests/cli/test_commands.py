import json
import os
import pty
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.cli import executor, reported, saved
from tests.support.plans import plan, post, stage
from tests.support.processes import free_port
from tests.support.target import Reply
from tests.support.waiting import until

PLAN_FIELDS = "id name version status total counts waiting_for created_at updated_at"
TASK_FIELDS = """id plan_id tenant wave status stages completed_stages current_stage has_checkpoint
    pause_requested created_at updated_at waiting_for not_undone failure"""
EVENT_FIELDS = "id type plan_id task_id tenant sequence caused_by trace_id occurred_at recorded_at data"


def test_a_partly_failed_plan_as_every_command_shows_it(redis_server, target):
    target.on("/call/bad", Reply(400, b"\x1b[2J[red]no"))
    spec = plan(stage("call", post(target, "call")), tenants=["good", "bad1", "bad2"])

    ended = reported("run", saved(spec), code=3)

    assert ended.keys() >= set(PLAN_FIELDS.split())
    assert ended["counts"] == {"COMPLETED": 1, "FAILED": 2}
    assert ended["created_at"].endswith("Z")
    assert [ended] == [reported("wait", spec["name"], code=3)] == reported("plans")
    shown = executor("status", ended["id"][:6]).stdout
    assert "2 x HTTP_400 in stage call" in shown
    assert "answered 400: [red]no" in shown
    command = shown.splitlines()[-1].removeprefix("Next: executor ").split()
    assert [letter["tenant"] for letter in reported(*command)] == ["bad1", "bad2"]
    failed = reported("tasks", ended["id"], "--status", "failed")
    assert [(task["tenant"], task["failure"]["code"]) for task in failed] == [
        ("bad1", "HTTP_400"),
        ("bad2", "HTTP_400"),
    ]
    assert failed[0].keys() >= set(TASK_FIELDS.split())
    assert reported("tenant", "bad1").items() >= {"id": "bad1", "held_by": None, "tasks": failed[:1]}.items()
    events = [json.loads(line) for line in executor("events", ended["id"], "--json").stdout.splitlines()]
    assert events[0].keys() >= set(EVENT_FIELDS.split())
    assert (events[0]["type"], events[-1]["type"]) == ("PlanCreated", "PlanFailed")
    assert len(executor("events").stdout.splitlines()) == len(events)


def test_the_exit_code_tells_the_plans_status(redis_server, target):
    spec = plan()
    submitted = reported("submit", saved(spec), "--key", "k")

    waited = executor("wait", submitted["id"], "--timeout", "0.1", code=4)
    assert waited.stdout.endswith("Waiting: no worker is running\nNext: executor worker\n")
    assert reported("submit", saved(spec), "--key", "k")["id"] == submitted["id"]
    refused = executor("submit", saved(plan()), "--key", "k", "--json", code=6)
    assert json.loads(refused.stdout)["error"]["code"] == "REFUSED"
    assert "belongs to plan" in refused.stderr
    executor("pause", submitted["id"])
    executor("wait", submitted["id"], code=5)
    executor("status", "nothing", code=2)
    target.on("/call", Reply(400))
    executor("run", saved(plan(stage("call", post(target, "call")), tenants=["other"])), code=1)


def test_a_wrong_plan_exits_2_and_stores_nothing(redis):
    Path("plan.yaml").write_text("name: a\nversion: 1\ntenants: [a]\nstagse: []\n")

    refused = executor("submit", "plan.yaml", "--json", code=2)

    assert json.loads(refused.stdout)["error"]["problems"][-1] == {
        "message": "unknown key; did you mean 'stages'?",
        "key": "stagse",
        "file": "plan.yaml",
        "line": 4,
    }
    assert "plan.yaml:4: stagse: unknown key; did you mean 'stages'?" in refused.stderr
    assert redis.dbsize() == 0


@pytest.mark.parametrize("command", [["run", "FILE"], ["plans"], ["doctor"], ["worker"], ["up"]])
def test_redis_down_exits_7_naming_the_address_without_its_password(monkeypatch, command):
    address = f"127.0.0.1:{free_port()}/0"
    monkeypatch.setenv("EXECUTOR_REDIS_URL", f"redis://user:hunter2@{address}")

    failed = executor(*(saved(plan()) if word == "FILE" else word for word in command), code=7)

    assert f"redis://{address}" in failed.stderr
    assert "hunter2" not in failed.stderr


def test_a_frozen_redis_exits_7(redis_server):
    redis_server.kill("SIGSTOP")

    assert "Timeout" in executor("plans", code=7).stderr


def test_variables_outrank_the_settings_file_and_a_wrong_setting_is_named(redis_server, monkeypatch):
    Path("executor.toml").write_text("max_concurrency = 3\n")
    assert reported("submit", saved(plan()))["max_concurrency"] == 3
    monkeypatch.setenv("EXECUTOR_MAX_CONCURRENCY", "4")
    assert reported("submit", saved(plan()))["max_concurrency"] == 4

    Path("executor.toml").write_text("lease_second = 3\n")

    assert "did you mean 'lease_seconds'?" in executor("plans", code=2).stderr


def test_doctor_finds_a_redis_that_may_not_sync_each_write(client, redis):
    def persistence():
        return next(
            f"{finding.status}: {finding.message}"
            for finding in client.doctor()
            if finding.check == "persistence"
        )

    assert re.match("warning: appendfsync is everysec.*set appendfsync always", persistence())
    redis.config_set("appendfsync", "always")
    assert persistence().startswith("ok")
    redis.config_set("no-appendfsync-on-rewrite", "yes")
    assert re.match("warning: .*set no-appendfsync-on-rewrite no", persistence())
    redis.execute_command("ACL", "SETUSER", "default", "-config")
    assert re.match("warning: .*forbids CONFIG", persistence())


def test_doctor_finds_eviction(redis):
    redis.config_set("appendfsync", "always")
    assert {finding["check"] for finding in reported("doctor") if finding["status"] != "ok"} == {"workers"}

    redis.config_set("maxmemory-policy", "allkeys-lru")

    assert "set it to noeviction" in executor("doctor", code=1).stdout


def test_doctor_finds_a_full_redis_and_a_missing_password(redis):
    redis.config_set("maxmemory", 1)
    assert "all work stops" in executor("doctor", code=1).stdout

    redis.config_set("requirepass", "hunter2")

    assert "wants a password" in executor("doctor", code=7).stderr


def test_ctrl_c_pauses_a_run_once_its_running_stage_has_ended(client, background, target):
    gate = target.hold("/one")
    spec = plan(
        stage("one", post(target, "one")), stage("two", post(target, "two")), tenants=2, max_concurrency=1
    )
    run = background("executor", "run", saved(spec))
    until(target.requests)

    run.kill("SIGINT")
    until(lambda: client.status(spec["name"]).status == "PAUSED")
    assert run.status == "running"
    gate.set()

    assert run.process.wait(60) == 130
    assert f"Next: executor resume {client.status(spec['name']).id} --wait" in run.logs()
    assert target.paths() == ["/one/t0"]
    assert [(task.status, task.completed_stages) for task in client.tasks(spec["name"])] == [
        ("PAUSED", ["one"]),
        ("PENDING", []),
    ]


def test_ctrl_c_on_a_watcher_only_detaches(client, background):
    submitted = client.submit(plan())
    watcher = background("executor", "status", submitted.id, "--watch")
    until(lambda: "no worker is running" in watcher.logs())

    watcher.kill("SIGINT")

    assert watcher.process.wait(60) == 130
    assert client.status(submitted.id).status == "RUNNING"


def test_on_a_terminal_the_view_is_live(redis_server, target):
    gate = target.hold("/call/t1")
    spec = plan(stage("call", post(target, "call")), tenants=3, max_concurrency=1)
    screen, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "PYTHONUTF8": "1"}
    with subprocess.Popen(
        ["executor", "run", saved(spec)], stdout=terminal, stderr=terminal, env=environment
    ) as run:
        os.close(terminal)
        shown = b""
        with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as output:
            while part := output.read(4096):
                shown += part
                if b"1/3  about" in shown and b"1 for a slot (max_concurrency 1)" in shown:
                    gate.set()

    assert (gate.is_set(), run.returncode) == (True, 0)
    assert "█" * 30 in shown.decode()


def test_the_worker_of_a_run_skips_a_plan_whose_secret_it_lacks(client, target, start_worker):
    theirs = client.submit(plan(stage("call", post(target, "call", body="{{ secret('TOKEN') }}"))))

    executor("run", saved(plan(stage("bake", {"type": "wait", "duration": 1}))), "--timeout=60")

    assert client.status(theirs.id).counts == {"PENDING": 1}
    start_worker(env={"EXECUTOR_SECRET_TOKEN": "theirs"})
    assert client.wait(theirs.id, 60).status == "COMPLETED"


def test_a_variable_that_is_misspelt_is_named(monkeypatch):
    file = saved(plan())
    monkeypatch.setenv("EXECUTOR_NUMBER", "1")
    monkeypatch.setenv("EXECUTOR_SERVICE_HOST", "10.0.0.1")
    assert executor("validate", file).stderr == ""
    monkeypatch.setenv("EXECUTOR_LOG_FORMT", "json")
    assert "did you mean EXECUTOR_LOG_FORMAT?" in executor("validate", file).stderr
