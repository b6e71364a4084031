"""The redis-server that starts on demand when none is configured."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path
from urllib.parse import quote

import redis

from executor.domain.errors import Unreachable
from executor.infrastructure.servers import keeper
from executor.redis_url import connect

_START_SECONDS = 120
# A Unix socket's path holds about 104 bytes.
_SOCKET_PATH_BYTES = 100


def has_data(home: Path) -> bool:
    return os.path.isdir(home / "redis")  # noqa: PTH112 (Path.is_dir raises on a folder that cannot be read)


class PrivateRedis:
    """Keeps the server running until `close`, or until this process ends in any way."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "redis"
        try:
            _make_private(self._folder)
            self._socket = _socket_for(self._folder)
            self.url = f"unix://{quote(str(self._socket))}"
            self._in_use = (self._folder / keeper.USERS_LOCK).open("a")
        except OSError as error:
            raise Unreachable(f"The private Redis cannot use {self._folder}: {error}") from error
        fcntl.flock(self._in_use, fcntl.LOCK_SH)
        try:
            self._ensure_running()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._in_use.close()

    def _ensure_running(self) -> None:
        started: subprocess.Popen[bytes] | None = None
        deadline = time.monotonic() + _START_SECONDS
        with connect(self.url) as client:
            while time.monotonic() < deadline:
                try:
                    client.ping()
                    return
                except (redis.ConnectionError, redis.TimeoutError):
                    # A keeper exits with 0 if it finds another, which may have been on its way out.
                    if started is None or started.poll() == 0:
                        started = self._start_keeper()
                    elif started.poll() is not None:
                        break
        log = self._folder / "redis.log"
        last = log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise Unreachable(f"The private Redis did not start. The end of {log}: {last}")

    def _start_keeper(self) -> subprocess.Popen[bytes]:
        server = shutil.which("redis-server") or shutil.which("valkey-server")
        if server is None:
            raise Unreachable(
                "No Redis is configured, and redis-server is not installed. Install it "
                "(apt-get install redis-server, brew install redis), or set EXECUTOR_REDIS_URL."
            )
        options = {
            "port": "0",
            "unixsocket": str(self._socket),
            "unixsocketperm": "700",
            "appendonly": "yes",
            "save": "",
            "maxmemory-policy": "noeviction",
        }
        command = [server, *(word for name, value in options.items() for word in (f"--{name}", value))]
        with (self._folder / "redis.log").open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-I", keeper.__file__, str(self._folder), *command],
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                umask=0o077,
            )
        threading.Thread(target=process.wait, daemon=True).start()
        return process


def _socket_for(folder: Path) -> Path:
    if len(os.fsencode(folder / "redis.sock")) <= _SOCKET_PATH_BYTES:
        return folder / "redis.sock"
    # Not TMPDIR: every process must arrive at the same path.
    short = Path(f"/tmp/executor-{os.getuid()}")
    _make_private(short)
    return short / f"{hashlib.sha256(os.fsencode(folder)).hexdigest()[:24]}.sock"


def _make_private(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise PermissionError(f"{folder} belongs to another user")
    folder.chmod(0o700)
