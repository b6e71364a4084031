"""A worker that includes this signals its own process group once, as FAULT says: `SIGKILL before`, say."""

import os
import signal
from pathlib import Path

from celery.signals import after_task_publish, before_task_publish

name, moment = os.environ["FAULT"].split()


@{"before": before_task_publish, "after": after_task_publish}[moment].connect
def strike(sender, **_):
    if sender.startswith("shop.") and not Path("struck").exists():
        Path("struck").touch()
        # The tests start each worker as the leader of a new session.
        leader = os.getsid(0)
        if name == "SIGKILL":
            os.killpg(leader, signal.SIGKILL)
        if leader != os.getpid():
            os.kill(leader, signal.SIGSTOP)
        # A stop that is sent to the process may reach another thread first, while this one publishes.
        signal.raise_signal(signal.SIGSTOP)
