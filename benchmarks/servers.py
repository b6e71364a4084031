"""Runs an asyncio server on loopback, in a process of its own."""

import asyncio
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from benchmarks.processes import running

_BACKLOG = 4096


@contextmanager
def serving(module: str, *arguments: str) -> Iterator[int]:
    """Runs a module that calls `serve`, and yields its port. It gets the socket as its standard input."""
    with (
        socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG) as listener,
        running([sys.executable, "-m", module, *arguments], stdin=listener),
    ):
        yield listener.getsockname()[1]


def serve(protocol: Callable[[], asyncio.Protocol]) -> None:
    loop, listener = asyncio.new_event_loop(), socket.socket(fileno=sys.stdin.fileno())
    loop.run_until_complete(loop.create_server(protocol, sock=listener, backlog=_BACKLOG))
    loop.run_forever()
