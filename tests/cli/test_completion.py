"""Completion in a real bash."""

import os
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.plans import plan

_PRESS_TAB = """
source ~/.bashrc
COMP_WORDS=(executor "$@") COMP_CWORD=$#
$(complete -p executor | sed 's/.*-F \\([^ ]*\\).*/\\1/') executor
printf '%s\\n' "${COMPREPLY[@]}"
"""


@pytest.fixture(autouse=True)
def _installed_in_bash(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    # Without the `true`, bash would replace itself with the command, which could then find no shell.
    subprocess.run(["bash", "-c", "executor --install-completion && true"], check=True, capture_output=True)


def offered(line):
    done = subprocess.run(
        ["bash", "-c", _PRESS_TAB, "bash", *line.split(" ")], capture_output=True, text=True, timeout=60
    )
    assert done.stderr == ""
    return done.stdout.split()


def test_commands_options_plans_waves_and_schedules_are_completed(client):
    waves = [{"name": "canary", "size": 1}, {"name": "rest"}]
    plan_id = client.submit(plan(name="routing", tenants=2, waves=waves), hold=True).id
    odd_id = client.submit(plan(name="$(touch ran) `touch ran`;x"), hold=True).id
    client.schedules.add({"name": "nightly", "cron": "0 3 * * *", "plan": plan()})

    assert offered("up") == ["update", "up"]
    assert offered("cancel --term") == ["--terminate"]
    assert offered("rollback ") == [odd_id, "routing"]
    assert offered(f"dlq list --plan {plan_id[:5]}") == [plan_id]
    assert offered("approve routing --wave ") == ["canary", "rest"]
    assert offered("schedule pause n") == ["nightly"]
    assert not Path("ran").exists()


def test_completing_does_not_start_the_private_redis():
    folder = Path(os.environ["EXECUTOR_HOME"], "redis")
    folder.mkdir(parents=True)

    assert offered("status ") == []
    assert list(folder.iterdir()) == []


def test_a_redis_that_never_answers_completes_nothing_and_prints_nothing(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        monkeypatch.setenv("EXECUTOR_REDIS_URL", f"redis://127.0.0.1:{port}?socket_timeout=600")

        assert offered("status ") == []
