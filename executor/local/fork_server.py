"""Forks a worker's processes on request, and ends them when whoever asked for them dies.

A process with threads cannot fork safely, because the child would inherit locks that nothing releases. So the
worker forks this server before it starts a thread. Any of the worker's processes can then ask it for a fork.
"""

import atexit
import gc
import logging
import os
import selectors
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

log = logging.getLogger(__name__)

# A terminal or a service manager sends these to every process. Only the worker's main process acts on them.
_SHUTDOWN_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP)
_ANSWER_SECONDS = 10


class Forked:
    """A forked process, as seen by the process that asked for it."""

    def __init__(self, connection: Connection, control: Connection) -> None:
        # `connection` leads to the process. `control` leads to the server, and becomes readable at its exit.
        self.connection, self.control = connection, control
        self.pid = 0

    def signal(self, number: int) -> None:
        with suppress(OSError):
            self.control.send(number)

    def end(self, patience: float = 0) -> str:
        """Hangs up, kills the process unless it exits within `patience` seconds, and says how it ended."""
        self.connection.close()
        with self.control, suppress(EOFError, OSError):
            if not self.control.poll(patience):
                self.signal(signal.SIGKILL)
            if self.control.poll(_ANSWER_SECONDS):
                code = self.control.recv()
                return f"exit code {code}" if code >= 0 else signal.strsignal(-code) or f"signal {-code}"
        # The fork server has died, so it cannot do this.
        _kill(self.pid)
        return "cause unknown"

    def kill(self, patience: float = 0) -> str:
        """Ends the process as `end` does, and kills its programs even if it exits cleanly first."""
        ending = self.end(patience)
        _kill_programs(self.pid)
        return ending

    def programs(self) -> list[int]:
        """Returns the pids of the programs that the process has started, and that still run."""
        return _programs_of(self.pid)


@dataclass(frozen=True)
class _Job:
    run: Callable[[Connection], None]
    own_session: bool


class ForkServer:
    def __init__(self) -> None:
        self._asking, self._serving = _sockets()
        self._jobs: list[_Job] = []

    def job(self, run: Callable[[Connection], None], *, own_session: bool = False) -> Callable[[], Forked]:
        """Returns a function that calls `run` in a new process, or raises OSError. Call this before `start`.

        With `own_session`, the programs that the process has started are killed with it, or if it crashes.
        """
        self._jobs.append(_Job(run, own_session))
        return partial(self._fork, len(self._jobs) - 1)

    def start(self, on_death: Callable[[], None]) -> None:
        """Forks the server. It ends with this process. If it dies sooner, a thread calls `on_death`."""
        lifeline, servers_lifeline = _sockets()
        # A collection would touch every object, and so copy the memory that the forks could share.
        gc.freeze()
        if not os.fork():
            lifeline.close()
            _exit_after(_Server(self._serving, servers_lifeline, self._jobs).serve)
        servers_lifeline.close()
        self._serving.close()
        exiting = threading.Event()

        def watch() -> None:
            lifeline.recv(1)
            if not exiting.is_set():
                on_death()

        def stop() -> None:
            exiting.set()
            with suppress(OSError):
                lifeline.shutdown(socket.SHUT_WR)
            watcher.join(_ANSWER_SECONDS)

        watcher = threading.Thread(target=watch, name="fork-server", daemon=True)
        watcher.start()
        atexit.register(stop)

    def _fork(self, job: int) -> Forked:
        (connection, their_connection), (control, their_control) = _connections(), _connections()
        forked = Forked(connection, control)
        with their_connection, their_control:
            socket.send_fds(self._asking, [bytes([job])], [their_connection.fileno(), their_control.fileno()])
        with suppress(EOFError):
            if forked.control.poll(_ANSWER_SECONDS):
                forked.pid = forked.control.recv()
                return forked
        forked.connection.close()
        forked.control.close()
        raise OSError("the worker's fork server has not started a process")


class _Server:
    def __init__(self, requests: socket.socket, lifeline: socket.socket, jobs: list[_Job]) -> None:
        self._requests, self._lifeline, self._jobs = requests, lifeline, jobs
        self._workers_group = os.getpgrp()
        self._selector = selectors.PollSelector()
        self._signals, self._signalled = socket.socketpair()
        # The control connection of each process that has not exited, by its pid.
        self._controls: dict[int, Connection] = {}

    def serve(self) -> None:
        # In a group of its own, the server outlives a `kill -9` of the worker's group, and can clean up.
        os.setpgid(0, 0)
        # A handler is used, because a program that a step runs would inherit SIG_IGN.
        for number in (*_SHUTDOWN_SIGNALS, signal.SIGCHLD):
            signal.signal(number, lambda *_: None)
        # A terminal could otherwise stop a process outside its foreground group for writing to the log.
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        self._signalled.setblocking(False)
        signal.set_wakeup_fd(self._signalled.fileno(), warn_on_full_buffer=False)
        self._selector.register(self._requests, selectors.EVENT_READ, self._fork)
        self._selector.register(self._signals, selectors.EVENT_READ, self._reap)
        self._selector.register(self._lifeline, selectors.EVENT_READ)
        try:
            # Only one event is handled a round, because its handler may close the source of another.
            while handle := self._selector.select()[0][0].data:
                handle()
        finally:
            for pid in self._controls:
                _kill(pid)

    def _fork(self) -> None:
        job, descriptors, *_ = socket.recv_fds(self._requests, 1, 2)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        try:
            connection, control = (Connection(descriptor) for descriptor in descriptors)
            pid = os.fork()
        except (OSError, ValueError) as error:  # The machine has run out of processes or of open files.
            log.error("No process can be started: %s", error)
            return
        if not pid:
            control.close()
            _exit_after(partial(self._run, self._jobs[job[0]], connection))
        connection.close()
        self._controls[pid] = control
        self._selector.register(control, selectors.EVENT_READ, partial(self._obey, pid))
        with suppress(OSError):
            control.send(pid)

    def _run(self, job: _Job, connection: Connection) -> None:
        if job.own_session:
            os.setsid()
        else:
            os.setpgid(0, self._workers_group)
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        # A process that this one forks, as `multiprocessing` does, must be stoppable in the usual way.
        os.register_at_fork(after_in_child=partial(signal.signal, signal.SIGTERM, signal.SIG_DFL))
        for own in (self._requests, self._lifeline, self._signals, self._signalled):
            own.close()
        for control in self._controls.values():
            control.close()
        job.run(connection)

    def _obey(self, pid: int) -> None:
        control = self._controls[pid]
        try:
            number = control.recv()
        except (EOFError, OSError):  # Whoever asked for the process has died.
            number = signal.SIGKILL
        if number == signal.SIGKILL:
            self._selector.unregister(control)
            _kill(pid)
        else:
            os.kill(pid, number)

    def _reap(self) -> None:
        self._signals.recv(4096)
        # Each pid is asked for by itself, because gevent's `waitpid` would report any child again and again.
        for pid in list(self._controls):
            has_ended, status = os.waitpid(pid, os.WNOHANG)
            if not has_ended:
                continue
            if code := os.waitstatus_to_exitcode(status):
                _kill_programs(pid)
            with self._controls.pop(pid) as control:
                with suppress(KeyError):
                    self._selector.unregister(control)
                with suppress(OSError):
                    control.send(code)


def _sockets() -> tuple[socket.socket, socket.socket]:
    """Returns a pair without a time-out, although a user's module or Celery may have set a default one."""
    pair = socket.socketpair()
    for end in pair:
        end.settimeout(None)
    return pair


def _connections() -> list[Connection]:
    descriptors = [end.detach() for end in socket.socketpair()]
    for descriptor in descriptors:
        os.set_blocking(descriptor, True)
    return [Connection(descriptor) for descriptor in descriptors]


def _kill(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    _kill_programs(pid)


def _kill_programs(leader: int) -> None:
    """Kills the leader's whole session, because programs such as `timeout` leave its process group."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
    for pid in _programs_of(leader):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(os.getpgid(pid), signal.SIGKILL)


def _programs_of(leader: int) -> list[int]:
    programs = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(ProcessLookupError, PermissionError):
            if (pid := int(folder.name)) != leader and os.getsid(pid) == leader:
                programs.append(pid)
    return programs


def _exit_after(work: Callable[[], None]) -> NoReturn:
    """Exits without waiting for threads, and without running the exit handlers that the fork inherited."""
    code = 1
    try:
        work()
        code = 0
    except Exception:
        log.exception("A process of the worker has failed.")
    finally:
        with suppress(Exception):
            sys.stdout.flush()
        os._exit(code)
