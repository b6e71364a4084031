"""Runs the private redis-server for as long as any process holds the users' lock.

A script of its own, with the standard library only: it outlives the command that starts it.
Usage: keeper.py FOLDER COMMAND...
"""

import fcntl
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import IO

USERS_LOCK = "users.lock"
_KEEPER_LOCK = "keeper.lock"
_POLL_SECONDS = 0.2
# So that commands typed one after another do not each load the data again.
_LINGER_SECONDS = 2


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _await_idle(users: IO[str], server: subprocess.Popen[bytes]) -> None:
    """Unless the server dies, returns with the users' lock held, so that a new user awaits the shutdown."""
    last_used = time.monotonic()
    while server.poll() is None:
        if not _try_lock(users):
            last_used = time.monotonic()
        elif time.monotonic() - last_used >= _LINGER_SECONDS:
            return
        else:
            fcntl.flock(users, fcntl.LOCK_UN)
        time.sleep(_POLL_SECONDS)


def keep(folder: Path, command: list[str]) -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # In this order, the keeper's lock is free again before a waiting user goes on.
    with (folder / USERS_LOCK).open("a") as users, (folder / _KEEPER_LOCK).open("a") as only_one:
        if not _try_lock(only_one):
            return 0
        while True:
            # The server inherits the lock, so no second one opens its files even if this process is killed.
            server = subprocess.Popen(command, cwd=folder, pass_fds=[only_one.fileno()])
            try:
                _await_idle(users, server)
                killed = server.poll() == -signal.SIGKILL
            finally:
                server.terminate()
                server.wait()
            if not killed:
                return server.returncode


if __name__ == "__main__":
    sys.exit(keep(Path(sys.argv[1]), sys.argv[2:]))
