"""Runs a PostgreSQL in a temporary folder. It listens only on a Unix socket in that folder."""

import os
import pwd
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from benchmarks.processes import running, wait_until

_SETTINGS = {
    "listen_addresses": "",
    # This makes PostgreSQL about as durable as the benchmarks' Redis, which syncs its log once a second.
    "synchronous_commit": "off",
    "max_connections": "200",
    "log_min_messages": "fatal",
}


@contextmanager
def postgres_server() -> Iterator[tuple[str, psutil.Process]]:
    """Yields the server's URL and its process."""
    with tempfile.TemporaryDirectory() as folder:
        options: dict[str, Any] = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            shutil.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        initdb = ["initdb", "-D", "data", "--username=bench", "--auth=trust", "--no-sync", "--no-locale"]
        subprocess.run([*initdb, "--encoding=UTF8"], stdout=subprocess.DEVNULL, check=True, **options)
        settings = [f"--{name}={value}" for name, value in _SETTINGS.items()]
        with running(["postgres", "-D", "data", "-k", folder, "-p", "5432", *settings], **options) as server:
            state = Path(folder, "data", "postmaster.pid")
            wait_until(lambda: state.exists() and "ready" in state.read_text().split(), "PostgreSQL", 30)
            yield f"postgresql+psycopg://bench@/postgres?host={folder}&port=5432", server
