"""Runs one program, and ends it with all that it has started, even if the worker is dead or frozen.

This is a script, which runs in a session of its own. It imports little, so that it starts quickly.

Standard input brings the request, and then new deadlines for as long as the worker is well. The program gets
TERM when the first deadline passes or the input ends. It gets KILL after its grace, or at the second deadline
if that is sooner. Standard output takes the report, as lines of `NAME VALUE`. The supervisor exits only when
none of the program's processes is left.
"""

import marshal
import os
import select
import signal
import struct
import sys
import time

LENGTH = struct.Struct("Q")
# The times for TERM and for KILL, on the monotonic clock, which all of a machine's processes share.
DEADLINES = struct.Struct("dd")

_ORDERS, _REPORT = 0, 1
_CHUNK = 65_536
_POLL_SECONDS = 0.05
# What a program leaves in the background has at most this long to obey TERM.
_LEFTOVER_SECONDS = 1
# A worker that has sent nothing for this long is not reading the program's output either.
_SILENCE_SECONDS = 2
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


class Supervisor:
    def __init__(self, pid: int, grace: float, deadlines: bytes, outputs: list[int]) -> None:
        self._pid, self._grace, self._outputs = pid, grace, outputs
        self._term_at, self._kill_at = DEADLINES.unpack(deadlines)
        self._heard_at = time.monotonic()
        self._exit_code: int | None = None
        self._poll = select.poll()
        self._poll.register(_ORDERS, select.POLLIN)
        self._signals, signalled = os.pipe()
        os.set_blocking(signalled, False)
        signal.set_wakeup_fd(signalled, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        self._poll.register(self._signals, select.POLLIN)
        self._asked_to_stop = False
        self._input, self._unsent = -1, memoryview(b"")

    def feed(self, pipe: int, text: bytes) -> None:
        """Sends the program its input. The worker does not, or its death would look like the input's end."""
        self._input, self._unsent = pipe, memoryview(text)
        os.set_blocking(pipe, False)
        self._poll.register(pipe, select.POLLOUT)

    def supervise(self) -> None:
        self._reap()
        while self._exit_code is None and not self._asked_to_stop and time.monotonic() < self._term_at:
            self._wait(min(self._term_at - time.monotonic(), 60))
            self._reap()
        # A service manager signals every process, and a program may answer that by exiting with 0.
        if self._exit_code is None or self._asked_to_stop:
            self._end_all(min(self._term_at, time.monotonic()) + self._grace)
            _report("stopped", self._exit_code)
        else:
            _report("exited", self._exit_code)
            self._end_all(time.monotonic() + min(self._grace, _LEFTOVER_SECONDS))

    def _end_all(self, kill_at: float) -> None:
        if self._reap():
            # A process that is suspended acts on TERM only once it continues.
            self._signal_all(signal.SIGTERM, signal.SIGCONT)
        while self._reap():
            if time.monotonic() >= min(kill_at, self._kill_at):
                self._signal_all(signal.SIGKILL)
            if time.monotonic() - self._heard_at > _SILENCE_SECONDS:
                self._discard_output()
            self._wait(_POLL_SECONDS)

    def _wait(self, seconds: float) -> None:
        for descriptor, _ in self._poll.poll(max(seconds, 0) * 1000):
            if descriptor == _ORDERS:
                self._read_deadlines()
            elif descriptor == self._signals:
                self._asked_to_stop |= set(os.read(descriptor, _CHUNK)) != {signal.SIGCHLD}
            else:
                self._write_input()

    def _read_deadlines(self) -> None:
        # A pipe never splits so short a write, so this reads whole messages.
        if messages := os.read(_ORDERS, _CHUNK):
            self._term_at, self._kill_at = DEADLINES.unpack(messages[-DEADLINES.size :])
            self._heard_at = time.monotonic()
        else:
            self._poll.unregister(_ORDERS)
            self._asked_to_stop, self._heard_at = True, -float("inf")

    def _write_input(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._input, self._unsent[:_CHUNK]) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._unsent = self._unsent[:0]
        if not self._unsent:
            self._poll.unregister(self._input)
            os.close(self._input)

    def _discard_output(self) -> None:
        """Keeps a program that is cleaning up from blocking on a full pipe."""
        for pipe in self._outputs:
            try:
                os.read(pipe, _CHUNK)
            except BlockingIOError:
                continue

    def _reap(self) -> bool:
        """Collects the processes that have ended, and tells whether any is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._pid:
                    self._exit_code = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            # Only on Linux do orphans become this process's children. Elsewhere the group must be asked.
            return sys.platform != "linux" and _send(-self._pid, 0)
        return True

    def _signal_all(self, *numbers: int) -> None:
        strays = [pid for pid, group in _descendants() if group != self._pid]
        for number in numbers:
            for target in (-self._pid, *strays):
                _send(target, number)


def _descendants() -> list[tuple[int, int]]:
    """Returns the pid and group of each process below this one. Some leave the group, as `timeout` does."""
    children: dict[int, list[tuple[int, int]]] = {}
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):  # noqa: PTH208
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123
                _, parent, group, *_ = stat.read().rpartition(b")")[2].split()
        except (OSError, ValueError):  # It has just ended.
            continue
        children.setdefault(int(parent), []).append((int(name), int(group)))
    found = children.pop(os.getpid(), [])
    for pid, _ in found:
        found.extend(children.pop(pid, []))
    return found


def _send(target: int, number: int) -> bool:
    try:
        os.kill(target, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _report(name: str, value: object, pipe: int = _REPORT) -> None:
    try:
        os.write(pipe, f"{name} {value}\n".encode())
    except BrokenPipeError:  # The worker is dead.
        return


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _read_exactly(size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        if not (part := os.read(_ORDERS, size - len(data))):
            sys.exit()
        data += part
    return bytes(data)


def _become(
    path: bytes, arguments: list[bytes], variables: dict[bytes, bytes], stdin: int, stdout: int
) -> None:
    """Turns this forked process into the program. It never returns."""
    report = os.dup(_REPORT)
    try:
        os.setsid()
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        _report("started", os.getpid(), report)
        os.dup2(stdin, 0)
        os.dup2(stdout, 1)
        # A program inherits the signals that are ignored, as Python ignores SIGPIPE.
        for number in signal.valid_signals():
            if signal.getsignal(number) == signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        os.execve(path, arguments, variables)
    except OSError as error:
        _report("errno", error.errno, report)
    finally:
        os._exit(127)


def main() -> None:
    # Holding the reading ends spares the program a SIGPIPE when the worker dies.
    stdout, *outputs = passed = list(map(int, sys.argv[1:]))
    for descriptor in passed:
        os.set_inheritable(descriptor, False)
    (length,) = LENGTH.unpack(_read_exactly(LENGTH.size))
    path, arguments, variables, text, grace = marshal.loads(_read_exactly(length))
    deadlines = _read_exactly(DEADLINES.size)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    stdin, feeding = os.pipe()
    # The worker may have been frozen since it asked, and another may have the tenant by now.
    if time.monotonic() >= DEADLINES.unpack(deadlines)[0]:
        return
    if not (pid := os.fork()):
        _become(path, arguments, variables, stdin, stdout)
    os.close(stdin)
    supervisor = Supervisor(pid, grace, deadlines, outputs)
    supervisor.feed(feeding, text)
    supervisor.supervise()


if __name__ == "__main__":
    main()
    # Python's own clean-up would only add time.
    os._exit(0)
