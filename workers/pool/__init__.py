"""Executor's Celery pool: a process for each core, each of which runs many tasks on threads.

Stages mostly wait on the network, so they need threads. Threads share one core, so they need processes too.
Tasks and their results travel between the processes in batches. This file is the main process's side, and
`process.py` is a pool process's.
"""

import ctypes
import gc
import itertools
import logging
import platform
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import wait
from typing import Any

from billiard.einfo import ExceptionInfo
from celery.concurrency.base import BasePool
from celery.utils.sysinfo import cpu_budget
from celery.worker import state

from executor.local.fork_server import Forked
from workers.pool.outbox import Outbox
from workers.pool.process import lost, serve
from workers.processes import fork_server

log = logging.getLogger(__name__)

_EXIT_SECONDS = 10
_M_ARENA_MAX = -8
# With Python's default of 700, the objects of every running stage would be visited again and again.
# The older generations are collected after fewer of those rounds, or their garbage would pile up.
_COLLECTION_THRESHOLDS = 20_000, 1, 1


@dataclass
class _Job:
    """The callbacks of a task's Celery request."""

    on_result: Callable[[Any], None]
    on_error: Callable[[ExceptionInfo], None]

    def terminate(self, signal: int) -> None:
        """Celery has reported the task as revoked, and its result must not replace that."""
        self.on_result = self.on_error = lambda _: None


@dataclass(eq=False)
class _Process:
    forked: Forked
    outbox: Outbox
    jobs: dict[int, _Job] = field(default_factory=dict)


class Pool(BasePool):  # type: ignore[misc]
    """Only the main process's event loop calls this. A process is started when the others are all busy."""

    signal_safe = False
    limit: int

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._fork = fork_server.job(partial(serve, *options["initargs"]))
        self._most_processes = cpu_budget(use_cgroup_quota=True).count
        self._processes: list[_Process] = []
        self._job_numbers = itertools.count()
        self._hub: Any = None

    def on_start(self) -> None:
        gc.set_threshold(*_COLLECTION_THRESHOLDS)
        # glibc gives threads heaps of their own, which only wastes memory while one runs at a time.
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)

    def register_with_event_loop(self, hub: Any) -> None:
        """Celery calls this again after it has lost the broker, because the loop then forgets its readers."""
        self._hub = hub
        for process in self._processes:
            self._listen_to(process)

    def on_apply(self, target: object, args: tuple[Any, ...], kwargs: object, **options: Any) -> _Job:
        job = _Job(options["callback"], options["error_callback"])
        try:
            process = self._least_busy()
        except OSError as error:
            job.on_error(lost(f"No pool process can be started: {error}"))
            return job
        process.jobs[number := next(self._job_numbers)] = job
        options["accept_callback"](process.forked.pid, time.monotonic())
        process.outbox.put((number, args))
        return job

    def grow(self, n: int = 1) -> None:
        self.limit += n

    def shrink(self, n: int = 1) -> None:
        if n >= self.limit:
            raise ValueError("The pool must keep room for one stage.")
        self.limit -= n

    def terminate_job(self, pid: int, signal: int | None = None) -> None:
        """Does nothing. A stage learns of a terminate from the ledger, and a cold shutdown ends all tasks."""

    def on_stop(self) -> None:
        """Waits for the running tasks, unless the shutdown is a cold one."""
        while busy := {process.forked.connection: process for process in self._processes if process.jobs}:
            if state.should_terminate is not None:
                self.on_terminate()
                return
            for connection in wait(list(busy), 0.1):
                self._receive(busy[connection])  # type: ignore[index]
        for process in self._processes:
            process.outbox.close()
            process.forked.connection.close()
        while self._processes:
            self._processes.pop().forked.end(_EXIT_SECONDS)

    def on_terminate(self) -> None:
        while self._processes:
            self._processes.pop().forked.end()

    def _get_info(self) -> dict[str, Any]:
        return {**super()._get_info(), "processes": [process.forked.pid for process in self._processes]}

    def _least_busy(self) -> _Process:
        process = min(self._processes, key=lambda process: len(process.jobs), default=None)
        if process is None or (process.jobs and len(self._processes) < self._most_processes):
            forked = self._fork()
            self._processes.append(process := _Process(forked, Outbox(forked.connection)))
            self._listen_to(process)
        return process

    def _listen_to(self, process: _Process) -> None:
        self._hub.add_reader(process.forked.connection.fileno(), self._receive, process)

    def _receive(self, process: _Process) -> None:
        try:
            results = process.forked.connection.recv()
        except (EOFError, OSError):
            self._bury(process)
            return
        for number, returned, value in results:
            job = process.jobs.pop(number)
            _call_back(job.on_result if returned else job.on_error, value)

    def _bury(self, process: _Process) -> None:
        """Tells Celery that the process's tasks are lost. The ledger sends them again."""
        self._processes.remove(process)
        self._hub.remove(process.forked.connection.fileno())
        process.outbox.close()
        message = f"The pool process {process.forked.pid} has died ({process.forked.end(1)})."
        log.error("%s", message)
        for job in process.jobs.values():
            _call_back(job.on_error, lost(message))


def _call_back(callback: Callable[[Any], None], value: object) -> None:
    """A callback may fail to reach Redis, and the other tasks of the batch must still get theirs."""
    try:
        callback(value)
    except Exception:
        log.exception("The end of a task could not be reported.")
