"""Runs the `executor` command. A conftest.py imports the fixtures that its tests need."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from typer.testing import CliRunner

from executor.cli import app
from tests.support.forks import forked, start_server
from tests.support.processes import Process
from tests.support.waiting import until


@pytest.fixture(scope="session", autouse=True)
def _forks(_without_the_users_settings, _with_ctrl_c):
    start_server()


@pytest.fixture(autouse=True)
def _on_path_and_leaving_nothing_running(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("STARTED_BY_TEST", str(tmp_path))
    yield
    until(lambda: not own_processes(tmp_path), what="the test's processes to end")


def own_processes(tmp_path):
    """Returns the processes that the test has started.

    Redis overwrites its environment with its title, so it is recognised by its working directory.
    """
    return [
        process
        for process in psutil.process_iter(["environ", "cwd", "cmdline"])
        if process.pid != os.getpid()
        and (
            (process.info["environ"] or {}).get("STARTED_BY_TEST") == str(tmp_path)
            or Path(process.info["cwd"] or "/").is_relative_to(tmp_path)
        )
    ]


def executor(*arguments, code=0):
    return _checked(forked(*arguments), code)


def installed(*arguments, code=0):
    """Runs the `executor` on the PATH in a new interpreter, instead of a fork."""
    return _checked(
        subprocess.run(["executor", *arguments], capture_output=True, text=True, timeout=120), code
    )


def _checked(done, code):
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def reported(*arguments, code=0):
    return json.loads(executor(*arguments, "--json", code=code).stdout)


def typed(command, code=0):
    """Runs the command in this process, which saves its start-up time, and returns its output."""
    done = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.output


def as_json(command):
    return json.JSONDecoder().raw_decode(typed(f"{command} --json"))[0]


def saved(spec):
    path = Path(f"{spec['name']}.json")
    path.write_text(json.dumps(spec))
    return str(path)


@pytest.fixture
def background(tmp_path):
    started = []

    def start(*command, **keys):
        started.append(Process(command, tmp_path, **keys))
        return started[-1]

    yield start
    for process in started:
        process.teardown()
        print(process.logs()[-5000:])
