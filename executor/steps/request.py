"""The request fields that `http` and `health_check` share, and one exchange with a server."""

import re
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import quote, urlencode, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from executor.domain.expectation import Expectation, mismatches
from executor.domain.failure import Answer, FailureType
from executor.domain.model import Model
from executor.domain.outcomes import Fault
from executor.domain.search import SearchError
from executor.domain.spec import StepSpec
from executor.domain.task.keys import Rejection
from executor.domain.values import Choice, PositiveDuration, Text, as_list, as_text, snake_keys
from executor.net.http.addresses import Headers, Url, check_headers
from executor.net.http.client import Follow, HttpClient
from executor.net.http.messages import HttpError, NoAnswer, Request, Response, content_type
from executor.net.http.pool import interruptible
from executor.steps.base import Preview
from executor.steps.context import RunContext
from executor.steps.targets import ServiceName, TargetStep
from executor.templates.quoting import Quoting
from executor.templates.render import RenderError, Variables, render


class Method(Choice):
    GET = "GET"
    HEAD = "HEAD"
    POST = "POST"
    PUT = "PUT"
    PATCH = "PATCH"
    DELETE = "DELETE"
    OPTIONS = "OPTIONS"


class Unanswered(Fault):
    """A request got no answer. `maybe_sent` tells whether the server may have received it."""

    def __init__(self, error: NoAnswer) -> None:
        kind = FailureType.TIMEOUT if error.timed_out else FailureType.EXECUTION
        super().__init__(str(error), code=error.code, transient=True, type=kind)
        self.maybe_sent = error.maybe_sent
        self.rejection = None if error.maybe_sent else Rejection()


def _check_host(url: str, info: ValidationInfo) -> str:
    try:
        if info.context:
            info.context.http.check_host(url)
    except HttpError as error:
        raise ValueError(str(error)) from None
    return url


AllowedUrl = Annotated[Url, AfterValidator(_check_host)]
Status = Annotated[int, Field(ge=100, le=599)]
Statuses = Annotated[
    list[Status], Field(min_length=1), BeforeValidator(as_list, json_schema_input_type=Status | list[Status])
]


Parameters = dict[
    str, Annotated[list[Text], BeforeValidator(as_list, json_schema_input_type=Text | list[Text])]
]


class Basic(Model):
    user: Text
    password: Text


class Auth(Model):
    basic: Basic | None = None
    bearer: Text | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.basic is None) == (self.bearer is None):
            raise ValueError("give either `basic` or `bearer`")
        return self

    @property
    def header(self) -> dict[str, str]:
        """Returns the Authorization header. Raises ValueError if the credentials cannot form one."""
        if self.basic is None:
            return check_headers({"Authorization": f"Bearer {str(self.bearer).strip()}"})
        if ":" in self.basic.user:
            raise ValueError("the `user` of Basic authentication cannot contain a colon")
        login = f"{self.basic.user.strip()}:{self.basic.password.rstrip(_LINE_ENDS)}"
        return {"Authorization": f"Basic {b64encode(login.encode()).decode()}"}


# A secret that was read from a file often ends in a line break, which is not part of it.
_LINE_ENDS = "\r\n"


def check_one_login(auth: object, headers: object) -> None:
    if auth and isinstance(headers, dict) and "authorization" in map(str.lower, headers):
        raise ValueError("give `auth` or an Authorization header, not both")


def answer_of(response: Response) -> Answer:
    return Answer(response.status, as_text(response.body))


class RequestStep(TargetStep):
    quoting: ClassVar[Mapping[str, Quoting]] = {"url": Quoting.URL, "urls": Quoting.URL, "path": Quoting.PATH}
    name_fields = frozenset({"service", "method", "params", "auth"})
    public_fields = frozenset({"url", "service", "path", "method", "timeout"})
    json_fields: ClassVar[Mapping[str, int]] = {"json": 0}

    url: AllowedUrl | None = None
    service: ServiceName | None = None
    path: Text | None = None
    method: Method | None = None
    headers: Headers = Field(default_factory=dict)
    auth: Auth | None = None
    params: Parameters = Field(default_factory=dict)
    form: Parameters | None = None
    json_body: Any = Field(default=None, alias="json")
    body: Text | None = None
    timeout: PositiveDuration = 10
    follow_redirects: bool | None = None
    expect_status: Statuses | None = None
    expect: Expectation = Field(default_factory=dict)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(body is not None for body in (self.json_body, self.form, self.body)) > 1:
            raise ValueError("give only one of `json`, `form` and `body`")
        check_one_login(self.auth, self.headers)
        if self.path is not None and self.service is None:
            raise ValueError("`path` goes with `service`")
        return self

    @classmethod
    def quoting_of(cls, field: str, spec: StepSpec, variables: Variables) -> Quoting:
        if field != "body":
            return super().quoting_of(field, spec, variables)
        # A RenderError can be ignored here, because it is reported when `headers` is rendered.
        with suppress(RenderError):
            headers = snake_keys(spec).get("headers")
            headers = headers if isinstance(headers, dict) else render(headers, variables)
            for name in headers if isinstance(headers, dict) else ():
                if as_text(render(name, variables)).lower() == "content-type":
                    return Quoting.of_body(content_type(as_text(render(headers[name], variables)))[0])
        # A body that looks like JSON is quoted as JSON, because many servers read it so without a
        # Content-Type.
        is_json = re.match(r'\s*(\[\s*)?[\[{]\s*"', as_text(snake_keys(spec)["body"]))
        return Quoting.JSON if is_json else Quoting.NONE

    @property
    def _writes(self) -> bool:
        return False

    @property
    def _judges_body(self) -> bool:
        return bool(self.expect)

    @property
    def _follow(self) -> Follow:
        """Chooses which redirects to follow. Checks follow few, because a sign-in page also answers 200."""
        if self.follow_redirects is not None:
            return Follow.ALL if self.follow_redirects else Follow.NONE
        if self._writes:
            return Follow.ANY_ORIGIN
        return Follow.SAME_ORIGIN if self._judges_body else Follow.NONE

    def _url_on(self, instance: str) -> str:
        return f"{instance}/{(self.path or '').strip().removeprefix('/')}"

    def _send(self, url: str, context: RunContext, http: HttpClient, extra: Mapping[str, str]) -> Response:
        seconds = min(self.timeout, context.guard.time_left())
        # If the step sets its own `traceparent`, the plan's `tracestate` would not match it.
        if (trace := context.guard.trace) and "traceparent" not in map(str.lower, self.headers):
            extra = {**extra, **trace.headers}
        try:
            with interruptible(context.guard.check):
                return http.send(
                    self._request(url, extra), seconds, self.expect_status or (), follow=self._follow
                )
        except NoAnswer as error:
            raise Unanswered(error) from error
        except HttpError as error:
            raise Fault(str(error), code=error.code) from error

    def _preview(self, url: str) -> Preview:
        try:
            request = self._request(url, {})
        except Fault as fault:
            return Preview(f"would fail: {fault}", None)
        return Preview(str(request), request.text)

    def _request(self, url: str, extra: Mapping[str, str]) -> Request:
        method, body = self.method and self.method.value, self.body
        if self.params:
            parts = urlsplit(url)
            query = urlencode(self.params, doseq=True, quote_via=quote)
            url = parts._replace(query="&".join(filter(None, (parts.query, query)))).geturl()
        if self.form is not None:
            extra = {**extra, "Content-Type": "application/x-www-form-urlencoded"}
            body = urlencode(self.form, doseq=True)
        try:
            headers = {**extra, **(self.auth.header if self.auth else {}), **self.headers}
            return Request.of(method, url, headers, self.json_body, body)
        except ValueError as error:
            raise Fault(f"{url}: {error}", code="INVALID_STEP", type=FailureType.VALIDATION) from None

    def fault_in(self, response: Response) -> Fault | None:
        """Returns why the response is not the expected one, or None if it is."""
        status = response.status
        # A 303 means that the server has acted, and points to the outcome.
        succeeded = response.ok or (status == 303 and self._writes and not response.is_detour)
        is_expected = status in self.expect_status if self.expect_status else succeeded
        # A 303 in `expect_status` is usually meant for the outcome's address, and not for a sign-in page.
        if self._writes and response.asks_to_sign_in and self.follow_redirects is not False:
            is_expected = False
        if not is_expected:
            return Fault(
                f"{response.request} answered {status}: {self._answer_text(response)}".removesuffix(": "),
                code=f"HTTP_{status}",
                transient=status in (408, 429) or status >= 500,
                retry_after=response.retry_after,
                response=answer_of(response),
            )
        if response.redirected and response.is_html and self._writes and not self.follow_redirects:
            hint = "if that is its success, set `follow_redirects: true`"
            return mismatch(response, f"a redirect has led to a web page, which may be a sign-in; {hint}")
        wrong = judge(self.expect, response)
        if isinstance(wrong, Fault):
            return wrong
        return mismatch(response, "; ".join(wrong)) if wrong else None

    def _answer_text(self, response: Response) -> str:
        if not (300 <= response.status < 400 and (location := response.headers.get("location"))):
            return as_text(response.body)
        could_follow = self.follow_redirects is None and not self._writes
        hint = "; to go there, set `follow_redirects: true`" if could_follow else ""
        if self._writes and response.asks_to_sign_in:
            keys = f"`expect_status: {response.status}` and `follow_redirects: false`"
            hint = f"; if that is its success, set {keys}"
        what = ", which looks like a sign-in page" if response.asks_to_sign_in else ""
        return f"it redirects to {location}{what}{hint}"


def judge(expected: Expectation, response: Response, *, any_of: bool = False) -> list[str] | Fault:
    """Returns the expectations that the body does not meet, or a Fault if it cannot be judged."""
    try:
        return mismatches(expected, response.data, any_of=any_of) if expected else []
    except SearchError as error:
        return mismatch(response, str(error))
    except ValueError as error:
        return mismatch(response, f"the answer cannot be read: {error}")


def mismatch(response: Response, how: str) -> Fault:
    return Fault(f"{response.request}: {how}", code="MISMATCH", response=answer_of(response))
