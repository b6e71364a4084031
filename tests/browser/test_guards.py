from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.browser.test_dashboard import press
from tests.support.gates import BROKEN, FakePrometheus
from tests.support.plans import plan, post, stage
from tests.support.screenshots import photograph
from tests.support.target import Reply


def test_a_freeze_a_window_and_a_gate_hold_a_rollout_in_turn(page, client, start_worker, target):
    for path in ("/switch", "/undo", "/hook"):
        target.on(path, Reply(200))
    prometheus, now = FakePrometheus(target), datetime.now(UTC)
    opens = [now + timedelta(hours=hours) for hours in (-1, -1, -1, 6)]
    tenants = [
        {"id": f"t{number}", "opens": f"{at:%H:%M}", "closes": f"{at + timedelta(hours=4):%H:%M}"}
        for number, at in enumerate(opens)
    ]
    hook = [{"type": "http", "url": f"{target.url}/hook"}]
    gate = {
        "name": "errors",
        "url": target.url,
        "query": "rate(errors[1ms])",
        "max": 0.02,
        "interval": "500ms",
    }
    spec = plan(
        stage("switch", post(target, "switch"), rollback=[post(target, "undo")]),
        tenants=tenants,
        window={"from": "{{ tenant.opens }}", "to": "{{ tenant.closes }}"},
        waves=[{"name": "all", "bake": "1h"}],
        gates=[gate],
        **{"before": hook, "finally": hook},
    )

    page.get_by_role("link", name="Freezes").click()
    page.get_by_role("link", name="Add a freeze…").click()
    page.get_by_label("Name").fill("sale")
    page.get_by_label("Reason").fill("Black Friday")
    photograph(page, "freeze-add")
    press(page, "Add the freeze")
    expect(page.get_by_role("row", name="sale")).to_contain_text("Black Friday")
    photograph(page, "freezes")

    start_worker()
    page.goto(path := f"/plans/{client.submit(spec).id}")
    expect(page.locator("#callouts")).to_contain_text("Black Friday")
    photograph(page, "plan-frozen")

    page.goto("/freezes")
    page.get_by_role("link", name="Lift sale").click()
    page.get_by_role("button", name="Lift").click()
    page.goto(path)
    expect(page.locator("#gates circle.is-done").nth(3)).to_be_attached()
    expect(page.locator("#windows")).to_contain_text("Opens")
    photograph(page, "plan-watched")

    prometheus.values["t1"] = BROKEN
    expect(page.get_by_role("link", name="Retry the plan")).to_be_visible()
    expect(page.locator("#gates")).to_contain_text("Worst: t1")
    photograph(page, "plan-gate-failed")
    assert sorted(target.paths("/switch")) == ["/switch/t0", "/switch/t1", "/switch/t2"]
