"""Defines custom steps that hang, crash or leak. They log to the list log:TENANT in Redis."""

import ctypes
import os
import signal
import socket
import subprocess
import threading
import time

from pydantic import field_validator
from redis import Redis

from executor import Step, step

# Libraries do this on import, and it must not affect the worker's own sockets.
socket.setdefaulttimeout(1)


def _redis():
    return Redis.from_url(os.environ["EXECUTOR_REDIS_URL"], socket_timeout=None)


def _sleep(context):
    time.sleep(600)


def _deaf(context):
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    time.sleep(600)


def _swallow(context):
    while True:
        try:
            context.time_left()
            time.sleep(0.01)
        except BaseException:
            pass


def _poll(context):
    while context.time_left():
        time.sleep(0.01)


def _program(context):
    _start(context).wait()


def _start(context):
    """Starts a program in a process group of its own, as `timeout` does."""
    program = subprocess.Popen(["sleep", "600"], process_group=0)
    _redis().rpush("pids", program.pid)
    return program


def _leak(context):
    threading.Thread(target=time.sleep, args=[600]).start()


def _gate(context):
    _redis().blpop(f"go:{context.tenant.id}", 120)


def _save_and_crash(context):
    context.state["saved"] = True
    context.save()
    ctypes.string_at(0)


_ACTS = {
    "sleep": _sleep,
    "deaf": _deaf,
    "swallow": _swallow,
    "poll": _poll,
    "program": _program,
    "start": _start,
    "start-and-poll": lambda context: (_start(context), _poll(context)),
    "leak-and-poll": lambda context: (_leak(context), _poll(context)),
    "leak": _leak,
    "gate": _gate,
    "segfault": _save_and_crash,
    "exit": lambda context: os._exit(0),
    "start-and-exit": lambda context: (_start(context), os._exit(0)),
    "nothing": lambda context: None,
}


@step("unruly")
class Unruly(Step):
    act: str

    @field_validator("act")
    @classmethod
    def _known(cls, act):
        if act not in _ACTS:
            raise ValueError("is no act")
        return act

    def run(self, context):
        with _redis() as redis:
            redis.rpush("pids", os.getpid())
            redis.rpush(f"log:{context.tenant.id}", "start")
            try:
                _ACTS[self.act](context)
            finally:
                redis.rpush(f"log:{context.tenant.id}", "finally")

    def undo(self, context):
        _redis().rpush(f"log:{context.tenant.id}", f"undo {context.run_state}")
