"""Runs a PostgreSQL on loopback, in a temporary folder. The demos, tests and benchmarks use it."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

_START_SECONDS = 60


@dataclass(frozen=True)
class Postgres:
    port: int
    password: str
    pid: int

    def url(self, dbname: str = "postgres") -> str:
        return f"postgresql://executor:{self.password}@127.0.0.1:{self.port}/{dbname}"


def program(name: str) -> str:
    """Finds a server's program. Debian keeps some of them off the PATH."""
    folders = [*sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True), "/usr/sbin"]
    if found := shutil.which(name) or shutil.which(name, path=os.pathsep.join(folders)):
        return found
    raise FileNotFoundError(f"{name} is not installed; `make test-servers` installs it")


def unprivileged(folder: str) -> list[str]:
    """Returns the start of a command that runs a server in `folder`. Servers refuse to run as root."""
    if os.geteuid() != 0:
        return []
    namespace = ["unshare", "--user", "--map-user=65534", "--map-group=65534"]
    if subprocess.run([*namespace, "true"], capture_output=True).returncode == 0:
        return namespace
    # Containers often forbid user namespaces.
    os.chown(folder, 65534, 65534)
    return ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def postgres(**settings: object) -> Iterator[Postgres]:
    """Runs a server with the superuser `executor`, and with these settings."""
    with TemporaryDirectory() as folder:
        user, port, password = unprivileged(folder), free_port(), token_hex(8)
        Path(folder, "password").write_text(password)
        initdb = [program("initdb"), "-D", "data", "--no-sync", "--no-locale", "--encoding=UTF8"]
        login = ["--username=executor", "--pwfile=password", "--auth=scram-sha-256"]
        subprocess.run([*user, *initdb, *login], cwd=folder, stdout=subprocess.PIPE, check=True)
        basics = {"listen_addresses": "127.0.0.1", "port": port, "unix_socket_directories": ""}
        options = [f"--{name}={value}" for name, value in (basics | settings).items()]
        log, state = Path(folder, "log"), Path(folder, "data", "postmaster.pid")
        command = [*user, program("postgres"), "-D", "data", *options]
        with (
            log.open("w") as errors,
            subprocess.Popen(command, cwd=folder, stderr=errors, start_new_session=True) as server,
        ):
            try:
                deadline = time.monotonic() + _START_SECONDS
                while not (state.exists() and "ready" in state.read_text().split()):
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"PostgreSQL has not started:\n{log.read_text()}")
                    time.sleep(0.02)
                yield Postgres(port, password, server.pid)
            finally:
                server.send_signal(signal.SIGQUIT)
