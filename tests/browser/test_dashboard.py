import re

from playwright.sync_api import expect

from tests.support.plans import plan, post, stage
from tests.support.screenshots import photograph
from tests.support.target import Reply

SCRIPT = "<script>alert(1)</script>"


def press(page, name):
    """A link whose text ends in an ellipsis asks first."""
    if name.endswith("…"):
        page.get_by_role("link", name=name).click()
    page.get_by_role("button", name=name.rstrip("…")).click()


def expect_cells(page, **counts):
    for kind, number in counts.items():
        expect(page.locator(f"#map .cells a.{kind}")).to_have_count(number)


def rollout(target, tenants, **keys):
    stages = [
        stage(name, post(target, name), rollback=[post(target, f"undo-{name}")])
        for name in ("drain", "switch")
    ]
    return plan(*stages, tenants=tenants, retry={"max_retries": 1, "delay": "20ms"}, **keys)


def test_a_rollout_fails_is_retried_approved_and_rolled_back(page, client, start_worker, target):
    tenants = [f"{region}-{number:03}" for region in ("eu", "us", "ap") for number in range(60)]
    waves = [{"name": "canary", "size": 10}, {"name": "early", "size": 50}, {"name": "rest", "approve": True}]
    for tenant in ("eu-031", "eu-044"):
        target.on(f"/switch/{tenant}", Reply(503, b"the gateway is restarting"))
    target.on("/drain/eu-052", Reply(409, b"a migration is running"))
    photograph(page, "no-plans")

    spec = rollout(target, tenants, name="gateway-switch", waves=waves, max_failures=2)
    id = client.submit(spec, submitter="platform").id
    page.get_by_role("link", name="gateway-switch").click()
    expect(page.locator("#callouts")).to_contain_text("no worker is running")
    page.evaluate("window.neverReloaded = true")
    start_worker(concurrency=8)

    expect(page.get_by_role("heading", level=1)).to_contain_text(re.compile("Stopped|Failed"))
    expect(page.locator("#failures")).to_contain_text(re.compile(r"2 tenants\s+HTTP_503\s+switch"))
    expect_cells(page, failed=3)
    assert page.evaluate("window.neverReloaded")
    photograph(page, "plan-failed")
    page.get_by_role("link", name="2 tenants", exact=True).click()
    photograph(page, "tasks")
    page.get_by_role("link", name="eu-031", exact=True).click()
    expect(page.locator(".timeline .note")).to_have_count(2)
    photograph(page, "task")
    page.get_by_role("link", name="This tenant's history").click()
    photograph(page, "tenant")
    page.get_by_role("link", name="Dead letters").click()
    photograph(page, "dead-letters")

    target.on("/drain/eu-052", Reply(200))
    target.on("/switch/eu-031", Reply(200))
    target.on("/switch/eu-044", Reply(200))
    page.goto(f"/plans/{id}")
    press(page, "Retry 3 tenants…")
    expect_cells(page, failed=0, done=60)
    expect(page.get_by_role("link", name="Approve wave rest: 120 tenants")).to_be_visible()
    photograph(page, "plan-gated")
    assert len(set(target.paths("/switch"))) == 60

    press(page, "Approve wave rest: 120 tenants…")
    expect_cells(page, done=180)

    page.get_by_role("link", name="Roll back 180 tenants…").click()
    page.get_by_label("Reason").fill("latency rose")
    photograph(page, "ask")
    press(page, "Roll back 180 tenants")
    expect_cells(page, undone=180)
    expect(page.get_by_role("heading", level=1)).to_contain_text("Rolled back")
    assert sorted(target.paths("/undo-drain")) == sorted(f"/undo-drain/{tenant}" for tenant in tenants)
    assert [(entry.by, entry.action) for entry in client.audit.entries(limit=3)] == [
        ("token:ada", action) for action in ("retry", "approve", "rollback")
    ]
    page.get_by_title("eu-031").click()
    expect(page.get_by_text("latency rose").first).to_be_visible()
    photograph(page, "task-rolled-back")
    page.get_by_role("link", name="Plans").click()
    photograph(page, "plans")


def test_by_keyboard_alone_and_with_a_tenant_named_as_a_script(page, client, start_worker, target):
    target.on("/switch/%3C", Reply(400, SCRIPT.encode()))
    client.submit(rollout(target, ["first", SCRIPT], name="odd", max_failures=1))

    page.keyboard.press("/")
    page.keyboard.type("odd\n")
    expect(page.locator("#map")).to_be_visible()
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.locator("#map a:focus").count():
            break
    page.keyboard.press("ArrowRight")
    start_worker()

    # The focus stays through the updates.
    expect(page.locator("#readout")).to_have_text(re.compile(f"{re.escape(SCRIPT)}: failed", re.IGNORECASE))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text(SCRIPT)

    target.on("/switch/%3C", Reply(200))
    page.goto("/dead-letters")
    page.get_by_role("link", name="Retry").first.press("Enter")
    page.get_by_role("button", name="Retry").press("Enter")
    expect(page.get_by_role("heading", name="No dead letters")).to_be_visible()
    photograph(page, "no-dead-letters")


def test_a_schedule_is_paused_resumed_triggered_and_deleted(page, client, start_worker):
    page.get_by_role("link", name="Schedules").click()
    photograph(page, "no-schedules")
    client.schedules.add(
        [
            {"name": "rotate-keys", "cron": "30 2 * * MON,THU", "source_module": "security", "plan": plan()},
            {"name": "daily-report", "cron": "0 9 * * *", "source_module": "billing"},
            {"name": "sync-quotas", "cron": "*/15 * * * *", "source_module": "billing"},
        ]
    )
    start_worker()

    page.get_by_role("link", name="rotate-keys").last.click()
    press(page, "Pause…")
    expect(page.get_by_role("link", name="Resume")).to_be_visible()
    assert client.schedules.get("rotate-keys").status == "PAUSED"
    press(page, "Resume…")
    page.get_by_role("link", name="Trigger").click()
    photograph(page, "ask-trigger")
    page.get_by_role("button", name="Trigger").dblclick()
    expect(page.get_by_role("table")).to_contain_text("Success")
    assert len(client.schedules.history("rotate-keys")) == 1
    photograph(page, "schedule")
    page.get_by_role("link", name="Schedules").first.click()
    photograph(page, "schedules")

    page.get_by_role("link", name="rotate-keys").last.click()
    press(page, "Delete…")
    expect(page.get_by_text("Schedule rotate-keys is deleted.")).to_be_visible()
    assert len(client.schedules.list()) == 2


def test_a_map_of_ten_thousand_tenants_is_updated_without_being_sent_again(page, client):
    id = client.submit(plan(tenants=10_000, name="wide")).id
    page.goto(f"/plans/{id}")
    expect(page.locator("#map .cells a")).to_have_count(10_000)

    client.cancel(id, tenants=["t9999"])

    expect_cells(page, cancelled=1)
    with page.expect_response(f"**/plans/{id}") as update:
        pass
    assert len(update.value.body()) < 20_000
    photograph(page, "plan-wide")


def test_a_page_says_when_it_is_out_of_date_and_keeps_its_theme(page, client, server):
    page.goto("/plans/nothing")
    photograph(page, "error")
    page.get_by_role("button", name="Switch between light and dark").click()
    page.goto("/")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")

    server.kill()
    expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached")
    server.start()
    expect(page.locator("#stale")).to_be_hidden()
    client.tokens.revoke("ada")
    expect(page.get_by_role("alert")).to_contain_text("Your session has ended")
