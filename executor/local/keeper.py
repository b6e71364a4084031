"""Runs the private redis-server for as long as any process holds the users' lock.

This is a separate script, because it outlives the command that starts it. It uses only the standard library.

Usage: keeper.py FOLDER COMMAND...
"""

import fcntl
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO

USERS_LOCK = "users.lock"
_KEEPER_LOCK = "keeper.lock"
_POLL_SECONDS = 0.2
# The server stays up this long after its last user, so that the next command need not load the data again.
_LINGER_SECONDS = 2
# A full disk can have some free space, because Redis removes the part of a failed write that did fit.
_LEAST_FREE_BYTES = 2**20


def is_full(folder: Path) -> bool:
    return shutil.disk_usage(folder).free < _LEAST_FREE_BYTES


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _await_idle(users: IO[str], interrupted: Callable[[], bool]) -> bool:
    """Waits until the server has no users. Returns False if `interrupted` says to stop first.

    After True, this process holds the users' lock, so a new user waits until the server has shut down.
    """
    last_used = time.monotonic()
    while not interrupted():
        if not _try_lock(users):
            last_used = time.monotonic()
        elif time.monotonic() - last_used >= _LINGER_SECONDS:
            return True
        else:
            fcntl.flock(users, fcntl.LOCK_UN)
        time.sleep(_POLL_SECONDS)
    return False


def _has_exited(server: subprocess.Popen[bytes]) -> bool:
    return server.poll() is not None


def keep(folder: Path, command: list[str]) -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # The files close in reverse order, so the keeper's lock is free before a waiting user goes on.
    with (folder / USERS_LOCK).open("a") as users, (folder / _KEEPER_LOCK).open("a") as only_one:
        if not _try_lock(only_one):
            return 0
        while True:
            # The server inherits the lock, so no second one opens its files even if this process is killed.
            server = subprocess.Popen(command, cwd=folder, pass_fds=[only_one.fileno()])
            try:
                idle = _await_idle(users, partial(_has_exited, server))
            finally:
                server.terminate()
                server.wait()
            if not idle and is_full(folder):
                # Redis exits when it cannot sync a write. It is started again once the disk has room.
                if _await_idle(users, lambda: not is_full(folder)):
                    return 0
            elif idle or server.returncode != -signal.SIGKILL:
                return server.returncode


if __name__ == "__main__":
    sys.exit(keep(Path(sys.argv[1]), sys.argv[2:]))
