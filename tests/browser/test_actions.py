from playwright.sync_api import expect

from tests.support.plans import plan, post, stage
from tests.support.screenshots import photograph
from tests.support.target import Reply
from tests.support.waiting import until

WAVES = [{"name": "canary", "size": 2}, {"name": "early", "size": 8}, {"name": "rest"}]


def rollout(target, tenants=60, **keys):
    switch = stage("switch", post(target, "switch"), rollback=[post(target, "undo")])
    return plan(switch, tenants=tenants, **{"name": "gateway-switch", **keys})


def actions_taken(client):
    entries = client.audit.entries()
    return [(entry.action, entry.details.get("reason")) for entry in entries if entry.door == "dashboard"]


def test_a_double_click_on_pause_only_pauses(page, client, target):
    id = client.submit(rollout(target, waves=WAVES)).id
    page.goto(f"/plans/{id}")
    photograph(page, "buttons")
    pause, resume = page.get_by_role("button", name="Pause 60"), page.get_by_role("link", name="Resume 60")
    pause.hover()

    # The two clicks are far enough apart for the next page to load between them.
    with page.expect_navigation():
        page.mouse.down()
        page.mouse.up()
    box = resume.bounding_box()
    page.mouse.move(box["x"] + 10, box["y"] + 10)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    with page.expect_response(lambda answer: "x-refresh" in answer.request.headers):
        pass

    assert (page.url.endswith(id), client.status(id).status) == (True, "PAUSED")
    resume.click()
    page.get_by_role("button", name="Resume 60").dblclick()
    pause.dblclick(delay=60)
    expect(resume).to_be_visible()
    assert [action for action, _ in actions_taken(client)][-3:] == ["pause", "resume", "pause"]


def test_a_control_that_a_refresh_brings_ignores_the_pointer_at_first(page, client, target):
    id = client.submit(rollout(target)).id
    client.pause(id)
    page.goto(f"/plans/{id}")
    page.evaluate("""() => new MutationObserver(() => {
      const button = document.querySelector("#heading button");
      if (button) window.atFirst ??= getComputedStyle(button).pointerEvents;
    }).observe(document.body, {childList: true, subtree: true})""")

    client.resume(id)

    page.get_by_role("button", name="Pause 60").click(trial=True)
    assert page.evaluate("window.atFirst") == "none"


def test_a_half_typed_reason_outlasts_refreshes(page, client, target):
    id = client.submit(rollout(target)).id
    page.goto(f"/plans/{id}")
    page.get_by_label("Reason for the pause").press_sequentially("errors ri")

    client.pause(id)
    expect(page.get_by_role("button", name="Pause 60")).to_be_disabled()
    client.cancel(id, tenants=["t0"])
    client.resume(id)
    expect(page.get_by_role("button", name="Pause 59")).to_be_enabled()
    page.keyboard.type("sing\n")

    expect(page.get_by_role("link", name="Resume 59")).to_be_visible()
    assert actions_taken(client)[-1] == ("pause", "errors rising")


def test_confirmations_say_what_follows_from_a_retry_to_a_superseded_rollback(
    page, client, start_worker, target
):
    target.on("/switch/t0", Reply(409, b"a migration is running"))
    start_worker(concurrency=8)
    id = client.submit(rollout(target, waves=WAVES, **{"finally": [{"type": "wait", "duration": 0}]})).id
    client.wait(id)

    page.goto(f"/tasks/{id}-0")
    page.get_by_role("link", name="Retry this tenant").click()
    expect(page.get_by_label("What will follow")).to_contain_text("58 untouched tenants will then start too")
    photograph(page, "ask-retry")
    page.get_by_role("link", name="Go back").click()
    page.get_by_role("link", name="Mark as fixed by hand").click()
    page.get_by_label("Reason").fill("switched over ssh")
    page.get_by_role("button", name="Mark as fixed by hand").click()
    expect(page.locator("#callouts")).to_contain_text("token:ada")
    photograph(page, "task-dropped")

    page.goto(f"/plans/{id}")
    page.get_by_role("link", name="Change limits").click()
    page.get_by_label("Failure budget").fill("1")
    page.get_by_role("button", name="Change limits").click()
    expect(page.get_by_label("What will follow")).to_contain_text("58 untouched tenants will start")
    photograph(page, "ask-update")
    page.get_by_role("button", name="Change limits").click()
    until(lambda: client.status(id).counts.get("COMPLETED") == 59)

    later = client.wait(client.submit(rollout(target, ["t2", "t3"], version="3")).id)
    page.get_by_role("link", name="Roll back wave early").click()
    expect(page.get_by_role("main")).to_contain_text(f"Plan {later.id} has since changed 2 tenants")
    photograph(page, "ask-rollback-superseded")
    page.get_by_role("button", name="Roll back wave early").click()
    until(lambda: client.status(id).waves[1].counts == {"ROLLED_BACK": 6, "ROLLBACK_FAILED": 2})


def test_a_wave_is_paused_and_resumed_and_an_approval_shows_the_diff(page, client, start_worker, target):
    id = client.submit(rollout(target, waves=[WAVES[0], {"name": "rest", "approve": True}])).id
    start_worker()
    client.wait(id)
    page.goto(f"/plans/{id}")

    page.get_by_role("button", name="Pause wave rest").click()
    page.get_by_role("link", name="Resume wave rest").click()
    assert client.status(id).held == 58
    page.get_by_role("button", name="Resume wave rest").click()
    page.get_by_role("link", name="Approve wave rest").click()

    assert client.status(id).held == 0
    expect(page.get_by_role("main")).to_contain_text(f"{target.url}/switch/")
    photograph(page, "ask-approve")
