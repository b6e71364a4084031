"""Reads tenants from a JSON endpoint."""

import json
import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from executor.domain import limits
from executor.domain.expectation import check_expression, search
from executor.domain.model import Model
from executor.domain.values import number_as_typed
from executor.infrastructure.files.tenants import with_plain_keys
from executor.web.addresses import Headers, Url
from executor.web.client import HttpClient
from executor.web.messages import HttpError, Request

_SECONDS = 20


class TenantList(Model):
    url: Url
    headers: Headers = Field(default_factory=dict)
    select: Annotated[str, AfterValidator(check_expression)] = "@"


def fetch_tenants(http: HttpClient, fields: dict[str, Any]) -> list[Any]:
    source = TenantList.model_validate(fields)
    request = Request.of("GET", source.url, {"Accept": "application/json", **source.headers}, None, None)
    try:
        response = http.send(request, _SECONDS, limit=limits.FILE_BYTES)
    except HttpError as error:
        raise ValueError(str(error)) from None
    if not response.ok:
        raise ValueError(f"{request} answered {response.status}: {response.text}")
    if re.search(r"""rel=["']?next\b""", response.headers.get("link", "")):
        raise ValueError(f"{request} gave only the first page of its list; ask for all of it at once")
    try:
        body = json.loads(response.content, parse_float=number_as_typed)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{request} did not answer with JSON: {error}") from None
    if not isinstance(listed := search(source.select, body), list):
        keys = f", whose keys are {', '.join(body)}" if isinstance(body, dict) else ""
        raise ValueError(f"`select` must pick a list out of the answer{keys}")
    return [with_plain_keys(tenant) for tenant in listed]
