"""Starts a benchmark's Redis, workers and beat. Each is stopped when its block ends."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from secrets import token_hex
from typing import Any

import psutil
import redis

EXECUTOR = [sys.executable, "-m", "executor"]
_CELERY = [sys.executable, "-W", "ignore", "-m", "celery", "--quiet"]
_TIMEOUT_SECONDS = 30


@contextmanager
def running(command: list[str], **options: Any) -> Iterator[psutil.Process]:
    """Runs the command until the block ends. `options` are passed to Popen."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as child:
        process = psutil.Process(child.pid)
        try:
            yield process
        finally:
            started = family(process)
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(_TIMEOUT_SECONDS)
            # A descendant may outlive its parent, and would then take CPU from the next measurement.
            kill(started)


def family(process: psutil.Process) -> list[psutil.Process]:
    """Returns the process and all of its descendants, whatever their process groups."""
    try:
        return [process, *process.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def kill(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def wait_until(condition: Callable[[], object], what: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:.0f} s for {what}")
        time.sleep(0.02)


@contextmanager
def redis_server(*more: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def listens() -> bool:
        with socket.socket() as caller:
            return caller.connect_ex(("127.0.0.1", port)) == 0

    program = shutil.which("redis-server") or "valkey-server"
    options = ["--bind", "127.0.0.1", "--port", str(port), "--appendonly", "yes", "--save", "", *more]
    with tempfile.TemporaryDirectory() as folder, running([program, *options, "--dir", folder]):
        wait_until(listens, "Redis to start", _TIMEOUT_SECONDS)
        yield f"redis://127.0.0.1:{port}/0"


def connect(url: str | None = None) -> redis.Redis:
    """Connects to `url`, or by default to the workload's Redis."""
    return redis.Redis.from_url(url or os.environ["EXECUTOR_REDIS_URL"], decode_responses=True)


def worker(app: str, *options: str, **variables: str) -> AbstractContextManager[psutil.Process]:
    """Runs a Celery worker. Executor's is given no `options`, so it has its default pool and concurrency."""
    command = [*_CELERY, f"--app={app}", "worker", f"--hostname={token_hex(4)}@bench", *options]
    quiet = ["--without-mingle", "--without-gossip", "--loglevel=error"]
    return running([*command, *quiet], env=os.environ | variables)


def beat(url: str) -> AbstractContextManager[psutil.Process]:
    return running([*_CELERY, "--app=beat", "beat"], env=os.environ | {"EXECUTOR_REDIS_URL": url})
