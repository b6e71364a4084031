"""Measures the CPU time that each process spends on a stage."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import psutil
import redis

from benchmarks.figures import Figures
from benchmarks.processes import family

MAIN, POOL, STORE, SUBMITTER, TOTAL = (
    f"CPU a stage, ms: {part}"
    for part in ("worker's main process", "worker's descendants", "Redis or PostgreSQL", "submitter", "all")
)


def process_of(server: redis.Redis) -> psutil.Process:
    return psutil.Process(server.info("server")["process_id"])


def command_seconds(server: redis.Redis) -> float:
    """Returns the CPU time of the thread that runs Redis's commands, which more cores cannot share."""
    info = server.info("cpu")
    return float(info["used_cpu_user_main_thread"] + info["used_cpu_sys_main_thread"])


@contextmanager
def cpu_per_stage(workers: Sequence[psutil.Process], store: psutil.Process, stages: int) -> Iterator[Figures]:
    """Yields figures that are filled in when the block ends.

    The store's child processes count too, because Redis rewrites its append-only file in one.
    """

    def used() -> Figures:
        main = sum(times.user + times.system for times in (worker.cpu_times() for worker in workers))
        return {
            MAIN: main,
            POOL: _seconds(process for worker in workers for process in family(worker)) - main,
            STORE: _seconds(family(store)),
            SUBMITTER: time.process_time(),
        }

    figures: Figures = {}
    before = used()
    yield figures
    figures |= {part: (seconds - before[part]) * 1000 / stages for part, seconds in used().items()}
    figures[TOTAL] = sum(figures.values())


def _seconds(processes: Iterable[psutil.Process]) -> float:
    """Returns the CPU time of the processes, and of their children that have exited."""
    total = 0.0
    for process in processes:
        try:
            times = process.cpu_times()
        except psutil.NoSuchProcess:
            continue
        total += times.user + times.system + times.children_user + times.children_system
    return total
