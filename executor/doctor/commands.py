"""Checks that this machine has the program and the folder of each entry under `[commands]`. It runs none."""

import os

from executor.doctor.checks import Finding, Level
from executor.domain.text import first_few
from executor.settings import Settings
from executor.settings.commands import CommandSettings


def check_commands(settings: Settings) -> list[Finding]:
    findings = []
    for name, command in settings.commands.items():
        status, message = _judge(command)
        findings.append(Finding(check=f"command {name}", status=status, message=message))
    return findings


def _judge(command: CommandSettings) -> tuple[Level, str]:
    try:
        program = command.locate(command.environment())
    except OSError as error:
        return Level.FAULT, str(error)
    if unset := [name for name in command.inherit_env if name not in os.environ]:
        return Level.WARNING, f"`inherit_env` names what is not set here: {first_few(unset)}"
    return Level.OK, f"{program} in {command.cwd}" if command.cwd else program
