"""The worker's fork server, and the step processes in which custom steps run, whatever the pool."""

import logging
import os
import resource
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import current_process
from multiprocessing.connection import Connection
from typing import Any

from celery import bootsteps, signals

from executor.local.fork_server import ForkServer
from executor.steps.custom.call import Call
from executor.steps.custom.isolation import StepProcesses
from executor.steps.custom.public import Step
from executor.steps.custom.registry import custom_types
from executor.steps.custom.step_process import serve
from workers.system import system

log = logging.getLogger(__name__)
_OPEN_FILES = 10_000

fork_server = ForkServer()


class Forks(bootsteps.StartStopStep):  # type: ignore[misc]
    """Starts the fork server. Every boot step that starts a thread must require this one."""

    requires = ("celery.worker.components:Pool",)

    def start(self, worker: Any) -> None:
        def shut_down() -> None:
            log.critical("The worker's fork server has died, so the worker is shutting down.")
            os.kill(os.getpid(), signal.SIGTERM)

        _allow_more_open_files()
        fork_server.start(on_death=shut_down)


def _allow_more_open_files() -> None:
    """Each running stage needs a few sockets, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@contextmanager
def as_worker_process(name: str) -> Iterator[None]:
    """Sends the signals that Celery's own pool sends in each of its processes."""
    current_process().name = f"{name}-{os.getpid()}"
    signals.worker_process_init.send(sender=None)
    yield
    signals.worker_process_shutdown.send(sender=None, pid=os.getpid(), exitcode=0)


def _build(call: Call) -> Step:
    return custom_types(system.settings.include)[call.fields["type"]].from_fields(call.fields, None).step


def _serve_steps(connection: Connection) -> None:
    with as_worker_process("StepProcess"):
        serve(connection, _build, system.tracer)


def _close_step_processes(**_: Any) -> None:
    step_processes.close()


def _close_check_processes(**_: Any) -> None:
    check_processes.close()


_fork_step_process = fork_server.job(_serve_steps, own_session=True)
step_processes = StepProcesses(_fork_step_process)
# The verifier runs in the main process. Its step processes are kept apart, so that no pool process uses them.
check_processes = StepProcesses(_fork_step_process)
signals.worker_process_shutdown.connect(_close_step_processes)
signals.worker_shutdown.connect(_close_step_processes)
signals.worker_shutdown.connect(_close_check_processes)
