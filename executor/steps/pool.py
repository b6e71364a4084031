"""An HTTP pool whose time-out covers a whole response. A socket's own starts again with each byte."""

import http.client
import io
import socket
import time
from typing import Any

from urllib3 import HTTPConnectionPool, HTTPSConnectionPool, PoolManager
from urllib3.connection import HTTPConnection, HTTPSConnection


class _UntilDeadline(io.RawIOBase):
    def __init__(self, sock: socket.socket) -> None:
        self._sock, self._file = sock, sock.makefile("rb", buffering=0)
        # urllib3 has just set what is left of the request's time.
        self._deadline = time.monotonic() + (sock.gettimeout() or 0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self._sock.settimeout(left)
        return self._file.readinto(buffer)

    def close(self) -> None:
        self._file.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **options: Any) -> None:
        super().__init__(sock, *args, **options)
        self.fp.close()
        self.fp = io.BufferedReader(_UntilDeadline(sock))

    def _read_status(self) -> tuple[str, int, str]:
        # http.client passes over only 100. After a 103, the real answer would go to the next request.
        version, status, reason = super()._read_status()  # type: ignore[misc]
        return version, 100 if 101 < status < 200 else status, reason


class _Http(HTTPConnectionPool):
    class ConnectionCls(HTTPConnection):
        response_class = _Response


class _Https(HTTPSConnectionPool):
    class ConnectionCls(HTTPSConnection):
        response_class = _Response


def http_pool() -> PoolManager:
    pool = PoolManager(num_pools=256, maxsize=64)
    pool.pool_classes_by_scheme = {"http": _Http, "https": _Https}
    return pool
