"""Runs Celery's command line for this app: `python -m workers worker`."""

import os
import signal
import sys
import threading

from celery.bin.celery import celery

from executor.local.processes import TETHER_VARIABLE


def _stop_with_parent() -> None:
    """Stops the worker once the process that started it has ended, which closes standard input."""
    while os.read(0, 1024):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


if os.environ.pop(TETHER_VARIABLE, None):
    threading.Thread(target=_stop_with_parent, name="tether", daemon=True).start()
celery(["--app=workers", *sys.argv[1:]], prog_name="executor")
