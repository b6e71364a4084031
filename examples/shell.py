"""Gives the demos a client of the private Redis, and runs `executor` as a person would type it."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from executor import Client


@contextmanager
def private_client(folder: Path) -> Iterator[Client]:
    # Use the private Redis, so that a demo never touches a configured one.
    os.environ.pop("EXECUTOR_REDIS_URL", None)
    os.chdir(folder)
    with TemporaryDirectory() as spare:
        with Client() as client:
            # An unfinished plan may be an interrupted demo, which still holds some of the tenants.
            if not all(plan.status.ended for plan in client.plans()):
                print("The private Redis has an unfinished plan, so this run uses a temporary one.\n")
                os.environ["EXECUTOR_HOME"] = spare
        with Client() as client:
            yield client


def executor(*arguments: str) -> int:
    print("\n$ executor", *arguments, flush=True)
    # Leave Ctrl-C to the command. It needs the demo's gateways until its running stages have ended.
    signal.signal(signal.SIGINT, lambda *_: None)
    code = subprocess.call([sys.executable, "-m", "executor", *arguments])
    print()
    return code
