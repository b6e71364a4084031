"""A plan's page, from an approval to a tenant's rollback."""

from playwright.sync_api import expect

from tests.support.plans import plan, post, stage
from tests.support.screenshots import photograph
from tests.support.target import Reply


def test_an_approval_is_informed_and_what_follows_is_told(page, client, start_worker, target, redis):
    tenants = [f"eu-{number:02}" for number in range(30)]
    redis.mset({f"route:{tenant}": f"pool-{at % 7}" for at, tenant in enumerate(tenants)})
    write = {"type": "redis_write", "key": "route:{{ tenant.id }}", "value": "green"}
    stages = [
        stage("drain", post(target, "drain", json={"grace": 30}), rollback=[post(target, "admit")]),
        stage("switch", write, post(target, "announce")),
    ]
    waves = [{"name": "canary", "size": 3}, {"name": "rest", "approve": True}]
    id = client.submit(plan(*stages, tenants=tenants, name="routing", waves=waves)).id
    heading, changes = page.get_by_role("heading", level=1), page.locator("#changes")
    page.goto(f"/plans/{id}")
    start_worker(concurrency=4)

    expect(heading).to_contain_text("Awaits approval")
    page.get_by_role("link", name="Show the changes").click()
    expect(changes).to_contain_text("pool-3")
    page.goto(f"/plans/{id}")
    changes.get_by_text("2 other changes").click()
    client.pause(id, reason="the load balancer is being replaced")
    client.resume(id)
    expect(page.locator("#history")).to_contain_text("Resumed the plan by")
    expect(page.locator("#steps")).to_contain_text("Cannot be undone")
    photograph(page, "plan-approval")

    page.get_by_role("link", name="Approve wave rest").first.click()
    expect(changes).to_contain_text("pool-3")
    expect(page.get_by_text("A rollback cannot undo everything")).to_be_visible()
    expect(page.locator("#earlier")).to_contain_text("3 completed")
    photograph(page, "approve")
    page.get_by_label("Reason").fill("the canary is healthy")
    page.get_by_role("button", name="Approve wave rest").click()
    expect(heading).to_contain_text("Completed")
    expect(page.locator("#history")).to_contain_text("the canary is healthy")
    expect(changes).to_have_count(0)

    client.rollback(id, tenants=["eu-07"], reason="the customer asked")
    expect(heading).to_contain_text("Partly rolled back")
    expect(page.locator(".banner.notice")).to_have_count(0)
    photograph(page, "plan-partly-rolled-back")

    target.on("/drain/eu-01", Reply(409, b"a migration is running"))
    stopped = client.submit(plan(*stages, tenants=tenants, name="routing", version="3", waves=waves)).id
    page.goto(f"/plans/{stopped}")
    expect(page.locator("#callouts")).to_contain_text("The plan has stopped, with")
    photograph(page, "plan-stopped")
    page.goto("/")
    page.get_by_role("link", name="Needs a person").click()
    expect(page.get_by_role("link", name="routing")).to_have_count(1)
    photograph(page, "plans-needing-a-person")
