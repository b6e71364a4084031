"""The request fields that `http` and `health_check` share, and one exchange with a server."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from urllib3 import HTTPHeaderDict, PoolManager
from urllib3.exceptions import LocationParseError
from urllib3.util import parse_url

from executor.application.step import Preview, Step, StepContext, StepError
from executor.domain.expectation import Expectation, mismatches
from executor.domain.values import Choice, PositiveDuration, Text, as_text
from executor.steps.exchange import Request, Response, exchange
from executor.steps.pool import interruptible
from executor.steps.targets import TargetStep


class Method(Choice):
    GET = "GET"
    HEAD = "HEAD"
    POST = "POST"
    PUT = "PUT"
    PATCH = "PATCH"
    DELETE = "DELETE"
    OPTIONS = "OPTIONS"


def _check_url(url: str) -> str:
    try:
        parts = parse_url(url.strip())
    except LocationParseError:
        parts = parse_url("")
    if parts.scheme not in ("http", "https") or not parts.host:
        raise ValueError(f"must be an http:// or https:// URL, not {url!r}")
    if parts.auth:
        raise ValueError("must not hold a user or password; send an Authorization header")
    return url.strip()


def _check_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
            raise ValueError(f"{name!r} is not a header's name")
        if re.search(r"[\r\n\0]", value.strip()):
            raise ValueError(f"the header {name} cannot hold a line break")
    return {name: value.strip() for name, value in headers.items()}


Url = Annotated[str, AfterValidator(_check_url)]
Statuses = Annotated[
    list[Annotated[int, Field(ge=100, le=599)]],
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
    Field(min_length=1),
]


class RequestStep(TargetStep):
    reserved_keys = Step.reserved_keys | {"service", "path"}
    url_fields = frozenset({"url", "urls"})

    method: Method | None = None
    headers: Annotated[dict[str, Text], AfterValidator(_check_headers)] = Field(default_factory=dict)
    json_body: Any = Field(default=None, alias="json")
    body: Text | None = None
    timeout: PositiveDuration = 10
    expect_status: Statuses | None = None
    expect: Expectation = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_body(self) -> Self:
        if self.json_body is not None and self.body is not None:
            raise ValueError("give `json` or `body`, not both")
        return self

    def _send(self, url: str, context: StepContext, pool: PoolManager, extra: Mapping[str, str]) -> Response:
        seconds = min(self.timeout, context.guard.time_left())
        with interruptible(context.guard.check):
            return exchange(pool, self._request(url, extra), seconds, self.expect_status or ())

    def _preview(self, url: str) -> Preview:
        request = self._request(url, {})
        return Preview(str(request), request.body.decode() if request.body else None)

    def _request(self, url: str, extra: Mapping[str, str]) -> Request:
        headers, body = HTTPHeaderDict(extra), self.body
        if self.json_body is not None:
            headers["Content-Type"] = "application/json"
            body = json.dumps(self.json_body, ensure_ascii=False, separators=(",", ":"))
        headers.update(self.headers)
        method = self.method or (Method.GET if body is None else Method.POST)
        return Request(method.value, url, dict(headers), None if body is None else body.encode())

    def _fault(self, response: Response) -> StepError | None:
        """What keeps the response from being the expected one."""
        status = response.status
        if not (status in self.expect_status if self.expect_status else 200 <= status < 300):
            return StepError(
                f"{response.request} answered {status}: {as_text(response.body)}".removesuffix(": "),
                code=f"HTTP_{status}",
                transient=status in (408, 429) or status >= 500,
                retry_after=response.retry_after,
                response=response.answer,
            )
        if wrong := mismatches(self.expect, response.body):
            return StepError(
                f"{response.request}: {'; '.join(wrong)}", code="MISMATCH", response=response.answer
            )
        return None
