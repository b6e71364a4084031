"""Calls the HTTP API as a program would, and the dashboard as a person would."""

import json
import re
from contextlib import contextmanager
from html import unescape

import requests


class Api:
    def __init__(self, url, token=None, **headers):
        self.url, self.token = url, token
        self.headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **headers}

    def send(self, method, path, body=None, headers=None, **options):
        headers = {**self.headers, **(headers or {})}
        url = f"{self.url}/api/v1{path}"
        return requests.request(method, url, json=body, headers=headers, timeout=60, **options)

    def call(self, method, path, body=None, status=None, **options):
        """Returns the answer's JSON. The answer must have `status`, or be a success if none is given."""
        answer = self.send(method, path, body, **options)
        assert answer.status_code == status if status else answer.ok, answer.text
        if not answer.ok:
            assert answer.headers["Content-Type"] == "application/problem+json"
            assert answer.json()["status"] == status
        return answer.json()

    def get(self, path, status=None, /, **query):
        return self.call("GET", path, status=status, params=query)

    def post(self, path, body=None, status=None, **options):
        return self.call("POST", path, body, status, **options)

    def all(self, path, key=None, **query):
        """Returns the items of every page, or one key of each item."""
        page = self.get(path, **query)
        items = [item[key] if key else item for item in page["items"]]
        return items + (self.all(path, key, **{**query, "cursor": page["next"]}) if page["next"] else [])

    @contextmanager
    def stream(self, path, last=None):
        """Yields an iterator of (id, event)."""
        headers = {"Accept": "text/event-stream", "Last-Event-ID": last}
        with self.send("GET", path, headers=headers, stream=True) as answer:
            assert answer.headers["Content-Type"].startswith("text/event-stream"), answer.status_code
            yield _events(answer)


def _events(answer):
    fields = {}
    for line in answer.iter_lines(chunk_size=None, decode_unicode=True):
        name, _, value = line.partition(": ")
        fields[name] = value
        if not line and "data" in fields:
            yield fields["id"], json.loads(fields.pop("data"))


class Visitor:
    """Uses the dashboard as a browser without JavaScript would."""

    def __init__(self, url, token=None):
        self.url, self.session = url, requests.Session()
        if token:
            assert self.post("/sign-in", token=token).status_code == 303

    def get(self, path, **options):
        return self.session.get(self.url + path, allow_redirects=False, timeout=60, **options)

    def text(self, path):
        """Returns the text that a person reads on the page."""
        answer = self.get(path)
        assert answer.status_code == 200, answer.text
        return " ".join(unescape(re.sub(r"<[^>]*>", " ", answer.text)).split())

    def csrf(self, page="/sign-in"):
        return re.search(r'name="csrf" value="(\w+)"', self.get(page).text)[1]

    def post(self, path, headers=None, **fields):
        form = fields if "csrf" in fields else {**fields, "csrf": self.csrf()}
        return self.session.post(self.url + path, form, headers=headers, allow_redirects=False, timeout=60)
