"""Follows a guide as its reader would: saves its files, types its commands, and compares their output.

A block is a file if the sentence before it ends with "as `NAME`:". A `console` block is a session. In its
output, `...` stands for any text. A command must exit 0, unless the guide shows its code with `echo $?`.
"""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.docs import ROOT
from tests.support.forks import forked
from tests.support.waiting import until

BLOCK = re.compile(r"(?:as\s`(?P<file>\S+)`:\n\n)?^```(?P<language>\w+)\n(?P<text>.*?)^```", re.S | re.M)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)(?:\$ echo \$\?\n(\d+)\n)?", re.M)


class Reader:
    def __init__(self, background, monkeypatch):
        self._background, self._monkeypatch = background, monkeypatch
        self._starting = []
        self.printed = {}
        self.skipped = []

    def follow(self, guide, ports=None, ready=None):
        """`ports` replaces the guide's ports. `ready` has a condition for each background command."""
        page = (ROOT / "docs/guides" / guide).read_text()
        for shown, free in (ports or {}).items():
            page = re.sub(rf"\b{shown}\b", str(free), page)
        for block in BLOCK.finditer(page):
            if block["file"]:
                Path(block["file"]).write_text(block["text"])
            elif block["language"] == "console":
                for command, output, code in COMMAND.findall(block["text"]):
                    self._type(command, output, int(code or 0), ready or {})
                self._wait_until_started()
            else:
                self.skipped += block["text"].splitlines()

    def _type(self, command, output, code, ready):
        if command.endswith(" &"):
            (condition,) = (condition for start, condition in ready.items() if command.startswith(start))
            process = self._background("sh", "-c", f"exec {command.removesuffix(' &')}")
            self._starting.append((command, process, condition))
        elif command.startswith("export "):
            self._monkeypatch.setenv(*command.removeprefix("export ").split("=", 1))
        else:
            done = run(command)
            said = f"$ {command}\n{done.stdout}{done.stderr}"
            assert done.returncode == code, said
            assert matches(output, done.stdout), said
            assert "Traceback" not in done.stderr, said
            self.printed[command] = done.stdout

    def _wait_until_started(self):
        while self._starting:
            command, process, condition = self._starting.pop(0)
            until(lambda child=process, met=condition: child.status == "exited" or met(), what=command)
            assert process.status == "running", command


@pytest.fixture
def reader(background, monkeypatch):
    return Reader(background, monkeypatch)


def run(command):
    """An `executor` command that needs no shell is forked, which spares a second of imports."""
    if re.fullmatch(r"executor [\w .=-]+", command):
        return forked(*shlex.split(command)[1:])
    return subprocess.run(["sh", "-c", command], capture_output=True, text=True, timeout=60)


def matches(shown, printed):
    """Ignores the widths of columns."""
    pattern = "".join(
        r"(.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in squeezed(shown)
    )
    return re.fullmatch(pattern, "".join(f"{line}\n" for line in squeezed(printed)))


def squeezed(text):
    return [" ".join(line.split()) for line in text.splitlines()]
