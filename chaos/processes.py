"""Runs processes that can be killed, frozen and started again."""

import os
import re
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from chaos.waiting import within

_START_SECONDS = 90
# The prefork pool itself sometimes takes 30 s, when a task ends just as the shutdown begins.
_SHUTDOWN_SECONDS = 60


class Process:
    """Runs a command in a process group of its own, so that a signal also reaches a worker's pool."""

    def __init__(
        self, name: str, command: list[str], prompt: str, folder: Path, env: Mapping[str, str]
    ) -> None:
        self.name, self._command, self._prompt, self.env = name, command, prompt.encode(), dict(env)
        self._log = folder / f"{name}.log"
        self.mishaps: list[str] = []
        self.start()

    @property
    def pid(self) -> int:
        return self._process.pid

    def start(self) -> None:
        with self._log.open("ab") as log:
            self._read_from, self._wanted = log.tell(), True
            self._process = subprocess.Popen(
                self._command,
                cwd=self._log.parent,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def await_ready(self) -> None:
        if not within(_START_SECONDS, lambda: self._prompted() or self._exited()) or not self._prompted():
            raise RuntimeError(f"{self.name} did not start: see {self._log}")

    def revive(self) -> None:
        """Starts the process again if it has exited, and waits until it is ready."""
        if self._exited():
            self.kill()
            self.start()
        self.await_ready()

    def send(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def kill(self) -> None:
        if not self._wanted:
            return
        if self._exited():
            self.mishaps.append(f"{self.name} exited by itself, with code {self._process.returncode}")
        self._end()

    def shut_down(self) -> None:
        self._process.terminate()
        if not within(_SHUTDOWN_SECONDS, self._exited):
            self.mishaps.append(f"{self.name} hung in its shutdown until {time.time():.3f}")
            # SIGUSR1 makes Celery log each thread's stack.
            self._process.send_signal(signal.SIGUSR1)
            time.sleep(1)
        self._end()

    def is_running(self, task: str) -> bool:
        """Returns whether the end of the worker's log shows a task of this name as received but not ended."""
        with self._log.open("rb") as log:
            log.seek(max(self._read_from, self._log.stat().st_size - 5000))
            lines = re.findall(rf"Task {task}\[(\S+)\] (\w+)", log.read().decode(errors="replace"))
        return "received" in dict(lines).values()

    def _end(self) -> None:
        self._wanted = False
        self.send(signal.SIGKILL)
        self._process.wait()

    def _exited(self) -> bool:
        return self._process.poll() is not None

    def _prompted(self) -> bool:
        with self._log.open("rb") as log:
            log.seek(self._read_from)
            return self._prompt in log.read()


class RedisServer(Process):
    def __init__(self, name: str, folder: Path, *options: str) -> None:
        # This socket is bound but does not listen. It keeps other programs off the port while the server is
        # down.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.port: int = self._reservation.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = Redis.from_url(
            self.url, decode_responses=True, socket_timeout=30, retry=Retry(NoBackoff(), 1)
        )
        program = shutil.which("redis-server") or "valkey-server"
        command = [program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *options]
        super().__init__(name, command, "Ready to accept connections", folder, os.environ)

    def close(self) -> None:
        self.kill()
        self.client.close()
        self._reservation.close()
