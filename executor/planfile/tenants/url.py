"""Reads tenants from a JSON endpoint, page by page."""

import re
import time
from dataclasses import replace
from typing import Any

from pydantic import Field, field_validator

from executor.domain import limits
from executor.domain.data import PastLimit, check_values, count_values, read_json
from executor.domain.search import check_expression, search
from executor.domain.spec import Tenant
from executor.domain.values import as_text, number_as_typed
from executor.net.http.addresses import Headers, Url, origin_of, resolve
from executor.net.http.client import HttpClient
from executor.net.http.messages import HttpError, Request, Response
from executor.planfile.tenants.listing import Listing, Picked, pick
from executor.planfile.tenants.paging import ONE_PAGE, next_link, sign_of_more

_SECONDS_PER_PAGE = 20
_RANGE = re.compile(
    r"(?:(?P<unit>[A-Za-z][\w.-]*)[ =])?"
    r"(?:(?P<first>\d{1,12})--?\d{1,12}|\*)/(?P<total>\d{1,12}|\*)"
)
_PAGING_HINT = "Give the next page's URL with `next`, or ask for a page that holds them all"
_CURSOR_HINT = "to build a URL from a cursor, write: cursor && join('', ['?cursor=', to_string(cursor)])"


class TenantList(Listing):
    url: Url
    headers: Headers = Field(default_factory=dict)
    next: str | bool | None = None

    @field_validator("next")
    @classmethod
    def _expression_or_false(cls, given: str | bool | None) -> str | bool | None:
        if given is True:
            raise ValueError("must be JMESPath that gives the next page's URL, or false")
        return check_expression(given) if isinstance(given, str) else given


def fetch_tenants(http: HttpClient, fields: dict[str, Any]) -> list[Tenant]:
    """Returns the whole list, or raises ValueError. It never returns a part."""
    return _Fetch(http, TenantList.model_validate(fields)).all()


class _Fetch:
    def __init__(self, http: HttpClient, source: TenantList) -> None:
        self._http, self._source = http, source
        self._deadline = time.monotonic() + limits.LIST_SECONDS
        self._tenants: list[Tenant] = []
        self._pages = self._items = self._bytes = self._values = 0
        # The total in the latest Content-Range header, or 0 if it is not known.
        self._total = 0

    def all(self) -> list[Tenant]:
        headers = {"Accept": "application/json", **self._source.headers}
        request: Request | None = Request.of("GET", self._source.url, headers, None, None)
        asked = set[tuple[str, str | None]]()
        while request:
            if (page := (request.url, request.headers.get("Range"))) in asked:
                raise ValueError(f"the pages go round in a circle, back to {request.url}")
            asked.add(page)
            try:
                request = self._read(request)
            except HttpError as error:
                raise ValueError(str(error)) from None
            except ValueError as error:
                raise ValueError(f"{request}: {error}") from None
        return self._tenants

    def _read(self, request: Request) -> Request | None:
        """Reads one page. Returns the request for the next page, or None after the last."""
        if self._pages == limits.LIST_PAGES or (seconds := self._deadline - time.monotonic()) <= 0:
            raise ValueError(
                f"the list exceeds the limit of {limits.LIST_PAGES:,} pages or {limits.LIST_SECONDS}s"
            )
        response = self._http.send(request, min(seconds, _SECONDS_PER_PAGE), limit=limits.FILE_BYTES)
        if response.status == 416 and self._pages and "Range" in request.headers and not self._total:
            return None
        if not response.ok:
            said = response.headers.get("location") or response.text[:100_000]
            raise ValueError(f"it answered {response.status}: {said}")
        body = self._parse(response)
        picked = pick(body, self._source.select)
        following = self._next_by_link(response, body, picked) or self._next_by_range(response, picked)
        self._keep(picked)
        if following or self._source.next is False:
            return following
        if sign := sign_of_more(body, response.headers, picked, items=self._items, pages=self._pages):
            hint = "`next` gives no URL for it" if self._source.next else _PAGING_HINT
            raise ValueError(f"the list goes on: {sign}. {hint}; {ONE_PAGE}")
        return None

    def _parse(self, response: Response) -> Any:
        self._bytes += len(response.content)
        if self._bytes > limits.FILE_BYTES:
            raise ValueError(f"the list is larger than the limit of {limits.FILE_BYTES // limits.MIB} MiB")
        try:
            text = response.decode()
            self._values += count_values(text)
            check_values(self._values)
            return read_json(text, number_as_typed)
        except PastLimit as error:
            raise ValueError(f"the list {error}") from None
        except ValueError as error:
            by = f" from {response.request.url}, to which it redirects" if response.redirected else ""
            raise ValueError(f"it did not answer with JSON{by}: {error}") from None

    def _keep(self, picked: Picked) -> None:
        self._pages, self._items = self._pages + 1, self._items + len(picked.among)
        if len(self._tenants) + len(picked.entries) > limits.TENANTS:
            raise ValueError(f"there are more than the limit of {limits.TENANTS:,} tenants")
        for position in range(len(picked.entries)):
            try:
                self._tenants.append(picked.tenant(position, self._source.id))
            except ValueError as error:
                raise ValueError(f"entry {position + 1}: {error}") from None

    def _next_by_link(self, response: Response, body: object, picked: Picked) -> Request | None:
        request, link = response.request, next_link(response.headers.get("link", ""))
        if isinstance(self._source.next, str) and (given := search(self._source.next, body)):
            # Without this check, a page number or a bare cursor would be followed as a relative path.
            if not (isinstance(given, str) and re.match(r"https?://|/|.*\?", given)):
                raise ValueError(f"`next` gives {as_text(given)}, not a URL; {_CURSOR_HINT}")
            link = given
        if link is None:
            return None
        url = resolve(request.url, link)
        # Some servers end with an empty page that links to itself.
        if url == request.url and not picked.among:
            return None
        if url is None or origin_of(url) != origin_of(request.url):
            raise ValueError(f"the next page, {link}, is not on the same scheme, host and port")
        return replace(request, url=url)

    def _next_by_range(self, response: Response, picked: Picked) -> Request | None:
        header = response.headers.get("content-range", "").strip()
        found = _RANGE.fullmatch(header)
        if not found or found["unit"] == "bytes":
            unreadable = header and not found
            range_ignored = self._pages and "Range" in response.request.headers
            if response.status == 206 or unreadable or range_ignored:
                raise ValueError(f"it gave only a part of its list (Content-Range: {header or 'none':.100})")
            return None
        self._total = 0 if found["total"] == "*" else int(found["total"])
        if picked.among and found["first"] and int(found["first"]) != self._items:
            raise ValueError(f"it gave the range {header}, but the list was wanted from item {self._items}")
        have = self._items + len(picked.among)
        # With no total, only an empty page shows the end.
        is_last = not picked.among if found["total"] == "*" else have >= self._total
        if is_last:
            return None
        wanted = f"{found['unit']}={have}-" if found["unit"] else f"{have}-"
        return replace(response.request, headers={**response.request.headers, "Range": wanted})
