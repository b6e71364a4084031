"""One HTTP request and its response, under a deadline and a size limit."""

import ssl
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urljoin, urlsplit

from pydantic_core import from_json
from urllib3 import BaseHTTPResponse, PoolManager, Retry, Timeout, exceptions

from executor.application.step import StepError
from executor.domain import limits
from executor.domain.failure import Answer, FailureType
from executor.domain.values import as_text

_REDIRECTS = 5


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes | None

    def __str__(self) -> str:
        return f"{self.method} {self.url}"


@dataclass(frozen=True)
class Response:
    request: Request
    status: int
    headers: dict[str, str]
    # JSON data if it parses, else text.
    body: Any

    @property
    def answer(self) -> Answer:
        return Answer(self.status, as_text(self.body))

    @property
    def retry_after(self) -> float:
        with suppress(KeyError, ValueError, OverflowError, exceptions.InvalidHeader):
            return Retry().parse_retry_after(self.headers["retry-after"])
        return 0


class NoAnswer(StepError):
    """`maybe_sent` is false only if the request certainly did not reach the server."""

    def __init__(self, request: Request, error: Exception) -> None:
        refused = isinstance(error, exceptions.NewConnectionError)
        distrusted = any(isinstance(cause, ssl.SSLCertVerificationError) for cause in error.args)
        self.maybe_sent = not (distrusted or isinstance(error, exceptions.ConnectTimeoutError))
        if isinstance(error, exceptions.TimeoutError) and not refused:
            super().__init__(
                f"{request} timed out", transient=True, code="HTTP_TIMEOUT", type=FailureType.TIMEOUT
            )
        else:
            cause = (error.__cause__ if refused else None) or (error.args or [error])[-1]
            super().__init__(f"{request}: {cause}", transient=True, code="CONNECTION")


def exchange(pool: PoolManager, request: Request, seconds: float, expected: Collection[int]) -> Response:
    """Follows redirects that are not `expected`, but none that would turn a write into a GET."""
    deadline = time.monotonic() + seconds
    response = _once(pool, request, deadline)
    for _ in range(_REDIRECTS):
        moved = (301, 302, 303, 307, 308) if request.method in ("GET", "HEAD") else (307, 308)
        target = response.headers.get("location")
        if response.status in expected or response.status not in moved or not target:
            break
        if urlsplit(target)[:2] != urlsplit(request.url)[:2]:
            # Any other header may hold a secret that was meant for the first host.
            kept = ("content-type", "idempotency-key")
            request = replace(
                request, headers={k: v for k, v in request.headers.items() if k.lower() in kept}
            )
        request = replace(request, url=target)
        response = _once(pool, request, deadline)
    return response


def _once(pool: PoolManager, request: Request, deadline: float) -> Response:
    try:
        raw = pool.urlopen(
            request.method,
            request.url,
            body=request.body,
            # http.client takes only Latin-1 text, and passes it on byte for byte.
            headers={name: value.encode().decode("latin-1") for name, value in request.headers.items()},
            timeout=Timeout(total=_left(deadline)),
            retries=False,
            redirect=False,
            preload_content=False,
        )
        content = _read(raw, request)
    except exceptions.HTTPError as error:
        raise NoAnswer(request, error) from error
    headers = {name.lower(): value for name, value in raw.headers.itermerged()}
    if "location" in headers:
        headers["location"] = urljoin(request.url, headers["location"])
    try:
        body = from_json(content, allow_inf_nan=False)
    except ValueError:
        body = content.decode(errors="replace")
    return Response(request, raw.status, headers, body)


def _read(raw: BaseHTTPResponse, request: Request) -> bytes:
    try:
        content = raw.read(limits.VALUE_BYTES + 1, decode_content=True)
        if len(content) > limits.VALUE_BYTES:
            limit = limits.VALUE_BYTES // limits.MIB
            raise StepError(f"{request} answered with more than {limit} MiB", code="TOO_LARGE")
        # Only a read past the end finds that a body broke off.
        return content + raw.read(1, decode_content=True)
    except BaseException:
        raw.close()
        raise
    finally:
        raw.release_conn()


def _left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise exceptions.TimeoutError
    return left
