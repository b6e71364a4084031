"""An HTTP pool whose time-out covers a whole response. A socket's time-out restarts with each byte."""

import http.client
import io
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from urllib.parse import unquote

from urllib3 import HTTPConnectionPool, HTTPSConnectionPool, PoolManager, ProxyManager
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.util import make_headers, parse_url

# Hundreds of threads may be waiting, so they must not wake often.
_CHECK_SECONDS = 0.5
_check: ContextVar[Callable[[], None]] = ContextVar("check", default=lambda: None)


@contextmanager
def interruptible(check: Callable[[], None]) -> Iterator[None]:
    """Makes this thread call `check` regularly while it waits for a response.

    `check` may raise to end the wait. Nothing else can end it early, because a thread cannot be killed.
    """
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


class _UntilDeadline(io.RawIOBase):
    def __init__(self, sock: socket.socket) -> None:
        # The file only keeps the socket open. It is never read, because one time-out makes it unusable.
        self._sock, self._file = sock, sock.makefile("rb", buffering=0)
        # urllib3 has just set the socket's time-out to the time that the request has left.
        self._deadline = time.monotonic() + (sock.gettimeout() or 0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        while (left := self._deadline - time.monotonic()) > 0:
            _check.get()()
            self._sock.settimeout(min(left, _CHECK_SECONDS))
            with suppress(TimeoutError):
                return self._sock.recv_into(buffer)
        raise TimeoutError

    def close(self) -> None:
        self._file.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **options: Any) -> None:
        super().__init__(sock, *args, **options)
        self.fp.close()
        self.fp = io.BufferedReader(_UntilDeadline(sock))

    def _read_status(self) -> tuple[str, int, str]:
        # http.client skips only status 100. It would take a 103 for the response, and give the real response
        # to the next request.
        version, status, reason = super()._read_status()  # type: ignore[misc]
        return version, 100 if 101 < status < 200 else status, reason


class _Http(HTTPConnectionPool):
    class ConnectionCls(HTTPConnection):
        response_class = _Response


class _Https(HTTPSConnectionPool):
    class ConnectionCls(HTTPSConnection):
        response_class = _Response


def http_pool(tls: ssl.SSLContext | None, proxy: str | None = None) -> PoolManager:
    """Returns a new pool. Raises ValueError if the proxy's URL cannot be used."""
    options: dict[str, Any] = {"num_pools": 256, "maxsize": 512, "ssl_context": tls}
    if proxy is None:
        pool = PoolManager(**options)
    else:
        parts = parse_url(proxy if "://" in proxy else f"http://{proxy}")
        login = make_headers(proxy_basic_auth=unquote(parts.auth)) if parts.auth else None
        address = parts._replace(auth=None).url
        pool = ProxyManager(address, proxy_headers=login, proxy_ssl_context=tls, **options)
    pool.pool_classes_by_scheme = {"http": _Http, "https": _Https}
    return pool
