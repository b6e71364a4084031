"""Asks a Prometheus server, and reads its answers. It works with versions 2 and 3 of the HTTP API."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self
from urllib.parse import urlencode, urlsplit

from pydantic import Field, model_validator

from executor.domain import limits
from executor.domain.events import Millis
from executor.domain.model import Model
from executor.domain.outcomes import StepError
from executor.domain.values import Text
from executor.gates.evidence import Unreadable
from executor.net.http.addresses import Headers
from executor.net.http.client import Follow
from executor.net.http.messages import HttpError, Request, Response
from executor.steps.request import AllowedUrl, Auth, check_one_login
from executor.steps.targets import ServiceName, Targets
from executor.templates.quoting import Quoting

# This is enough for ten values of each of 100,000 tenants.
_ANSWER_BYTES = 64 * limits.MIB
_API = "/api/v1"
# Versions 2.48 to 2.53 list their hints among the warnings. Later ones list them under `infos`.
_HINT = "PromQL info"


class BadQuery(Unreadable):
    """The server has read the query and refused it, or its result is of no use to a gate."""


class Server(Model):
    """A gate's keys that say where to ask, with their templates rendered."""

    quoting: ClassVar[Mapping[str, Quoting]] = {
        "url": Quoting.URL,
        "path": Quoting.PATH,
        "service": Quoting.NAME,
        "auth": Quoting.NAME,
        "headers": Quoting.NONE,
    }

    url: AllowedUrl | None = None
    service: ServiceName | None = None
    path: Text | None = None
    headers: Headers = Field(default_factory=dict)
    auth: Auth | None = None

    @model_validator(mode="after")
    def _one_login(self) -> Self:
        check_one_login(self.auth, self.headers)
        return self


class Series(NamedTuple):
    labels: Mapping[str, object]
    # One value, or one for each step of a range.
    values: Sequence[float]

    def label(self, name: str) -> str | None:
        return str(self.labels[name]) if name in self.labels else None


@dataclass(frozen=True)
class Answer:
    series: Sequence[Series]
    # When an instant query was evaluated, on the server's clock. An empty answer does not tell.
    time: Millis | None
    warning: str | None


@dataclass(frozen=True)
class Prometheus:
    server: Server
    targets: Targets
    timeout: float

    def query(self, query: str) -> Answer:
        """Evaluates the query at the server's own present, so that no other clock matters."""
        return self._ask("query", {"query": query}, ("vector", "scalar"))

    def query_range(self, query: str, end: Millis, step: Millis, points: int) -> Answer:
        """Evaluates the query at `points` times, of which the last is `end` on the server's clock."""
        times = {"start": end - step * (points - 1), "end": end}
        form = {name: f"{millis / 1000:.3f}" for name, millis in times.items()}
        return self._ask("query_range", {"query": query, **form, "step": f"{step}ms"}, ("matrix",))

    def _ask(self, route: str, form: Mapping[str, str], kinds: Sequence[str]) -> Answer:
        """Raises Unreadable if no instance of the server gives an answer."""
        error = Unreadable(f"the service {self.server.service} has no instance")
        for base in self._base_urls():
            try:
                return _read(self._post(_url_of(base, route), form), kinds)
            except BadQuery:
                raise
            except Unreadable as unreadable:
                error = unreadable
        raise error

    def _base_urls(self) -> list[str]:
        if self.server.url:
            return [self.server.url]
        try:
            instances = self.targets.service(str(self.server.service)).instances()
        except StepError as error:
            raise Unreadable(str(error)) from None
        return [f"{instance}/{(self.server.path or '').strip().removeprefix('/')}" for instance in instances]

    def _post(self, url: str, form: Mapping[str, str]) -> Response:
        server = self.server
        try:
            login = server.auth.header if server.auth else {}
            headers = {"Content-Type": "application/x-www-form-urlencoded", **login, **server.headers}
            request = Request.of("POST", url, headers, None, urlencode(form))
            return self.targets.http.send(request, self.timeout, (), _ANSWER_BYTES, Follow.SAME_ORIGIN)
        except (HttpError, ValueError) as error:
            raise Unreadable(str(error)) from None


def _url_of(base: str, route: str) -> str:
    parts = urlsplit(base)
    prefix = parts.path.rstrip("/").removesuffix(f"{_API}/query").removesuffix(_API)
    return parts._replace(path=f"{prefix}{_API}/{route}").geturl()


def _read(response: Response, kinds: Sequence[str]) -> Answer:
    try:
        body = json.loads(response.content)
        if response.ok and body["status"] == "success":
            return _answer_in(body, kinds)
        problem = str(body["error"])
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
        what = ", but not as Prometheus does" if response.ok else ""
        raise Unreadable(f"{response.request} answered {response.status}{what}") from None
    if response.status in (400, 422):
        raise BadQuery(f"Prometheus refuses the query: {problem}")
    raise Unreadable(f"{response.request} answered {response.status}: {problem}")


def _answer_in(body: Mapping[str, Any], kinds: Sequence[str]) -> Answer:
    kind, result = body["data"]["resultType"], body["data"]["result"]
    if kind not in kinds:
        raise BadQuery(f"the query gives a {'range vector' if kind == 'matrix' else kind}, and not numbers")
    rows = [{"metric": {}, "value": result}] if kind == "scalar" else result
    if not isinstance(rows, list):
        raise TypeError
    if any("histogram" in row or "histograms" in row for row in rows):
        raise BadQuery("the query gives histograms; put it in a function such as `histogram_quantile`")
    series = [
        Series(
            dict(row["metric"]),
            [float(value) for _, value in (row["values"] if kind == "matrix" else [row["value"]])],
        )
        for row in rows
    ]
    time = round(float(rows[0]["value"][0]) * 1000) if rows and kind != "matrix" else None
    warnings = (warning for warning in body.get("warnings") or () if not warning.startswith(_HINT))
    return Answer(series, time, next(warnings, None))
