"""What the demos share: the private Redis, and `executor` as a person would type it."""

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
    # Always the private Redis: a demo has no business on a configured one.
    os.environ.pop("EXECUTOR_REDIS_URL", None)
    os.chdir(folder)
    with TemporaryDirectory() as spare:
        with Client() as client:
            # It may be an interrupted demo, which still holds some of the tenants.
            if not all(plan.status.ended for plan in client.plans()):
                print("The private Redis has an unfinished plan, so this run uses a temporary one.\n")
                os.environ["EXECUTOR_HOME"] = spare
        with Client() as client:
            yield client


def executor(*arguments: str) -> int:
    print("\n$ executor", *arguments, flush=True)
    # Ctrl-C is for the command, which needs the gateways until its running stages have ended.
    signal.signal(signal.SIGINT, lambda *_: None)
    code = subprocess.call([sys.executable, "-m", "executor", *arguments])
    print()
    return code
