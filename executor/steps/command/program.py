"""Runs a program under its supervisor, and tells the supervisor how long the Task's lease allows it."""

import errno
import marshal
import math
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from executor.domain.outcomes import Terminated
from executor.steps.command import supervisor
from executor.steps.context import LeasedTask

_CHECK_SECONDS = 0.1
_CHUNK = 65_536
# No pipe holds more chunks than this.
_CHUNKS_IN_A_PIPE = 16
# A program that is being stopped is killed this long before the lease ends, which leaves time for a commit.
_COMMIT_SECONDS = 0.3
# The interpreter may need these in order to start.
_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_HINTS = {
    errno.ENOEXEC: "it is not a program; a script needs a first line such as #!/bin/sh",
    errno.ENOENT: "the interpreter that it names does not exist; check its #! line, and its line endings",
    errno.E2BIG: "its arguments or variables are too long; use `stdin`",
}

Sink = Callable[[bytes], None]


@dataclass(frozen=True)
class Launch:
    path: str
    arguments: Sequence[str]
    variables: Mapping[str, str]
    folder: Path | None
    stdin: str
    timeout: float
    grace: float


@dataclass(frozen=True)
class Ending:
    """How a program ended. None of its processes is left."""

    # None if it did not end by itself. A negative code is a signal's number.
    exit_code: int | None = None
    # Why it did not start, if it did not.
    not_started: str | None = None
    # Whether that reason may pass, as a shortage of processes does.
    transient: bool = False
    timed_out: bool = False
    # The terminate or the shutdown that came meanwhile. The caller must raise it.
    interrupt: BaseException | None = None


def run_program(launch: Launch, guard: LeasedTask, stdout: Sink, stderr: Sink) -> Ending:
    """Returns only once the program has ended. Raises LeaseLost, and even then waits for that."""
    with ExitStack() as cleanup:
        try:
            process, sinks = _start_supervisor(launch, stdout, stderr, cleanup)
        except OSError as error:
            return Ending(not_started=str(error), transient=True)
        return _Watch(launch, guard, process, sinks).until_ended()


def _start_supervisor(
    launch: Launch, stdout: Sink, stderr: Sink, cleanup: ExitStack
) -> tuple[subprocess.Popen[bytes], dict[int, Sink]]:
    def pipe() -> tuple[int, int]:
        ends = os.pipe()
        for end in ends:
            cleanup.callback(os.close, end)
        os.set_blocking(ends[0], False)
        return ends

    (from_stdout, to_stdout), (from_stderr, to_stderr) = pipe(), pipe()
    passed = (to_stdout, from_stdout, from_stderr)
    process = subprocess.Popen(
        [sys.executable, "-I", "-S", supervisor.__file__, *map(str, passed)],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=to_stderr,
        pass_fds=passed,
        cwd=launch.folder,
        env={name: os.environ[name] for name in _LOADER_VARIABLES if name in os.environ},
        # A signal to the worker's process group must not reach it.
        start_new_session=True,
    )
    # On the way out this closes the supervisor's input, which ends the program, and waits for that.
    cleanup.enter_context(process)
    return process, {from_stdout: stdout, from_stderr: stderr}


class _Watch:
    """Passes on the program's output, and renews the supervisor's deadlines, until the supervisor exits."""

    def __init__(
        self, launch: Launch, guard: LeasedTask, process: subprocess.Popen[bytes], sinks: dict[int, Sink]
    ) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self._launch, self._guard, self._sinks = launch, guard, sinks
        self._orders, self._reports = process.stdin.fileno(), process.stdout.fileno()
        self._report, self._ended = b"", False
        self._interrupt: BaseException | None = None
        self._stop_at = time.monotonic() + min(launch.timeout, guard.time_left())
        self._renew_at = 0.0
        self._poll = select.poll()
        for pipe in (self._reports, *sinks):
            self._poll.register(pipe, select.POLLIN)

    def until_ended(self) -> Ending:
        self._send_request()
        while not self._ended:
            try:
                self._renew_deadlines()
                self._read(_CHECK_SECONDS)
            except (Terminated, SystemExit) as interrupt:
                self._interrupt, self._stop_at = interrupt, min(self._stop_at, time.monotonic())
        ending = self._ending()
        self._poll.unregister(self._reports)
        for _ in range(_CHUNKS_IN_A_PIPE):
            self._read(0)
        return ending

    def _send_request(self) -> None:
        launch = self._launch
        # Text is sent as bytes, because marshal takes no subclass of str.
        arguments = list(map(_encoded, launch.arguments))
        variables = {_encoded(name): _encoded(value) for name, value in launch.variables.items()}
        request = marshal.dumps(
            (_encoded(launch.path), arguments, variables, _encoded(launch.stdin), launch.grace)
        )
        unsent = memoryview(supervisor.LENGTH.pack(len(request)) + request)
        os.set_blocking(self._orders, True)
        with suppress(BrokenPipeError):
            while unsent:
                unsent = unsent[os.write(self._orders, unsent) :]
        os.set_blocking(self._orders, False)

    def _renew_deadlines(self) -> None:
        if (now := time.monotonic()) < self._renew_at:
            return
        if self._interrupt is None:
            self._guard.check()
        self._renew_at, lease_end = now + _CHECK_SECONDS, now + self._guard.lease_left()
        # The worker that takes over an expired lease waits out the grace. A person who forces a stop cuts the
        # lease short instead, and nobody waits for the program after that.
        kill_at = lease_end - _COMMIT_SECONDS if now >= self._stop_at else math.inf
        with suppress(BrokenPipeError, BlockingIOError):
            os.write(self._orders, supervisor.DEADLINES.pack(min(self._stop_at, lease_end), kill_at))

    def _read(self, seconds: float) -> None:
        for pipe, _ in self._poll.poll(seconds * 1000):
            try:
                data = os.read(pipe, _CHUNK)
            except BlockingIOError:  # The supervisor has discarded it, during a stall of this worker.
                continue
            if pipe == self._reports:
                self._report, self._ended = self._report + data, not data
            else:
                self._sinks[pipe](data)

    def _ending(self) -> Ending:
        report = {name: int(value) for name, value in map(str.split, self._report.decode().splitlines())}
        interrupt, timed_out = self._interrupt, time.monotonic() >= self._stop_at
        if number := report.get("errno"):
            return Ending(not_started=_HINTS.get(number) or os.strerror(number), interrupt=interrupt)
        if "started" not in report:
            why = "its time ran out first" if timed_out else "the worker could not start a process in time"
            return Ending(not_started=why, transient=True, interrupt=interrupt)
        if report.keys().isdisjoint(("exited", "stopped")):
            # The supervisor itself was killed.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(report["started"], signal.SIGKILL)
        return Ending(report.get("exited"), timed_out=timed_out, interrupt=interrupt)


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
