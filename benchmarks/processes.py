"""The Redis, the workers and the beat of a benchmark. Each is stopped when its block ends."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import redis

_CELERY = [sys.executable, "-W", "ignore", "-m", "celery", "--quiet"]


@contextmanager
def _running(command: list[str], **variables: str) -> Iterator[None]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env={**os.environ, **variables}) as process:
        try:
            yield
        finally:
            process.terminate()


@contextmanager
def redis_server() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    program = shutil.which("redis-server") or "valkey-server"
    options = ["--bind", "127.0.0.1", "--port", str(port), "--appendonly", "yes", "--save", ""]
    with tempfile.TemporaryDirectory() as folder, _running([program, *options, "--dir", folder]):
        for _ in range(100):
            with suppress(redis.ConnectionError):
                redis.Redis("127.0.0.1", port).ping()
                break
            time.sleep(0.05)
        yield f"redis://127.0.0.1:{port}/0"


@contextmanager
def worker(app: str, pool: str, concurrency: int) -> Iterator[None]:
    options = [f"--pool={pool}", f"--concurrency={concurrency}", "--without-mingle", "--without-gossip"]
    with _running([*_CELERY, f"--app={app}", "worker", *options, "--loglevel=error"]):
        yield


@contextmanager
def beat(url: str) -> Iterator[None]:
    with _running([*_CELERY, "--app=beat", "beat"], EXECUTOR_REDIS_URL=url):
        yield
