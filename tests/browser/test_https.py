"""The dashboard and the API behind a real nginx, configured as the production guide says."""

import os
import shutil

import pytest
import requests
from playwright.sync_api import expect

from tests.support.docs import ROOT
from tests.support.plans import plan, post, stage
from tests.support.processes import Process, free_port

_AROUND = """
daemon off;
pid nginx.pid;
error_log stderr notice;
events {}
http {
    access_log off;
    %s
    include site.conf;
}
"""


class Nginx(Process):
    ready_prompt = "start worker process"


@pytest.fixture
def proxy(server, certificate, tmp_path):
    program = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    assert program, "nginx is not installed; `make test-browser` installs it"
    site, port = (ROOT / "deploy/nginx.conf").read_text(), free_port()
    for example, own in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/executor.crt": certificate[0],
        "/etc/ssl/executor.key": certificate[1],
        "http://127.0.0.1:8000": server.url,
    }.items():
        assert example in site
        site = site.replace(example, str(own))
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (tmp_path / "site.conf").write_text(site)
    (tmp_path / "nginx.conf").write_text(_AROUND % " ".join(f"{kind}_temp_path {kind};" for kind in kinds))
    # Root's nginx would run its workers as nobody, who cannot write to the test's folder.
    user = ["-g", "user root;"] if os.geteuid() == 0 else []
    nginx = Nginx([program, "-p", str(tmp_path), "-c", "nginx.conf", "-e", "stderr", *user], tmp_path)
    nginx.url = f"https://127.0.0.1:{port}"
    try:
        nginx.ready()
        yield nginx
    finally:
        nginx.teardown()


def test_an_operator_signs_in_watches_acts_and_signs_out_over_https(
    browser, proxy, client, start_worker, target
):
    id = client.submit(plan(stage("switch", post(target, "switch")), tenants=3)).id
    client.schedules.add({"name": "nightly", "cron": "0 2 * * *"})
    with browser.new_context(base_url=proxy.url, ignore_https_errors=True) as context:
        page, asked = context.new_page(), []
        page.on("request", lambda request: asked.append(request.url))

        page.goto(f"/plans/{id}")
        page.get_by_label("Token").fill(client.tokens.create("ada", "operator").token)
        page.keyboard.press("Enter")
        expect(page).to_have_url(f"{proxy.url}/plans/{id}")
        cookies = {cookie["name"]: cookie for cookie in context.cookies()}
        assert {name for name in cookies if cookies[name]["secure"]} == {"executor_session", "executor_forms"}

        page.evaluate("window.neverReloaded = true")
        start_worker()
        expect(page.locator("#map .cells a.done")).to_have_count(3)
        assert page.evaluate("window.neverReloaded")

        # The framework removes the slash with a redirect to a whole URL.
        page.goto("/schedules/")
        expect(page).to_have_url(f"{proxy.url}/schedules")
        page.get_by_role("link", name="nightly").first.click()
        page.get_by_role("link", name="Pause…").click()
        page.get_by_role("button", name="Pause the schedule").click()
        expect(page.get_by_role("link", name="Resume…")).to_be_visible()

        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_text("You have signed out.")).to_be_visible()
        context.add_cookies([cookies["executor_session"]])
        page.goto("/")
        expect(page).to_have_url(f"{proxy.url}/sign-in")

    assert [url for url in asked if not url.startswith(proxy.url)] == []


def test_the_proxy_passes_a_large_plan_and_streams_events_but_keeps_metrics_private(
    proxy, client, certificate
):
    token = client.tokens.create("ci", "operator").token
    options = {"headers": {"Authorization": f"Bearer {token}"}, "verify": certificate[0], "timeout": 60}
    tenants = [{"id": f"t{number}", "notes": "x" * 50_000} for number in range(40)]

    answer = requests.post(f"{proxy.url}/api/v1/plans", json=plan(tenants=tenants), **options)

    assert answer.status_code == 201, answer.text
    id = answer.json()["id"]
    options["headers"]["Accept"] = "text/event-stream"
    with requests.get(f"{proxy.url}/api/v1/plans/{id}/events", stream=True, **options) as stream:
        client.pause(id, reason="through the proxy")
        assert any(b"through the proxy" in line for line in stream.iter_lines(chunk_size=None))
    assert requests.get(f"{proxy.url}/metrics", **options).status_code == 404
