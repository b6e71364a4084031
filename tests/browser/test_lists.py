"""Dead letters, schedules, signing out and large text, in a browser."""

import re

from playwright.sync_api import expect

from tests.support.plans import plan, post, stage
from tests.support.screenshots import photograph, photograph_with_large_text
from tests.support.target import Reply
from tests.support.waiting import until


def test_a_cause_of_113_tenants_takes_one_redrive_and_another_with_its_code_is_dropped(
    page, client, start_worker, target
):
    tenants = [f"acme-eu-{number:04}" for number in range(116)]
    target.on("/drain", lambda seen: Reply(503 if seen.path[-4:] >= "0113" else 200, b"still draining"))
    target.on("/switch", Reply(503, b"the gateway is restarting"))
    stages = [stage(name, post(target, name)) for name in ("drain", "switch")]
    spec = plan(*stages, tenants=tenants, name="gateway", max_failures="100%", retry={"max_retries": 0})
    id = client.submit(spec).id
    start_worker(concurrency=8)
    client.wait(id)

    page.get_by_role("link", name="Dead letters").click()
    expect(page.locator("#total")).to_have_text("116 Tasks with 2 causes.")
    expect(page.locator(".cause h2")).to_have_text(
        ["113 tenants: HTTP_503 in stage switch", "3 tenants: HTTP_503 in stage drain"]
    )
    expect(page.locator(".cause").first).to_contain_text("version 2")
    photograph(page, "dead-letters-by-cause")
    page.get_by_role("link", name="List all 113").click()
    page.get_by_role("link", name="Next page").click()
    expect(page.locator(".letters tbody tr")).to_have_count(13)

    target.on("/switch", Reply(200))
    page.get_by_role("link", name="Retry all 113…").click()
    page.get_by_label("Reason").fill("the gateway is back")
    photograph(page, "ask-redrive")
    page.get_by_role("button", name="Retry 113 tenants").click()
    expect(page.locator("#total")).to_have_text("3 Tasks with 1 cause.")

    page.get_by_role("link", name="Mark all 3 as fixed by hand…").click()
    page.get_by_label("Reason").fill("drained by hand")
    photograph(page, "ask-drop")
    page.get_by_role("button", name="Mark 3 tenants as fixed by hand").click()
    expect(page.get_by_role("heading", name="No dead letters")).to_be_visible()
    assert client.wait(id).counts == {"COMPLETED": 113, "FAILED": 3}
    assert [(entry.action, entry.details["reason"]) for entry in client.audit.entries(limit=2)] == [
        ("redrive", "the gateway is back"),
        ("drop", "drained by hand"),
    ]


def test_a_schedules_long_error_opens_and_deleting_names_the_plan_that_goes_on(
    page, client, start_worker, target
):
    target.on("/rotate", Reply(400, b"the vault is sealed; " * 30))
    nightly = {"name": "rotate-keys", "cron": "30 2 * * *", "timezone": "Asia/Tokyo"}
    failing = plan(stage("rotate", post(target, "rotate")))
    client.schedules.add({**nightly, "plan": failing, "retry": {"max_retries": 0}})
    start_worker()
    error = client.schedules.trigger("rotate-keys", wait=True).error
    client.schedules.add({**nightly, "plan": plan(stage("bake", {"type": "wait", "duration": "30m"}))})
    client.schedules.trigger("rotate-keys")
    plan_id = until(lambda: client.schedules.history("rotate-keys")[0].plan_id)

    page.get_by_role("link", name="Schedules").click()
    expect(page.locator("#week")).to_contain_text(re.compile(r"17:30 UTC\s+\w+ 02:30 JST"))
    photograph(page, "schedules-in-a-zone")
    page.get_by_role("link", name="rotate-keys").first.click()
    expect(page.locator("#facts")).to_contain_text(re.compile(r"02:30:00 JST \(.*17:30 UTC\)"))
    page.get_by_text(f"All {len(error)} characters").click()
    client.schedules.trigger("rotate-keys")
    # The error stays open through the update that shows the new execution.
    expect(page.locator("#history")).to_contain_text("Skipped")
    expect(page.get_by_text(error, exact=True)).to_be_visible()
    photograph(page, "schedule-with-an-error")

    page.get_by_role("link", name="Delete…").click()
    expect(page.locator(".callout")).to_contain_text(f"Plan {plan_id} goes on")
    photograph(page, "ask-delete")
    page.get_by_role("button", name="Delete the schedule").click()
    expect(page.locator(".notice")).to_contain_text(f"executor cancel {plan_id}")
    assert not client.status(plan_id).status.ended


def test_a_tab_that_is_older_than_the_latest_sign_in_can_sign_out(page, client):
    newer = page.context.new_page()
    newer.goto("/sign-in")
    newer.get_by_label("Token").fill(client.tokens.create("grace", "operator").token)
    newer.keyboard.press("Enter")
    expect(newer.locator(".who")).to_contain_text("grace")

    page.get_by_role("button", name="Sign out").click()

    expect(page.get_by_text("You have signed out.")).to_be_visible()
    newer.reload()
    expect(newer.get_by_role("heading", name="Sign in")).to_be_visible()


def test_every_page_fits_a_small_phone_with_large_text(page, client, start_worker, target):
    tenants = [f"initech_asia_pacific_production_{number}" for number in range(3)]
    target.on(f"/switch/{tenants[0]}", Reply(503, b"the gateway is restarting"))
    switch = stage("switch_the_gateway", post(target, "switch"), rollback=[post(target, "undo")])
    waves = [{"name": "canary", "size": 2}, {"name": "everybody_else", "approve": True}]
    spec = plan(switch, tenants=tenants, waves=waves, max_failures=2, retry={"max_retries": 0})
    id = client.submit({**spec, "name": "gateway_configuration_switch"}).id
    start_worker()
    client.wait(id)
    client.schedules.add({"name": "rotate_the_signing_keys", "cron": "0 2 * * *", "timezone": "Asia/Tokyo"})
    client.freezes.add("end_of_the_quarter", reason="the books are being closed", tenants=["acme-*"])

    # It follows one link to each kind of page.
    paths, kinds = ["/", "/search?q=initech", "/nothing"], {"", "search", "nothing"}
    for path in paths:
        assert page.goto(path).status == (404 if path == "/nothing" else 200), path
        photograph_with_large_text(page, f"every-{_kind_of(path)}")
        for link in page.evaluate("[...document.links].map((link) => link.getAttribute('href'))"):
            if link.startswith("/") and _kind_of(link) not in kinds:
                kinds.add(_kind_of(link))
                paths.append(link)

    assert {"versions", "tenant", "plans-ID-approve", "freezes-lift", "schedules-ID-delete"} <= kinds


def _kind_of(path):
    return (
        re.sub(r"(sch-)?[0-9a-f]{16}(-\d+)?", "ID", path.partition("?")[0].partition("#")[0])
        .strip("/")
        .replace("/", "-")
    )
