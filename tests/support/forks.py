"""Runs `executor` in a fork of a process that has done its imports, which take most of its time."""

import multiprocessing
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from executor.__main__ import main

_context = multiprocessing.get_context("forkserver")


def start_server():
    """Starts the fork server. Call it before any test, so that it inherits no test's folder or variables."""
    _context.set_forkserver_preload(["executor.cli", "executor.client.preload", __name__])
    forked("--version")


def forked(*arguments):
    with TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("stdout", "stderr")]
        process = _context.Process(target=_run, args=(arguments, dict(os.environ), files))
        process.start()
        process.join(120)
        process.kill()
        return subprocess.CompletedProcess(arguments, process.exitcode, *(file.read_text() for file in files))


def _run(arguments, environment, files):
    os.environ.clear()
    os.environ.update(environment)
    for number, file in enumerate(files, 1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT), number)
    sys.argv = ["executor", *arguments]
    main()
