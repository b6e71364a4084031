"""HTTP requests, responses and errors."""

import codecs
import json
import ssl
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from functools import cached_property
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from urllib3 import HTTPHeaderDict, Retry, exceptions

from executor.domain.cells import looks_typed
from executor.domain.data import read_json
from executor.domain.values import json_text
from executor.net.http.sign_in import is_sign_in


def content_type(value: str) -> tuple[str, str]:
    """Returns the media type and the encoding in a Content-Type. A missing or unknown encoding is UTF-8."""
    header = Message()
    header["Content-Type"] = value[:1000]
    with suppress(LookupError, ValueError):
        encoding = codecs.lookup(header.get_content_charset("utf-8")).name
        # Some of Python's codecs are not character sets, and Punycode takes quadratic time.
        if encoding not in ("punycode", "idna") and "a".encode(encoding):
            return header.get_content_type(), encoding
    return header.get_content_type(), "utf-8"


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
        """Builds a request. The default method is POST with a body, and GET without.

        Raises UnicodeEncodeError if the body does not fit the encoding in its Content-Type.
        """
        merged = HTTPHeaderDict()
        if json is not None:
            merged["Content-Type"], body = "application/json", json_text(json)
        merged.update(headers)
        if body is None:
            return cls(method or "GET", url, dict(merged))
        return cls(method or "POST", url, dict(merged), body.encode(_encoding_in(merged)))

    @property
    def text(self) -> str | None:
        return self.body.decode(_encoding_in(HTTPHeaderDict(self.headers))) if self.body else None

    def __str__(self) -> str:
        return f"{self.method} {self.url}"


def _encoding_in(headers: HTTPHeaderDict) -> str:
    return content_type(headers["Content-Type"])[1] if "Content-Type" in headers else "utf-8"


@dataclass(frozen=True)
class Response:
    request: Request
    status: int
    headers: dict[str, str]
    content: bytes
    # True if a redirect was followed to get this response.
    redirected: bool = False

    @property
    def is_html(self) -> bool:
        return self._content_type[0] == "text/html"

    @property
    def asks_to_sign_in(self) -> bool:
        """Tells whether this redirects to a page that is named as a sign-in page is."""
        return 300 <= self.status < 400 and is_sign_in(self.headers.get("location", ""), self.request.url)

    @property
    def is_detour(self) -> bool:
        """Tells whether this redirects to a sign-in page, or to one with the requested path in its query."""
        if self.asks_to_sign_in:
            return True
        with suppress(ValueError):
            path = unquote(urlsplit(self.request.url).path)
            target = urlsplit(self.headers.get("location", ""))
            return len(path) > 1 and unquote(target.path) != path and path in unquote(target.query)
        return False

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return self.decode("replace")

    @cached_property
    def body(self) -> Any:
        """Returns `data`, or the plain text if the content cannot be parsed."""
        try:
            return self.data
        except ValueError:
            return self.text

    @cached_property
    def data(self) -> Any:
        """Returns JSON data, or text. Raises ValueError if the content does not match its Content-Type."""
        text = self.decode()
        if self._content_type[0].endswith("json"):
            return read_json(text) if text.strip() else ""
        # Many servers do not label their JSON, so it is tried anyway. A bare `1.10` or `true` stays text.
        if text.lstrip().startswith(("{", "[", '"')):
            with suppress(json.JSONDecodeError):
                return read_json(text)
        # A number or a boolean loses its trailing line break, so that templates can use it.
        return text.strip() if looks_typed(text) else text

    @cached_property
    def _content_type(self) -> tuple[str, str]:
        return content_type(self.headers.get("content-type", ""))

    def decode(self, errors: str = "strict") -> str:
        """Decodes the content. A byte-order mark overrides the encoding in the header."""
        marked = self.content.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))
        return self.content.decode(
            json.detect_encoding(self.content) if marked else self._content_type[1], errors
        )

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
    """No response arrived. `maybe_sent` is false only if the request certainly did not reach the server."""

    def __init__(self, request: Request, error: Exception) -> None:
        by_proxy = isinstance(error, exceptions.ProxyError)
        error = getattr(error, "original_error", error)
        no_tunnel = by_proxy and str(error).startswith("Tunnel connection failed")
        refused = isinstance(error, exceptions.NewConnectionError)
        distrusted = any(isinstance(cause, ssl.SSLCertVerificationError) for cause in error.args)
        self.maybe_sent = not (distrusted or no_tunnel or isinstance(error, exceptions.ConnectTimeoutError))
        self.timed_out = isinstance(error, exceptions.TimeoutError) and not refused
        cause = (error.__cause__ if refused else None) or (error.args or [error])[-1]
        if self.timed_out:
            self.cause = "timed out"
            super().__init__(f"{request} timed out", "HTTP_TIMEOUT")
        else:
            self.cause = f"the proxy: {cause}" if by_proxy else str(cause)
            super().__init__(f"{request}: {self.cause}", "CONNECTION")
