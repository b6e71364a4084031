"""Runs an HTTP server that answers each POST after a delay. It uses little CPU, because it shares the cores.

`POST /0.5/anything` is answered after 0.5 s. A GET is answered at once, with what the server has seen.
"""

import asyncio
import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

import urllib3

from benchmarks.servers import serve, serving

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


@dataclass
class Seen:
    answered_paths: list[str] = field(default_factory=list)
    in_flight: int = 0
    most_in_flight: int = 0
    first_request_at: float = 0
    last_answer_at: float = 0


@contextmanager
def slow_target() -> Iterator[str]:
    """Yields the server's URL, once it answers."""
    with serving(__name__) as port:
        url = f"http://127.0.0.1:{port}"
        seen_by(url)
        yield url


def seen_by(url: str) -> Seen:
    return Seen(**urllib3.request("GET", url, timeout=30).json())


class _Connection(asyncio.Protocol):
    """Serves one keep-alive connection, whose client waits for each answer before its next request."""

    def __init__(self, seen: Seen) -> None:
        self._seen, self._received = seen, b""

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, blank_line, body = self._received.partition(b"\r\n\r\n")
        length = _LENGTH.search(head)
        if not blank_line or (length and len(body) < int(length[1])):
            return
        self._received = b""
        method, path, _ = head.decode().split(" ", 2)
        if method == "POST":
            self._seen.first_request_at = self._seen.first_request_at or time.monotonic()
            self._seen.in_flight += 1
            self._seen.most_in_flight = max(self._seen.most_in_flight, self._seen.in_flight)
            asyncio.get_running_loop().call_later(float(path.split("/")[1]), self._answer, path)
        else:
            self._send(json.dumps(asdict(self._seen)).encode())

    def _answer(self, path: str) -> None:
        self._seen.in_flight -= 1
        self._seen.last_answer_at = time.monotonic()
        self._seen.answered_paths.append(path)
        self._send(b"{}")

    def _send(self, body: bytes) -> None:
        self._transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))


if __name__ == "__main__":
    seen = Seen()
    serve(lambda: _Connection(seen))
