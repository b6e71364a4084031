"""Builds `command` steps that run short shell scripts, and looks at the files and processes they leave."""

import json
from pathlib import Path

import psutil

from tests.support.waiting import until

# These settings let a plan run `sh`, in the worker's folder.
WITH_SHELL = {"commands": json.dumps({"sh": {"run": ["sh"], "env": ["VALUE"]}})}
# This script runs until the file `go` exists.
UNTIL_GO = "while [ ! -e go ]; do sleep 0.05; done"


def shell(script, *arguments):
    return ["sh", "-c", script, "sh", *arguments]


def command(script, *arguments, undo=None, **keys):
    undoing = {"undo": shell(undo)} if undo else {}
    return {"type": "command", "run": shell(script, *arguments), **undoing, **keys}


def note(word):
    """Returns a script that adds a word to `notes()`."""
    return f"echo {word} >> notes"


def notes(name="notes"):
    return Path(name).read_text().split() if Path(name).exists() else []


def processes(count):
    """Waits until scripts have added this many pids to the file `pids`, and returns their processes."""
    until(lambda: len(notes("pids")) >= count, what="the program to start")
    return [psutil.Process(int(pid)) for pid in notes("pids")]


def running():
    """Returns those of the pids in the file `pids` that still run."""
    return [pid for pid in map(int, notes("pids")) if _runs(pid)]


def _runs(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
