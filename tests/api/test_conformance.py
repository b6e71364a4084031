"""The server follows the rules of HTTP and OpenAPI."""

import re
from collections import defaultdict

import pytest
import requests

from tests.support.api import change
from tests.support.routes import API, OPEN, PAGES

ROUTES = [entry.split() for entry in (*OPEN, *PAGES, *(route.replace(" ", " /api/v1") for route in API))]


@pytest.mark.parametrize(
    ("header", "key"),
    [('"deploy-42"', "deploy-42"), (r'"a \"b\" \\c"', r'a "b" \c'), ('"a";v=1;w="x;y"', "a"), ('"a', '"a')],
)
def test_an_idempotency_key_means_the_same_with_and_without_quotes(api, client, header, key):
    spec = change()

    ids = {api.post("/plans", spec, headers={"Idempotency-Key": value})["id"] for value in (header, key)}

    assert ids == {client.submit(spec, key=key).id}


def test_quotes_do_not_pass_a_reserved_or_empty_key(api):
    for key in ('"schedule:1"', '""'):
        api.post("/plans", change(), 422, headers={"Idempotency-Key": key})


def test_head_answers_as_get_does_without_the_body(api_for, bench):
    admin, id = api_for("admin"), bench.ended(change())
    with requests.Session() as session:
        session.headers.update(admin.headers)
        for path in [path for method, path in ROUTES if method == "GET"] + ["/static/style.css"]:
            url = admin.url + path.replace("{id}", id)
            head, get = (
                session.request(method, url, allow_redirects=False, timeout=60) for method in ("HEAD", "GET")
            )

            assert (head.status_code, head.content) == (get.status_code, b""), path
            assert head.headers.get("Content-Type") == get.headers.get("Content-Type"), path
        assert head.headers["Content-Length"] == str(len(get.content))


def test_head_of_a_stream_ends_at_once(api):
    with requests.Session() as session:
        session.headers.update(api.headers)
        head = session.head(f"{api.url}/api/v1/events?follow=true", timeout=60)

        assert head.headers["Content-Type"].startswith("text/event-stream")
        # The same connection would not serve this while the stream lasted.
        assert session.get(f"{api.url}/healthz", timeout=60).ok


def test_a_405_lists_every_method_of_its_path(api):
    allowed = defaultdict(set, {"/static/style.css": {"GET", "HEAD"}})
    for _, path in ROUTES:
        for method, other in ROUTES:
            if re.fullmatch(other.replace("{id}", "[^/]+"), path):
                allowed[path] |= {"GET", "HEAD"} if method == "GET" else {method}

    for path, methods in allowed.items():
        answer = requests.put(api.url + path.replace("{id}", "any"), timeout=60)

        assert (answer.status_code, set(answer.headers["Allow"].split(", "))) == (405, methods), path


def test_every_operation_in_the_openapi_document_has_a_description(api):
    paths = requests.get(f"{api.url}/openapi.json", timeout=60).json()["paths"]

    operations = [operation for methods in paths.values() for operation in methods.values()]

    assert len(operations) >= len(API)
    assert [operation["operationId"] for operation in operations if not operation.get("description")] == []
