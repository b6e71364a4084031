"""Only a local plan on the private Redis may run a program that the settings do not name."""

import socket
from pathlib import Path

import pytest
import yaml

from executor import Client, InvalidPlan
from executor.api.server import Server
from executor.planfile.checks.selection import Criteria
from executor.testing import (
    executor_client,
    executor_connections,
    executor_longest_wait,
    executor_real_connections,
)
from tests.support.cli import _forks, _on_path_and_leaving_nothing_running, background, executor, saved
from tests.support.commands import command, note, notes
from tests.support.docs import blocks
from tests.support.plans import plan, stage
from tests.support.requests import QUEUE, SUBMIT
from tests.support.waiting import until
from tests.support.web import Api

__all__ = [
    "_forks",
    "_on_path_and_leaving_nothing_running",
    "background",
    "executor_client",
    "executor_connections",
    "executor_longest_wait",
    "executor_real_connections",
]


def noting(**keys):
    return plan(stage("only", command(note("ran"))), **keys)


def test_a_local_plan_runs_any_program_in_its_own_folder(monkeypatch):
    monkeypatch.setenv("EXECUTOR_REDIS_URL", "memory://")
    Path("plans").mkdir()
    Path("plans/tool").write_text(f"#!/bin/sh\n{note('$1 $ANY')}")
    Path("plans/tool").chmod(0o755)
    step = {"type": "command", "run": ["./tool", "{{ tenant.id }}"], "env": {"ANY": "thing"}}
    file = Path(saved(plan(stage("only", step)))).rename("plans/plan.json")

    executor("run", str(file))

    assert notes("plans/notes") == ["t0", "thing"]


def test_a_command_runs_in_a_tests_own_process(executor_client):
    assert (executor_client.run(noting(), timeout=60).status, notes()) == ("COMPLETED", ["ran"])


@pytest.mark.parametrize("settings", [{}])
def test_on_a_configured_redis_a_plan_runs_only_what_the_settings_name(redis_server):
    Path("executor.toml").write_text(blocks("docs/reference/command.md", "toml")[0])
    (step,) = yaml.safe_load(blocks("docs/reference/command.md", "yaml")[0])

    with Client() as client:
        client.validate(plan(stage("only", step)))
        with pytest.raises(InvalidPlan, match="no command is named 'sh'"):
            client.validate(noting())
        with pytest.raises(InvalidPlan, match=r"must be a name under \[commands\]"):
            client.validate(plan(stage("only", {**step, "undo": ["/bin/sh"]})))


@pytest.mark.parametrize("settings", [{}])
def test_a_worker_on_a_configured_redis_ignores_a_plans_folder(bench, finish):
    with Client("memory://") as local:
        checked = local._check(noting(), None, None, None, None, None, Criteria(), dict)
    assert checked.definition.folder

    task = finish(bench.client._actor.submit(checked, None, None))

    assert (task.failure.code, notes()) == ("UNKNOWN_COMMAND", [])


def test_on_the_private_redis_no_plan_from_http_celery_or_a_schedule_runs_any_program(background, tmp_path):
    with Client() as client, socket.create_server(("127.0.0.1", 0)) as listener:
        server = Server(client._system, listener, None)
        with server.in_background():
            api = Api(server.url, client.tokens.create("ci", "admin").token)
            # With no worker up, a name cannot be judged at submit.
            early = api.post("/plans", noting())["id"]
            client.schedules.add({"name": "yearly", "cron": "0 0 1 1 *", "plan": noting()})
            api.post("/plans", noting(folder=str(tmp_path)), 422)

            worker = background("executor", "worker", "--pool=threads", "--loglevel=info")
            until(lambda: " ready." in worker.logs())

            assert client.tasks(client.wait(early, 60).id)[0].failure.code == "UNKNOWN_COMMAND"
            assert "no command is named 'sh'" in str(api.post("/plans", noting(), 422))
        with pytest.raises(Exception, match="no command is named 'sh'"):
            client._system.get().celery.send_task(SUBMIT, [noting()], queue=QUEUE).get(60)
        client.schedules.trigger("yearly")
        until(lambda: "no command is named 'sh'" in str(client.schedules.history("yearly")))
        assert notes() == []

        assert client.wait(client.submit(noting()).id, 60).status == "COMPLETED"
        worker.teardown()
