"""Sends a request and reads its response, under a deadline and a size limit."""

import ssl
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path
from typing import Self
from urllib.request import getproxies_environment

from urllib3 import BaseHTTPResponse, PoolManager, Timeout, exceptions

from executor.domain import limits
from executor.net.http.addresses import is_allowed, origin_of, proxy_for, resolve
from executor.net.http.messages import HttpError, NoAnswer, Request, Response
from executor.net.http.pool import http_pool

_REDIRECTS = 5


class Follow(Enum):
    """Which redirects are followed."""

    NONE = auto()
    SAME_ORIGIN = auto()
    ANY_ORIGIN = auto()
    # Like ANY_ORIGIN, but also a detour. A write is still never sent on to a sign-in page.
    ALL = auto()


def trusting(ca_file: str | Path | None) -> ssl.SSLContext | None:
    """Returns a TLS context that trusts the system's authorities and those in the file."""
    if ca_file is None:
        return None
    tls = ssl.create_default_context()
    tls.load_verify_locations(ca_file)
    return tls


class HttpClient:
    def __init__(self, tls: ssl.SSLContext | None = None, allowed_hosts: Sequence[str] | None = None) -> None:
        self._tls, self._allowed_hosts = tls, allowed_hosts
        self._proxies = getproxies_environment()
        # There is one pool for each proxy, and one under None for direct requests.
        self._pools: dict[str | None, PoolManager] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for pool in list(self._pools.values()):
            pool.clear()

    def afresh(self) -> "HttpClient":
        """Returns a client with the same settings, and none of this one's open connections."""
        return HttpClient(self._tls, self._allowed_hosts)

    def check_host(self, url: str) -> None:
        if self._allowed_hosts is not None and not is_allowed(url, self._allowed_hosts):
            raise HttpError(f"the host of {url} is not among allowed_hosts", "HOST_NOT_ALLOWED")

    def send(
        self,
        request: Request,
        seconds: float,
        expected: Collection[int] = (),
        limit: int = limits.VALUE_BYTES,
        follow: Follow = Follow.ANY_ORIGIN,
    ) -> Response:
        """Sends the request, and returns the response within `seconds`. Raises HttpError.

        A redirect is not followed if its status is `expected`, or if it would turn a write into a GET.
        """
        deadline, redirects = time.monotonic() + seconds, 0
        reads = request.method in ("GET", "HEAD")
        moved = (301, 302, 303, 307, 308) if reads else (307, 308)
        while True:
            self.check_host(request.url)
            response = _send_once(self._pool_for(request.url), request, deadline, limit)
            response = replace(response, redirected=True) if redirects else response
            if response.status in expected or response.status not in moved or follow is Follow.NONE:
                return response
            target, redirects = response.headers.get("location"), redirects + 1
            if not (target and resolve(request.url, target)) or redirects > _REDIRECTS:
                return response
            if (response.is_detour and follow is not Follow.ALL) or (response.asks_to_sign_in and not reads):
                return response
            if follow is Follow.SAME_ORIGIN and origin_of(target) != origin_of(request.url):
                return response
            request = _redirected(request, target)

    def _pool_for(self, url: str) -> PoolManager:
        if (proxy := proxy_for(url, self._proxies)) not in self._pools:
            try:
                self._pools.setdefault(proxy, http_pool(self._tls, proxy))
            except ValueError:
                # The message names the variable, because the proxy's URL may contain a password.
                variable = f"{origin_of(url)[0].upper()}_PROXY"
                raise HttpError(f"{variable} is not an http:// or https:// URL", "BAD_PROXY") from None
        return self._pools[proxy]


def _redirected(request: Request, target: str) -> Request:
    if origin_of(target) == origin_of(request.url):
        return replace(request, url=target)
    # Any other header may contain a secret that was meant for the first host.
    kept = {
        name: value
        for name, value in request.headers.items()
        if name.lower() in ("content-type", "idempotency-key")
    }
    return replace(request, url=target, headers=kept)


def _send_once(pool: PoolManager, request: Request, deadline: float, limit: int) -> Response:
    try:
        raw = pool.urlopen(
            request.method,
            request.url,
            body=request.body,
            # http.client accepts only Latin-1 text. Decoding the bytes as Latin-1 makes it send UTF-8.
            headers={name: value.encode().decode("latin-1") for name, value in request.headers.items()},
            timeout=Timeout(total=_seconds_left(deadline)),
            retries=False,
            redirect=False,
            preload_content=False,
        )
        content = _read(raw, request, limit)
    except exceptions.HTTPError as error:
        raise NoAnswer(request, error) from error
    headers = {name.lower(): value for name, value in raw.headers.itermerged()}
    if location := headers.get("location"):
        with suppress(UnicodeError):
            location = location.encode("latin-1").decode()
        headers["location"] = resolve(request.url, location) or location
    return Response(request, raw.status, headers, content)


def _read(raw: BaseHTTPResponse, request: Request, limit: int) -> bytes:
    try:
        content = raw.read(limit + 1, decode_content=True)
        if len(content) > limit:
            raise HttpError(f"{request} answered with more than {limit // limits.MIB} MiB", "TOO_LARGE")
        # urllib3 notices a truncated body only on a read past its end.
        return content + raw.read(1, decode_content=True)
    except BaseException:
        raw.close()
        raise
    finally:
        raw.release_conn()


def _seconds_left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise exceptions.TimeoutError
    return left
