"""The private Redis: a redis-server that starts on demand when no Redis is configured."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import redis

from executor.domain.errors import Unreachable
from executor.local import keeper
from executor.net.redis_url import connect

_START_SECONDS = 120
_LOG = "redis.log"
# A Unix socket's path is limited to about 104 bytes.
_SOCKET_PATH_BYTES = 100


def folder_in(home: Path) -> Path:
    return home / "redis"


def url_in(home: Path) -> str:
    """Returns the server's URL, whether or not it is running."""
    return f"unix://{quote(str(_socket_for(folder_in(home))))}"


def disk_fault(folder: Path) -> Unreachable | None:
    """Returns an error if the server is down because of its disk.

    The free space is checked first, because the log is on the same disk and may lack the reason.
    """
    with suppress(OSError):
        if keeper.is_full(folder):
            return Unreachable(
                f"The disk of the private Redis is full: {folder}. Plans go on once it has room."
            )
        for line in _log_tail(folder)[-2:]:
            if "AOF write error" in line or "Can't persist AOF" in line:
                return Unreachable(
                    f"The private Redis has stopped, as it cannot write to its disk: see {folder / _LOG}."
                )
    return None


def has_data(home: Path) -> bool:
    return os.path.isdir(folder_in(home))  # noqa: PTH112 (Path.is_dir raises on a folder that cannot be read)


class PrivateRedis:
    """Keeps the server running until `close`, or until this process ends in any way."""

    def __init__(self, home: Path) -> None:
        self._folder = folder_in(home)
        try:
            _make_private(self._folder)
            self._socket = _socket_for(self._folder)
            self.url = url_in(home)
            self._in_use = (self._folder / keeper.USERS_LOCK).open("a")
            try:
                fcntl.flock(self._in_use, fcntl.LOCK_SH)
                self._ensure_running()
            except BaseException:
                self.close()
                raise
        except OSError as error:
            raise Unreachable(
                f"The private Redis cannot use {self._folder}: {error.strerror or error}."
            ) from error

    def close(self) -> None:
        self._in_use.close()

    def _ensure_running(self) -> None:
        started: subprocess.Popen[bytes] | None = None
        deadline = time.monotonic() + _START_SECONDS
        with connect(self.url) as client:
            while time.monotonic() < deadline:
                try:
                    # An earlier release may have started the running server with another setting.
                    client.config_set("appendfsync", "always")
                    client.ping()
                except redis.ResponseError:
                    return  # The server runs. If it refuses a later command, that error will say why.
                except (redis.ConnectionError, redis.TimeoutError):
                    if keeper.is_full(self._folder):
                        break
                    # A keeper exits with 0 if it finds another keeper. That one may have been shutting down,
                    # so a new one is started.
                    if started is None or started.poll() == 0:
                        started = self._start_keeper()
                    elif started.poll() is not None:
                        break
                else:
                    if started:
                        _sync_path(self._folder)
                    return
        raise disk_fault(self._folder) or Unreachable(
            f"The private Redis did not start. The end of {self._folder / _LOG}: "
            + _log_tail(self._folder)[-1]
        )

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
            "appendfsync": "always",
            "save": "",
            "maxmemory-policy": "noeviction",
        }
        command = [server, *(word for name, value in options.items() for word in (f"--{name}", value))]
        with (self._folder / _LOG).open("ab") as log:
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


def _log_tail(folder: Path) -> list[str]:
    """Its last lines."""
    with (folder / _LOG).open("rb") as log:
        log.seek(max(log.seek(0, os.SEEK_END) - 2000, 0))
        return log.read().decode(errors="replace").strip().split("\n")


def _sync_path(folder: Path) -> None:
    """Syncs the folder and its parents. Redis syncs its files, but a crash could still lose new folders."""
    for path in (folder, *folder.parents):
        with suppress(OSError):
            handle = os.open(path, os.O_RDONLY)
            try:
                os.fsync(handle)
            finally:
                os.close(handle)


def _socket_for(folder: Path) -> Path:
    if len(os.fsencode(folder / "redis.sock")) <= _SOCKET_PATH_BYTES:
        return folder / "redis.sock"
    # TMPDIR is not used, because every process must compute the same path.
    short = Path(f"/tmp/executor-{os.getuid()}")
    _make_private(short)
    return short / f"{hashlib.sha256(os.fsencode(folder)).hexdigest()[:24]}.sock"


def _make_private(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise PermissionError(f"{folder} belongs to another user")
    folder.chmod(0o700)
