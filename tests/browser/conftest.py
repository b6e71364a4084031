"""Headless Chromium, on `executor serve` and real workers."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.processes import Server, free_port
from tests.support.screenshots import DESK, photograph

# Chromium would otherwise call its makers' servers.
_OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-background-networking"]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def browser():
    program = shutil.which("chromium")
    assert program, "chromium is not installed; `make test-browser` installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_OFFLINE)


@pytest.fixture
def pool():
    return "threads"


@pytest.fixture
def settings():
    return {"flower_url": "http://127.0.0.1:5555"}


@pytest.fixture
def server(redis_server, tmp_path):
    server = Server(tmp_path, port := free_port())
    server.url = f"http://127.0.0.1:{port}"
    server.ready()
    yield server
    server.teardown()
    assert "Traceback" not in server.logs(), server.logs()


@pytest.fixture
def page(browser, server, client):
    """An operator has signed in. A script's error, a dialog or a request to elsewhere fails the test."""
    faults = []
    with browser.new_context(base_url=server.url, viewport=DESK) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(server.url) or faults.append(request.url))
        page.goto("/")
        photograph(page, "sign-in")
        page.get_by_label("Token").fill(client.tokens.create("ada", "operator").token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="No plans yet")).to_be_visible()
        yield page
    assert faults == []
