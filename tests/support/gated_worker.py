"""Adds two gates to the workers' app, at which a test can stop a request: `before` and `after` its work.

A gate is shut while a folder of its name exists. Each request that reaches it leaves a file there.
"""

import os
from contextlib import suppress
from pathlib import Path
from secrets import token_hex

from celery import signals

from tests.support.waiting import until
from workers import app

app.conf.worker_lost_wait = 0.1


def _pass(gate):
    with suppress(FileNotFoundError):
        (mark := Path(gate, f"{os.getpid()}-{token_hex(4)}")).touch()
        until(lambda: not mark.exists())


def _gated(run):
    def gated(*args, **kwargs):
        _pass("before")
        result = run(*args, **kwargs)
        _pass("after")
        return result

    return gated


@signals.worker_init.connect
def _add_gates(**_):
    for name, task in app.tasks.items():
        if name.startswith(("executor.submit_plan", "executor.schedule.")):
            task.run = _gated(task.run)
