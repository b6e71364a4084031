"""The Versions page, the search and a tenant's page, in a browser."""

from playwright.sync_api import expect

from tests.support.plans import plan, post, stage
from tests.support.screenshots import photograph
from tests.support.target import Reply
from tests.support.waiting import until


def test_an_operator_finds_who_is_behind_and_looks_one_of_them_up(page, client, start_worker, target):
    fleet = [f"{company}-ap-{number}" for company in ("initech", "globex") for number in range(1000, 1020)]
    client.record("schema", "40", fleet[30:36])
    client.record("schema", "41", fleet[:30])
    client.record("tls", "2027-01", fleet)
    target.on("/check", lambda seen: Reply(500 if seen.path[-4:] in ("1013", "1014") else 200))
    stages = [stage(name, post(target, name)) for name in ("migrate", "check")]
    keys = {"name": "schema", "version": "42", "max_failures": "100%", "retry": {"max_retries": 0}}
    start_worker(concurrency=4)
    client.wait(client.submit(plan(tenants=fleet[14:16], name="routing")).id)
    client.archive()
    id = client.wait(client.submit(plan(*stages, tenants=fleet[:18], **keys)).id).id
    slow = stage("backfill", {"type": "wait", "duration": "30m"})
    client.submit(plan(stages[0], slow, tenants=fleet[18:21], **keys))
    until(lambda: len(client.versions("schema", state="changing")) == 3)

    page.get_by_role("link", name="Versions").click()
    expect(page.locator(".spreads > li", has_text="schema").locator(".counts li")).to_have_text(
        ["16 at version 42", "3 changing", "2 partial", "9 at 41", "6 at 40", "4 with no record"]
    )
    photograph(page, "versions")
    page.get_by_role("link", name="20 behind").click()
    expect(page.locator("#tenants tbody tr")).to_have_count(20)
    photograph(page, "versions-behind")
    page.get_by_role("link", name="Partial 2").click()
    page.get_by_role("link", name=id).first.click()
    page.get_by_role("link", name="List all 18").click()
    page.get_by_label("Filter by tenant").fill("AP-101")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(8)
    photograph(page, "tasks-filtered")

    page.locator("#search").fill("1014")
    page.keyboard.press("Enter")
    expect(page.locator("#tenants li")).to_have_text(["globex-ap-1014", "initech-ap-1014"])
    photograph(page, "search")
    page.get_by_role("link", name="initech-ap-1014").click()
    expect(page.locator("#versions tr", has_text="schema")).to_contain_text("Partial")
    expect(page.locator("#history tbody tr")).to_contain_text(["schema", "Archived"])
    photograph(page, "tenant-with-versions")
