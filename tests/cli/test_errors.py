"""Errors with `--json`, and `--help`."""

import json
import os
import signal
import subprocess
import sys
from functools import cache

import pytest
import typer

from executor.cli import app, main
from executor.cli.client import Client
from tests.support.cli import executor, reported, saved
from tests.support.plans import plan
from tests.support.processes import unused_port


def commands(command=None, path=()):
    command = command or typer.main.get_command(app)
    yield path
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, (*path, name))


# These three pass their options on to Celery and Flower.
OWN = [path for path in commands() if path not in (("worker",), ("beat",), ("flower",))]


@pytest.fixture
def here(monkeypatch, capsys):
    """Runs the command in this process, and returns its exit code and its standard output."""

    monkeypatch.setattr(typer.main, "get_command", cache(typer.main.get_command))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["executor", *arguments])
        with pytest.raises(SystemExit) as raised:
            main()
        return raised.value.code, capsys.readouterr().out

    return run


def test_every_command_reports_a_usage_error_as_json_and_gives_its_flags_no_type(here):
    for path in OWN:
        code, output = here(*path, "--no-such-option", "--json")
        error = json.loads(output)["error"]
        assert (code, error["code"], error["problems"]) == (2, "USAGE", [])
        assert "--no-such-option" in error["message"]
        code, output = here(*path, "--help")
        assert (code, "--help" in output, "<bool>" in output) == (0, True, False)


def test_the_help_of_rollback_warns_that_it_is_final_and_fits_any_width(here, monkeypatch):
    monkeypatch.setattr("typer.rich_utils.MAX_WIDTH", 1000)

    _, output = here("rollback", "--help")

    assert "that plan never goes forward again. To stop only for now, use `pause`." in output


@pytest.mark.parametrize(
    ("arguments", "code", "exit_code"),
    [
        (["nothing"], "USAGE", 2),
        (["status"], "USAGE", 2),
        (["wait", "p", "--timeout=soon"], "USAGE", 2),
        (["status", "\udcff"], "BAD_INPUT", 2),
        (["status", "nothing"], "NOT_FOUND", 2),
        (["events", "nothing"], "NOT_FOUND", 2),
        (["schedule", "next", "0/90 * * * *"], "BAD_INPUT", 2),
    ],
)
def test_an_error_is_one_document(redis_server, arguments, code, exit_code):
    error = reported(*arguments, code=exit_code)["error"]

    assert (list(error), error["code"]) == (["code", "message", "problems"], code)


@pytest.mark.parametrize(
    ("variable", "value", "code", "exit_code"),
    [
        ("EXECUTOR_LEASE_SECONDS", "soon", "BAD_INPUT", 2),
        ("EXECUTOR_REDIS_URL", "redis://127.0.0.1:{port}/0", "UNREACHABLE", 7),
    ],
)
def test_a_fault_in_the_set_up_is_one_document(monkeypatch, variable, value, code, exit_code):
    monkeypatch.setenv(variable, value.format(port=unused_port()))

    done = executor("plans", "--json", code=exit_code)

    assert json.loads(done.stdout) == {
        "error": {"code": code, "message": done.stderr.strip(), "problems": []}
    }


@pytest.mark.parametrize("settings", [{"quota__tasks": 1}])
def test_back_pressure_gives_its_own_code(redis_server):
    assert reported("submit", saved(plan(tenants=2)), code=6)["error"]["code"] == "QUOTA"


def test_without_json_and_after_a_double_dash_standard_output_stays_empty(redis_server):
    assert executor("status", "nothing", code=2).stdout == ""
    assert executor("status", "--", "--json", code=2).stdout == ""
    assert "Missing argument" in executor("status", code=2).stderr


@pytest.mark.parametrize(
    ("fault", "code", "exit_code"),
    [(KeyError("x"), "UNEXPECTED", 1), (KeyboardInterrupt(), "INTERRUPTED", 130)],
)
def test_a_bug_or_ctrl_c_prints_an_error_document_unless_the_result_is_already_printed(
    here, redis_server, monkeypatch, fault, code, exit_code
):
    def fail(*_, **__):
        raise fault

    plan_file = saved(plan())
    monkeypatch.setattr(Client, "plans", fail)
    exited, output = here("plans", "--json")
    assert (exited, json.loads(output)["error"]["code"]) == (exit_code, code)

    monkeypatch.setattr(Client, "__exit__", fail)
    exited, output = here("submit", plan_file, "--hold", "--json")
    assert (exited, json.loads(output)["status"]) == (exit_code, "READY")


def test_ctrl_c_ends_a_stream_of_events_with_a_line_of_its_own(client):
    plan_id = client.submit(plan(), hold=True).id
    command = ["executor", "events", plan_id, "--follow", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        last = json.loads(process.stdout.readlines()[-1])

    assert (process.returncode, last["error"]["code"]) == (130, "INTERRUPTED")


def test_ctrl_c_while_the_command_is_still_loading():
    script = """
import os, signal, sys
def interrupt(event, about):
    if event == "import" and about[0] == "typer":
        os.kill(os.getpid(), signal.SIGINT)
sys.addaudithook(interrupt)
from executor.__main__ import main
main()
"""
    done = subprocess.run([sys.executable, "-c", script, "plans", "--json"], capture_output=True, text=True)

    assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (130, "INTERRUPTED")
    assert "Traceback" not in done.stderr


def test_answering_no_is_an_error_too(client):
    plan_id = client.submit(plan(), hold=True).id
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"n\n")

    done = subprocess.run(["executor", "cancel", plan_id, "--json"], stdin=terminal, capture_output=True)

    os.close(keyboard)
    os.close(terminal)
    assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (1, "DECLINED")
