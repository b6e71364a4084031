"""What a pool process does: it runs each task that it is sent on a thread."""

import os
import pickle
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from billiard.einfo import ExceptionInfo
from celery.app.trace import build_tracer, fast_trace_task
from celery.exceptions import WorkerLostError
from kombu.serialization import loads
from pydantic_core import from_json

from executor.ledger.celery_names import RUN_STAGE
from workers.pool.outbox import Outbox
from workers.processes import as_worker_process

_SWITCH_SECONDS = 0.02

# A job's number, and the arguments of `fast_trace_task`.
Job = tuple[int, tuple[Any, ...]]


def serve(app: Any, hostname: str, connection: Connection) -> None:
    """Runs tasks until the main process hangs up."""
    for name, task in app.tasks.items():
        task.__trace__ = build_tracer(name, task, app.loader, hostname, app=app)
    _switch_threads_seldom()
    threads = _Threads(Outbox(connection))
    with as_worker_process("PoolProcess"), suppress(EOFError, OSError):
        while True:
            for job in connection.recv():
                threads.run(job)


def _switch_threads_seldom() -> None:
    """Lets a thread run until it waits. One that is woken sooner can only wait for the interpreter's lock."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def lost(message: str) -> ExceptionInfo:
    """Returns the error by which Celery learns that a task has ended without a result."""
    try:
        raise WorkerLostError(message)
    except WorkerLostError:
        return ExceptionInfo()


class _Threads:
    """Starts a thread whenever none is idle. Celery's prefetch limits bound their number.

    The thread that fell idle last runs next, because its memory is the likeliest to be in the CPU's cache.
    """

    def __init__(self, results: Outbox) -> None:
        self._results = results
        self._idle: list[SimpleQueue[Job]] = []

    def run(self, job: Job) -> None:
        if self._idle:
            jobs = self._idle.pop()
        else:
            jobs = SimpleQueue()
            threading.Thread(target=self._work, args=[jobs], name="task", daemon=True).start()
        jobs.put(job)

    def _work(self, jobs: SimpleQueue[Job]) -> None:
        while True:
            number, arguments = jobs.get()
            try:
                decode = _decode_stage if arguments[0] == RUN_STAGE else loads
                failed, value, _ = outcome = fast_trace_task(*arguments, loads=decode)
                if failed:
                    # An exception that cannot make the journey would spoil its whole batch.
                    pickle.loads(pickle.dumps(value))
                result = number, True, outcome
            except BaseException as error:
                result = number, False, lost(f"The task ended with {error!r}.")
            self._idle.append(jobs)
            self._results.put(result)


def _decode_stage(body: bytes, *_: object, **__: object) -> Any:
    """A stage's message is plain JSON, which kombu's own decoder reads several times slower."""
    return from_json(body, cache_strings="keys")
