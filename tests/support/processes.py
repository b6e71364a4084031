"""Runs real Redis servers and workers as plain processes, with pytest-celery's container interface."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from secrets import token_hex

import pytest
import redis
from pytest_celery import CeleryTestContainer

from tests.support.waiting import until

both_pools = pytest.mark.parametrize("pool", ["default", "prefork"])
WITH_OWN_CODE = {"EXECUTOR_INCLUDE": "tests.support.own_code", "PYTHONPATH": str(Path(__file__).parents[2])}
_bound = []


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def unused_port():
    """Returns a port that refuses connections. It stays bound, so no other test can listen on it."""
    _bound.append(socket.socket())
    _bound[-1].bind(("127.0.0.1", 0))
    return _bound[-1].getsockname()[1]


class Process(CeleryTestContainer):
    """Runs in a process group of its own, so that a signal reaches a worker's pool too."""

    def __init__(self, command, folder, env=None):
        self._command, self.folder, self._env = command, folder, env
        self._log = folder / f"{token_hex(4)}.log"
        self.start()

    def start(self):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command,
                cwd=self.folder,
                env={**os.environ, **(self._env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def name(self):
        return self._log.stem

    @property
    def status(self):
        return "running" if self.process.poll() is None else "exited"

    def logs(self):
        return self._log.read_text()

    def ready(self):
        def prompted():
            assert self.status == "running", self.logs()
            return self.ready_prompt in self.logs()

        return until(prompted, what=self.ready_prompt)

    def reload(self):
        pass

    def kill(self, signal="SIGKILL"):
        send_to_group(self.process, signal)
        if signal == "SIGKILL":
            self.process.wait()

    def teardown(self):
        if self.status == "running":
            self.kill()


def send_to_group(process, name):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.Signals[name])


def redis_program():
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    assert program, "redis-server is not installed; `make test` installs it"
    return program


class RedisServer(Process):
    ready_prompt = "Ready to accept connections"

    def __init__(self, folder, *options):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        basics = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--appendonly", "yes"]
        super().__init__([redis_program(), *basics, *options], folder)
        self.ready()
        self._client = redis.Redis.from_url(self.url, decode_responses=True)

    @property
    def client(self):
        return self._client

    @property
    def celeryconfig(self):
        return {"url": self.url, "host_url": self.url}


class Worker(Process):
    ready_prompt = " ready."

    def __init__(self, folder, *options, pool="default", concurrency=4, env=None, app="workers"):
        command = [sys.executable, "-m", "celery", "-A", app, "worker", "--loglevel=info"]
        command += [f"--hostname={token_hex(3)}@test", *([] if pool == "default" else [f"--pool={pool}"])]
        command += [f"--concurrency={concurrency}"] if concurrency else []
        super().__init__([*command, "--without-mingle", "--without-gossip", *options], folder, env)


class Beat(Process):
    ready_prompt = "Beat is ready."

    def __init__(self, folder):
        super().__init__([sys.executable, "-m", "celery", "-A", "beat", "beat", "--loglevel=info"], folder)


class Server(Process):
    ready_prompt = "Serving"

    def __init__(self, folder, port):
        super().__init__([sys.executable, "-m", "executor", "serve", f"--port={port}"], folder)
