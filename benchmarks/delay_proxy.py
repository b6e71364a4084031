"""Runs a proxy that makes a Redis on loopback seem far away. It neither limits throughput nor reorders.

The replies carry the whole delay of a round trip, which takes half as many timers as delaying both ways.
"""

import asyncio
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from benchmarks.servers import serve, serving


@contextmanager
def delayed(redis_url: str, seconds: float) -> Iterator[str]:
    """Yields a URL for the same Redis, by which each round trip takes `seconds` longer."""
    address = urlsplit(redis_url)
    with serving(__name__, str(address.port), str(seconds)) as port:
        yield address._replace(netloc=f"127.0.0.1:{port}").geturl()


class _Replies(asyncio.Protocol):
    def __init__(self, client: asyncio.Transport, seconds: float) -> None:
        self._client, self._seconds = client, seconds
        self._loop = asyncio.get_running_loop()
        # Timers that are due together fire in any order, so each one takes the oldest data from here.
        self._held = deque[bytes]()

    def data_received(self, data: bytes) -> None:
        self._held.append(data)
        self._loop.call_later(self._seconds, self._release)

    def connection_lost(self, error: Exception | None) -> None:
        self._loop.call_later(self._seconds, self._client.close)

    def _release(self) -> None:
        if not self._client.is_closing():
            self._client.write(self._held.popleft())


class _Commands(asyncio.Protocol):
    def __init__(self, port: int, seconds: float) -> None:
        self._port, self._seconds = port, seconds
        self._redis: asyncio.Transport | None = None
        # This is what the client sends before the connection to Redis is open.
        self._early = b""

    def connection_made(self, transport: Any) -> None:
        self._connecting = asyncio.create_task(self._connect(transport))

    def data_received(self, data: bytes) -> None:
        if self._redis:
            self._redis.write(data)
        else:
            self._early += data

    def connection_lost(self, error: Exception | None) -> None:
        self._connecting.add_done_callback(lambda connected: connected.result().close())

    async def _connect(self, client: asyncio.Transport) -> asyncio.Transport:
        self._redis, _ = await asyncio.get_running_loop().create_connection(
            lambda: _Replies(client, self._seconds), "127.0.0.1", self._port
        )
        self._redis.write(self._early)
        return self._redis


if __name__ == "__main__":
    serve(lambda: _Commands(int(sys.argv[1]), float(sys.argv[2])))
