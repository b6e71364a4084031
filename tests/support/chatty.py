"""Defines a custom step that prints, in each of the ways that code can."""

import ctypes
import logging
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

from executor import Step, step
from tests.support.own_code import hold

# Libraries do this on import, and it must not affect the worker's own sockets.
socket.setdefaulttimeout(1)


def _everywhere(context, text):
    context.log(f"log {text}")
    print(f"print {text}")
    print(f"stderr {text}", file=sys.stderr)
    os.write(1, f"descriptor {text}\n".encode())
    subprocess.run(["sh", "-c", 'echo "program $0" >&2', text], check=True)
    logging.getLogger(__name__).warning("logger %s", text)
    ctypes.CDLL(None).puts(f"c {text}".encode())


def _held(context, text):
    print("working", end="...")
    hold(context.tenant.id)


def _segfault(context, text):
    print(f"about to crash with {text}")
    ctypes.string_at(0)


def _flood(context, text):
    subprocess.run(["seq", "500000"], check=True)


def _daemon(context, text):
    """Leaves a program that prints once the file `go` exists, and then makes the file `printed`."""
    script = "for _ in $(seq 600); do [ -e go ] && break; sleep 0.05; done; seq 100000 && touch printed"
    subprocess.run(["sh", "-c", f"({script}) &"], check=True, cwd=Path(text))


def _thread(context, text):
    def keep_printing():
        while True:
            print(text)
            time.sleep(0.001)

    threading.Thread(target=keep_printing, daemon=True).start()


_ACTS = {
    "thread": _thread,
    "everywhere": _everywhere,
    "held": _held,
    "segfault": _segfault,
    "flood": _flood,
    "daemon": _daemon,
}


@step("chatty")
class Chatty(Step):
    act: str
    text: str = ""

    def run(self, context):
        _ACTS[self.act](context, self.text)

    def undo(self, context):
        context.log(f"undoing, with force {context.force}")
        context.leave(f"the mail about {self.text}")
