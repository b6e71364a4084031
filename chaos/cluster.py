"""Starts and stops Executor's processes and their targets, all on loopback."""

import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from chaos.evidence import CACHE, JOBS, LEDGER, STORE
from chaos.processes import Process, RedisServer
from chaos.sender import Sender
from chaos.store import Store
from chaos.target import Target
from executor import Client

LEASE_SECONDS = 3
# With these options Redis appends each write to its file before it answers, so a kill loses none. With
# `everysec` it delays the append while the disk is busy. `always` would only add protection against losing
# the machine.
_DURABLE = ("--appendonly", "yes", "--appendfsync", "no")
_CELERY = (sys.executable, "-m", "celery")
_USERS_CODE = {"EXECUTOR_INCLUDE": "chaos.user.steps", "PYTHONPATH": str(Path(__file__).parents[1])}


@dataclass(frozen=True)
class Cluster:
    ledger: RedisServer
    store: Store
    cache: RedisServer
    target: Target
    # Each worker's name begins with its pool, as in "default-1".
    workers: list[Process]
    beats: list[Process]
    # The user's own Celery worker, if there is one.
    services: list[Process]
    client: Client
    sender: Sender
    folder: Path
    # The environment in which to run an `executor` command.
    env: dict[str, str]
    values_before: dict[str, str]

    def mishaps(self) -> list[str]:
        processes = [self.ledger, self.store, self.cache, *self.workers, *self.beats, *self.services]
        return [mishap for process in processes for mishap in process.mishaps]


@contextmanager
def running_cluster(
    folder: Path,
    seed: int,
    values: dict[str, str],
    pools: Sequence[tuple[str, int]],
    beats: int,
    jobs: int = 0,
    variables: Mapping[str, str] = {},
) -> Iterator[Cluster]:
    """Runs a cluster until the block ends.

    `values` is the store's initial contents. `pools` has each worker's pool and concurrency, with 0 for the
    default. `jobs` is the concurrency of the user's Celery worker, or 0 for none. `variables` are added to
    the environment of the workers and beats only.
    """
    with ExitStack() as stack:
        ledger = RedisServer(LEDGER, folder, *_DURABLE)
        stack.callback(ledger.close)
        store = Store(folder)
        stack.callback(store.close)
        cache = RedisServer(CACHE, folder, "--dbfilename", "cache.rdb")
        stack.callback(cache.close)
        store.open(values)
        cache.await_ready()
        ledger.await_ready()
        target = stack.enter_context(Target(seed, store.gateway))
        env = _environment(folder, ledger, store, cache)

        def start(name: str, prompt: str, *arguments: str) -> Process:
            # Steps send this secret with each request and write, so the targets know which worker ran them.
            process_env = {**env, **_USERS_CODE, **variables, "EXECUTOR_SECRET_WORKER": name}
            process = Process(name, [*_CELERY, *arguments, "--loglevel=info"], prompt, folder, process_env)
            stack.callback(process.kill)
            return process

        def worker(name: str, pool: str, concurrency: int, app: str = "workers") -> Process:
            options = [f"--hostname={name}@chaos", *([] if pool == "default" else [f"--pool={pool}"])]
            options += [f"--concurrency={concurrency}"] if concurrency else []
            return start(
                name, " ready.", f"--app={app}", "worker", *options, "--without-mingle", "--without-gossip"
            )

        workers = [worker(f"{pool}-{at}", pool, size) for at, (pool, size) in enumerate(pools)]
        # This worker uses prefork. On threads, Celery reports a task as active for ever if it could not store
        # the task's result.
        services = [worker(JOBS, "prefork", jobs, "chaos.user.jobs")] if jobs else []
        beat_processes = [start(f"beat-{at}", "Beat is ready.", "--app=beat", "beat") for at in range(beats)]
        # A client reads its settings from the environment and the working directory.
        with patch.dict(os.environ, env, clear=True), chdir(folder):
            client = stack.enter_context(Client())
        for process in (*workers, *beat_processes, *services):
            process.await_ready()
        yield Cluster(
            ledger,
            store,
            cache,
            target,
            workers,
            beat_processes,
            services,
            client,
            Sender(ledger),
            folder,
            env,
            values,
        )


def _environment(folder: Path, ledger: RedisServer, store: Store, cache: RedisServer) -> dict[str, str]:
    """Returns an environment without the user's own settings, which could point at a real server."""
    return {
        **{
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("EXECUTOR_", "CELERY_", "OTEL_"))
        },
        "EXECUTOR_REDIS_URL": ledger.url,
        "EXECUTOR_CONNECTIONS": json.dumps({STORE: store.url, CACHE: cache.url}),
        "EXECUTOR_ALLOWED_HOSTS": "127.0.0.1",
        "EXECUTOR_HOME": str(folder / "home"),
        # When kombu loses Redis, it dumps its unacknowledged messages into this folder.
        "TMPDIR": str(folder),
        "EXECUTOR_LEASE_SECONDS": str(LEASE_SECONDS),
    }
