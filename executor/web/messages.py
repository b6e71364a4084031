"""A request, its response, and the ways in which there is none."""

import ssl
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from pydantic_core import from_json
from urllib3 import HTTPHeaderDict, Retry, exceptions

from executor.domain.values import json_text


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes | None = None

    @classmethod
    def of(
        cls, method: str | None, url: str, headers: Mapping[str, str], json: object, body: str | None
    ) -> Self:
        """With no `method`, it is POST if there is a body, and else GET."""
        merged = HTTPHeaderDict()
        if json is not None:
            merged["Content-Type"], body = "application/json", json_text(json)
        merged.update(headers)
        method = method or ("GET" if body is None else "POST")
        return cls(method, url, dict(merged), None if body is None else body.encode())

    def __str__(self) -> str:
        return f"{self.method} {self.url}"


@dataclass(frozen=True)
class Response:
    request: Request
    status: int
    headers: dict[str, str]
    content: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")

    @cached_property
    def body(self) -> Any:
        """JSON data if it parses, else text."""
        try:
            return from_json(self.content, allow_inf_nan=False)
        except ValueError:
            return self.text

    @property
    def retry_after(self) -> float:
        with suppress(KeyError, ValueError, OverflowError, exceptions.InvalidHeader):
            return Retry().parse_retry_after(self.headers["retry-after"])
        return 0


class HttpError(Exception):
    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class NoAnswer(HttpError):
    """`maybe_sent` is false only if the request certainly did not reach the server."""

    def __init__(self, request: Request, error: Exception) -> None:
        refused = isinstance(error, exceptions.NewConnectionError)
        distrusted = any(isinstance(cause, ssl.SSLCertVerificationError) for cause in error.args)
        self.maybe_sent = not (distrusted or isinstance(error, exceptions.ConnectTimeoutError))
        self.timed_out = isinstance(error, exceptions.TimeoutError) and not refused
        cause = (error.__cause__ if refused else None) or (error.args or [error])[-1]
        self.cause = "timed out" if self.timed_out else str(cause)
        if self.timed_out:
            super().__init__(f"{request} timed out", "HTTP_TIMEOUT")
        else:
            super().__init__(f"{request}: {cause}", "CONNECTION")
