"""Carries what a custom step and its programs print from the step process to the worker.

Each call has a pipe of its own, so a program that outlives its call cannot write to another Task's log. The
worker reads the pipe, so what was printed just before a crash is not lost.
"""

import codecs
import ctypes
import faulthandler
import io
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection

from executor.telemetry.logs import leave_standard_streams

_STDOUT, _STDERR = 1, 2
_READ_BYTES = 64 * 1024
# These many reads empty the largest pipe. A program that is still writing could keep it from ever emptying.
_LAST_READS = 16


class Reader:
    """The worker's end of one call's pipe."""

    def __init__(self, log: Callable[[str], None]) -> None:
        self._log, self._decoder = log, codecs.getincrementaldecoder("utf-8")("replace")
        reading, writing = os.pipe()
        os.set_blocking(reading, False)
        self.pipe, self._their_end = io.FileIO(reading), io.FileIO(writing, "w")
        # True once every process has closed the other end.
        self.ended = False

    def connect(self, connection: Connection) -> None:
        """Sends the other end to the step process. If that has died, the next read of `connection` tells."""
        with self._their_end, suppress(OSError), _socket_of(connection) as channel:
            socket.send_fds(channel, [b"\0"], [self._their_end.fileno()])

    def read(self) -> bool:
        """Passes on a chunk of what was printed. Returns False if there was none."""
        if (data := self.pipe.read(_READ_BYTES)) is None:
            return False
        self.ended = not data
        self._log(self._decoder.decode(data, final=self.ended))
        return not self.ended

    def close(self) -> None:
        self._their_end.close()
        for _ in range(_LAST_READS):
            if not self.read():
                break
        if self.ended:
            self.pipe.close()
        else:
            threading.Thread(target=self._discard_the_rest, name="step-output", daemon=True).start()

    def _discard_the_rest(self) -> None:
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

    def __init__(self) -> None:
        leave_standard_streams()
        self._nowhere = os.open(os.devnull, os.O_WRONLY)
        self._c_library = ctypes.CDLL(None)
        self._point_at(self._nowhere)
        # What the worker had buffered before the fork belongs to no Task.
        self._flush()
        # Celery has replaced these two with writers to the worker's log.
        sys.stdout, sys.stderr = _unbuffered(_STDOUT), _unbuffered(_STDERR)
        faulthandler.enable(_STDERR, all_threads=False)

    @contextmanager
    def captured(self, connection: Connection) -> Iterator[Callable[[str], None]]:
        """Receives a call's pipe, and leads both streams into it. Yields a function that writes to it too."""
        with _socket_of(connection) as channel:
            _, descriptors, *_ = socket.recv_fds(channel, 1, 1)
        if not descriptors:
            raise EOFError
        os.set_inheritable(descriptors[0], False)
        with os.fdopen(descriptors[0], "wb") as pipe:

            def write(text: str) -> None:
                # A thread that outlives the call finds the pipe closed.
                with suppress(ValueError, OSError):
                    pipe.write(text.encode(errors="replace"))
                    pipe.flush()

            self._point_at(pipe.fileno())
            try:
                yield write
            finally:
                self._flush()
                self._point_at(self._nowhere)

    def _point_at(self, descriptor: int) -> None:
        os.dup2(descriptor, _STDOUT)
        os.dup2(descriptor, _STDERR)

    def _flush(self) -> None:
        """Empties Python's and C's buffers, whose text would otherwise go to the next call's log."""
        for stream in filter(None, (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)):
            with suppress(Exception):  # The step may have closed or replaced the stream.
                stream.flush()
        self._c_library.fflush(None)


def _unbuffered(descriptor: int) -> io.TextIOWrapper:
    raw = io.FileIO(descriptor, "w", closefd=False)
    return io.TextIOWrapper(raw, encoding="utf-8", errors="backslashreplace", write_through=True)


@contextmanager
def _socket_of(connection: Connection) -> Iterator[socket.socket]:
    channel = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, connection.fileno())
    try:
        channel.settimeout(None)
        yield channel
    finally:
        # Under gevent, making a socket object has made the descriptor non-blocking.
        os.set_blocking(channel.detach(), True)
