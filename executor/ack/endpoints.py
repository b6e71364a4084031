"""Asks the clients for their footprints."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from executor.ack.footprint import Footprint, read_footprint
from executor.ack.result import Report
from executor.domain.values import as_text
from executor.net.http.addresses import check_headers, check_url
from executor.net.http.client import Follow, HttpClient
from executor.net.http.messages import NoAnswer, Request

_AT_ONCE = 64


@dataclass(frozen=True)
class Endpoint:
    """A URL at which a client reports its footprint.

    The default method is POST with a body, and GET without. `footprint` says how to read this endpoint's
    response, if that differs from how the written value is read.
    """

    url: str
    _: KW_ONLY
    method: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    json: object = field(default=None, repr=False)
    body: str | None = field(default=None, repr=False)
    footprint: Footprint | None = None
    timeout: float = 10

    def __post_init__(self) -> None:
        check_url(self.url)
        check_headers(dict(self.headers))


# A function returns its client's footprint, or a map or list that contains the footprint.
Client = Endpoint | Callable[[], object]


def ask_all(
    clients: Sequence[Client], how: Footprint, expected: object, http: HttpClient, seconds: float
) -> list[Report]:
    """Asks the clients in parallel. One that has not answered within `seconds` is reported as timed out."""

    def ask(client: Client) -> Report:
        name = _name(client)
        try:
            if not isinstance(client, Endpoint):
                answer = client()
                is_document = isinstance(answer, dict | list)
                return Report(name, expected, read_footprint(how, as_text(answer)) if is_document else answer)
            method = client.method and client.method.upper()
            request = Request.of(method, client.url, client.headers, client.json, client.body)
            response = http.send(request, min(client.timeout, seconds), follow=Follow.SAME_ORIGIN)
            if not response.ok:
                return Report(name, expected, error=f"answered {response.status}")
            return Report(name, expected, read_footprint(client.footprint or how, response.text))
        except NoAnswer as error:
            return Report(name, expected, error=error.cause)
        except Exception as error:  # A user's function may raise anything.
            return Report(name, expected, error=f"{type(error).__name__}: {error}")

    reports = [Report(_name(client), expected, error="timed out") for client in clients]
    waiting, deadline = enumerate(clients), time.monotonic() + seconds

    def work() -> None:
        for index, client in waiting:
            if time.monotonic() < deadline:
                reports[index] = ask(client)

    # These are daemon threads. In a ThreadPoolExecutor, a user's function that hangs would keep the process
    # from exiting.
    threads = [threading.Thread(target=work, name="ack", daemon=True) for _ in clients[:_AT_ONCE]]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    return reports.copy()


def _name(client: Client) -> str:
    return client.url if isinstance(client, Endpoint) else getattr(client, "__name__", repr(client))
