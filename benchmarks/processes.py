"""Starts a benchmark's Redis, workers and beat. Each is stopped when its block ends."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from secrets import token_hex
from typing import Any

import psutil
import redis

CONCURRENCY = 4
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
            child.terminate()
            try:
                child.wait(_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                kill(process)


def kill(process: psutil.Process) -> None:
    """Sends SIGKILL to the process and all of its descendants."""
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            each.kill()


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


def worker(
    app: str, pool: str = "prefork", concurrency: int = CONCURRENCY, **variables: str
) -> AbstractContextManager[psutil.Process]:
    options = [f"--pool={pool}", f"--concurrency={concurrency}", f"--hostname={token_hex(4)}@bench"]
    quiet = ["--without-mingle", "--without-gossip", "--loglevel=error"]
    return running([*_CELERY, f"--app={app}", "worker", *options, *quiet], env=os.environ | variables)


def beat(url: str) -> AbstractContextManager[psutil.Process]:
    return running([*_CELERY, "--app=beat", "beat"], env=os.environ | {"EXECUTOR_REDIS_URL": url})
