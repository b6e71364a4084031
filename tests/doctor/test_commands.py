from pathlib import Path

from executor.doctor.commands import check_commands
from executor.settings import Settings


def test_each_commands_program_and_folder_are_looked_for_and_nothing_is_run(tmp_path):
    Path("app").mkdir()
    Path("app/tool").write_text("#!/bin/sh\ntouch ran")
    Path("app/tool").chmod(0o755)
    Path("app/text").touch()
    commands = {
        "beside": {"run": ["./tool"], "cwd": "app"},
        "own_path": {"run": "tool", "set_env": {"PATH": str(tmp_path / "app")}},
        "off_path": {"run": ["tool"], "cwd": "app"},
        "no_folder": {"run": ["sh"], "cwd": "gone"},
        "no_file": {"run": ["app/gone"]},
        "text": {"run": ["app/text"]},
        "unset": {"run": ["sh"], "inherit_env": ["PATH", "NEVER_SET"]},
    }

    findings = check_commands(Settings.load(commands=commands))

    assert [(it.check, it.status, it.message.replace(f"{tmp_path}/", "")) for it in findings] == [
        ("command beside", "ok", "app/tool in app"),
        ("command own_path", "ok", "app/tool"),
        ("command off_path", "fault", "no program 'tool' is on the PATH; for the file in app, write ./tool"),
        ("command no_folder", "fault", "the folder gone does not exist"),
        ("command no_file", "fault", "the program app/gone does not exist"),
        ("command text", "fault", "the file app/text is not executable"),
        ("command unset", "warning", "`inherit_env` names what is not set here: NEVER_SET"),
    ]
    assert list(tmp_path.rglob("ran")) == []
