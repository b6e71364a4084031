"""Starts workers, beat and Flower as child processes, because `executor` never imports `workers`."""

import logging
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from secrets import token_hex
from typing import IO

from executor.domain.errors import BadInput
from executor.local.store import MEMORY_VARIABLE, Kind, Store
from executor.settings import Settings

log = logging.getLogger(__name__)
_QUIET_SECONDS = 5

# Tells a child process to stop when its standard input closes, as it does when its parent dies.
TETHER_VARIABLE = "_EXECUTOR_TETHERED"


def celery_command(*arguments: str) -> list[str]:
    # -P keeps the working directory off `sys.path`, because it may have a `workers` package of its own.
    return [sys.executable, "-P", "-m", "workers", *arguments]


def child_environment(settings: Settings, store: Store | None = None) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CELERY_")}
    path = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {
        **inherited,
        **settings.as_environment(),
        **({MEMORY_VARIABLE: store.url} if store and store.kind is Kind.MEMORY else {}),
        "PYTHONPATH": os.pathsep.join(path),
    }


def without_service_link(environment: dict[str, str]) -> dict[str, str]:
    """Removes the FLOWER_PORT=tcp://… that Kubernetes sets for a Service named `flower`.

    Flower would read it as its `port` option. No other variable of a service link clashes with an option.
    """
    return {
        name: value for name, value in environment.items() if not (name == "FLOWER_PORT" and "://" in value)
    }


def local_worker_arguments() -> list[str]:
    """Returns the arguments of a worker that starts quickly, because it looks for no others."""
    return ["worker", f"--hostname=local-{token_hex(3)}@%h", "--without-mingle", "--without-gossip"]


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise BadInput(f"Nothing can listen on {host}:{port}: {error.strerror}") from None


class Child:
    """A child process that does not get the terminal's Ctrl-C, and that stops when this process ends."""

    def __init__(
        self, arguments: list[str], environment: dict[str, str], output: IO[bytes] | None = None
    ) -> None:
        self._process = subprocess.Popen(
            celery_command(*arguments),
            # A person decides how long to wait for this process, so its shutdown has no deadline of its own.
            env={**environment, TETHER_VARIABLE: "1", "EXECUTOR_SHUTDOWN_SECONDS": "365d"},
            stdin=subprocess.PIPE,
            stdout=output or sys.__stderr__,
            stderr=output,
            start_new_session=True,
        )

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        """Stops the process once its running stages have ended.

        Ctrl-C kills it at once. Another worker then takes over those stages when their leases expire.
        """
        try:
            self._process.terminate()
            try:
                self._process.wait(_QUIET_SECONDS)
            except subprocess.TimeoutExpired:
                log.warning("Waiting for running stages to end. Ctrl-C leaves them to the next worker.")
                self._process.wait()
            self._process.communicate()
        except KeyboardInterrupt:
            self.kill()
            raise

    def kill(self) -> None:
        if self.running:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
