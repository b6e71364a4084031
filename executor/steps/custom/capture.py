"""Carries what a custom step and its programs print from the step process to the worker.

The worker reads a pipe, so what was printed just before a crash is not lost. The pipe is replaced after a
call that has run a program, because a program that outlives its call must not write to another Task's log.
"""

import codecs
import ctypes
import faulthandler
import io
import logging
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import BinaryIO

from executor.telemetry.logs import leave_standard_streams

_log, _logging = logging.getLogger(__name__), threading.local()

_STDOUT, _STDERR = 1, 2
_READ_BYTES = 64 * 1024
# These many reads empty the largest pipe. A program that is still writing could keep it from ever emptying.
_LAST_READS = 16


class Reader:
    """The worker's end of a step process's pipe."""

    def __init__(self, connection: Connection) -> None:
        """Makes a pipe, and sends its other end to the step process."""
        reading, writing = os.pipe()
        os.set_blocking(reading, False)
        self.pipe, self._decoder = io.FileIO(reading), codecs.getincrementaldecoder("utf-8")("replace")
        # True once every process has closed the other end.
        self.ended = False
        # If the step process has died, the next read of `connection` finds that out.
        with io.FileIO(writing, "w"), suppress(ConnectionError), _socket_of(connection) as channel:
            socket.send_fds(channel, [b"\0"], [writing])

    def read(self, log: Callable[[str], None]) -> bool:
        """Logs a chunk of what was printed. Returns False if there was none."""
        if (data := self.pipe.read(_READ_BYTES)) is None:
            return False
        self.ended = not data
        log(self._decoder.decode(data))
        return not self.ended

    def read_the_rest(self, log: Callable[[str], None]) -> None:
        for _ in range(_LAST_READS):
            if not self.read(log):
                break
        log(self._decoder.decode(b"", final=True))

    def close(self) -> None:
        self.read_the_rest(lambda text: None)
        if self.ended:
            self.pipe.close()
        else:
            threading.Thread(target=self._keep_discarding, name="step-output", daemon=True).start()

    def _keep_discarding(self) -> None:
        """A program that the step has left running would die of SIGPIPE if its pipe had no reader.

        The reader is a process, because the program may outlive the worker.
        """
        with self.pipe, suppress(OSError):
            os.set_blocking(self.pipe.fileno(), True)
            nowhere = subprocess.DEVNULL
            subprocess.call(
                ["cat"], stdin=self.pipe, stdout=nowhere, stderr=nowhere, cwd="/", start_new_session=True
            )


class Streams:
    """A step process's standard output and error. Between calls they lead nowhere."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._pipe: BinaryIO | None = None
        leave_standard_streams()
        self._nowhere = os.open(os.devnull, os.O_WRONLY)
        self._c_library = ctypes.CDLL(None)
        self._point_at(self._nowhere)
        # What the worker had buffered before the fork belongs to no Task.
        self._flush()
        # Celery has replaced these two with writers to the worker's log.
        self._left_over: set[threading.Thread] = set()
        sys.stdout, sys.stderr = _Stream(_STDOUT, self._left_over), _Stream(_STDERR, self._left_over)
        faulthandler.enable(_STDERR, all_threads=False)

    @contextmanager
    def captured(self) -> Iterator[Callable[[str], None]]:
        """Leads both streams into the pipe for one call. Yields a function that writes to the pipe too."""
        self._pipe = pipe = self._pipe or self._receive_pipe()
        capturing = True
        self._left_over.clear()
        self._left_over.update(set(threading.enumerate()) - {threading.current_thread()})

        def write(text: str) -> None:
            # A thread may outlive its call.
            if capturing:
                with suppress(ValueError, OSError):
                    pipe.write(text.encode(errors="replace"))
                    pipe.flush()

        self._point_at(pipe.fileno())
        try:
            yield write
        finally:
            capturing = False
            self._flush()
            self._point_at(self._nowhere)

    def drop_pipe(self) -> None:
        """The worker must send another pipe with the next call."""
        if pipe := self._pipe:
            self._pipe = None
            pipe.close()

    def _receive_pipe(self) -> BinaryIO:
        with _socket_of(self._connection) as channel:
            _, descriptors, *_ = socket.recv_fds(channel, 1, 1)
        if not descriptors:
            raise EOFError
        os.set_inheritable(descriptors[0], False)
        return os.fdopen(descriptors[0], "wb")

    def _point_at(self, descriptor: int) -> None:
        os.dup2(descriptor, _STDOUT)
        os.dup2(descriptor, _STDERR)

    def _flush(self) -> None:
        """Empties Python's and C's buffers, whose text would otherwise go to the next call's log."""
        for stream in filter(None, (self._pipe, sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)):
            with suppress(Exception):  # The step may have closed or replaced the stream.
                stream.flush()
        self._c_library.fflush(None)


class _Stream(io.TextIOWrapper):
    """An unbuffered stream. What the threads of earlier calls print goes to the worker's log instead.

    Such a thread may be at work for another tenant.
    """

    def __init__(self, descriptor: int, left_over: set[threading.Thread]) -> None:
        raw = io.FileIO(descriptor, "w", closefd=False)
        super().__init__(raw, encoding="utf-8", errors="backslashreplace", write_through=True)
        self._left_over = left_over

    def write(self, text: str) -> int:
        if threading.current_thread() not in self._left_over:
            return super().write(text)
        # A handler of the user's may print this record, and so come back here.
        if text.strip() and not getattr(_logging, "now", False):
            _logging.now = True
            try:
                _log.warning("%s", text.rstrip())
            finally:
                _logging.now = False
        return len(text)


@contextmanager
def _socket_of(connection: Connection) -> Iterator[socket.socket]:
    channel = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, connection.fileno())
    try:
        channel.settimeout(None)
        yield channel
    finally:
        # Under gevent, making a socket object has made the descriptor non-blocking.
        os.set_blocking(channel.detach(), True)
