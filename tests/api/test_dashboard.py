"""Tests of the dashboard that need no browser. The rest are in tests/browser."""

import re
from datetime import UTC, datetime, timedelta
from html import unescape

import pytest

from executor.domain.outcomes import Fault, Wait
from executor.ledger.plans import Plans
from tests.support.api import change, schedule
from tests.support.bench import probe
from tests.support.plans import plan, post, stage
from tests.support.web import Visitor

NASTY = "<script>'\"&?#/../{{ 7 }}"


def test_the_link_of_up_signs_in_and_no_other_token_in_a_url_does(server, api):
    visitor, link = Visitor(server.url), server.sign_in_link().removeprefix(server.url)

    assert visitor.get(f"/sign-in?token={api.token}").status_code == 401
    answer = visitor.get(link)

    assert answer.headers["Location"] == "/"
    assert re.search("executor_session=.*HttpOnly.*SameSite=lax", answer.headers["Set-Cookie"])
    assert "No plans yet" in visitor.text("/")
    session = visitor.session.cookies["executor_session"]
    visitor.post("/sign-out")
    assert visitor.get("/", cookies={"executor_session": session}).headers["Location"] == "/sign-in"


@pytest.mark.parametrize(
    ("asked", "went"),
    [
        ("/tenant?id=a", "/tenant?id=a"),
        ("//other.test", "/"),
        ("/\\other.test", "/"),
        ("https://other.test", "/"),
    ],
)
def test_signing_in_leads_back_but_never_to_another_site(api, asked, went):
    assert Visitor(api.url).post("/sign-in", token=api.token, next=asked).headers["Location"] == went


def test_a_form_from_elsewhere_does_nothing(api, visitor, bench):
    path = f"/plans/{(id := bench.submit(change()))}/pause"

    for forged in [
        {"csrf": None},
        {"csrf": "é"},
        {"csrf": Visitor(api.url, api.token).csrf()},
        {"headers": {"Origin": "http://other.test"}},
        {"headers": {"Sec-Fetch-Site": "same-site"}},
    ]:
        assert visitor.post(path, **forged).status_code == 403
    assert visitor.get(path).status_code == 405
    assert bench.status(id) == "RUNNING"

    visitor.post(path, headers={"Origin": api.url})
    assert bench.status(id) == "PAUSED"


def test_a_plans_page_reads_it_once_to_find_it_and_once_to_show_it(visitor, bench, monkeypatch):
    id, reads, get = bench.submit(change()), [], Plans.get
    monkeypatch.setattr(Plans, "get", lambda plans, id: reads.append(id) or get(plans, id))

    assert id in visitor.text(f"/plans/{id}")
    assert reads == [id, id]


def test_users_text_is_text_on_every_page_and_every_link_leads_somewhere(visitor, bench):
    def fail(_):
        raise Fault(NASTY, code="BROKEN")

    bench.probes["p"], client = fail, bench.client
    text = NASTY.replace("{{ 7 }}", "")
    waves = [{"name": text, "size": 1}, {"name": "rest", "approve": True}]
    id = bench.ended(
        plan(stage(text, probe("p")), tenants=[NASTY, "b"], name=text, version=text, waves=waves)
    )
    client.retry(id, reason=NASTY)
    bench.drain()
    keys = {"name": text, "description": NASTY, "source_module": text, "account": text, "tags": [text]}
    client.schedules.trigger(client.schedules.add(schedule(**keys, cron="0 * * * *")).id)
    seen, waiting = {}, ["/"]

    while waiting:
        if (path := waiting.pop()) not in seen:
            answer = visitor.get(path)
            assert answer.status_code == 200, path
            seen[path] = answer.text
            if "/static/" not in path:
                assert "<script>" not in answer.text, path
                assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
                links = map(unescape, re.findall(r'(?:href|src)="([^"#]+)"', answer.text))
                waiting += [link for link in links if link != "http://flower.test/tasks"]

    assert all(path.startswith("/") for path in seen)
    assert len(seen) > 20
    for part in ("/plans/", "/tasks/", "/tenant?", "/dead-letters", "/schedules/sch-"):
        assert any(part in path and NASTY in unescape(page) for path, page in seen.items()), part


def test_buttons_say_how_many_tenants_they_touch_and_a_viewer_has_none(visitor, api_for, bench):
    bench.fail("switch", "t0", "t1")
    id = bench.ended(change(5))
    viewer = api_for("viewer")

    page = visitor.text(f"/plans/{id}")

    assert "Retry 2 tenants" in page
    assert "Roll back 5 tenants" in page
    assert "Pause" not in page
    assert "2 tenants BROKEN switch" in page
    assert "Roll back" not in Visitor(viewer.url, viewer.token).text(f"/plans/{id}")


def test_a_page_that_is_out_of_date_cannot_approve_the_next_wave(visitor, bench):
    waves = [
        {"name": "a", "size": 1},
        {"name": "b", "size": 1, "approve": True},
        {"name": "c", "approve": True},
    ]
    id = bench.ended(change(3, waves=waves))
    assert 'name="wave" value="b"' in visitor.get(f"/plans/{id}/approve").text

    for _ in range(2):
        visitor.post(f"/plans/{id}/approve", wave="b")
        bench.drain()

    assert bench.statuses(id) == ["COMPLETED", "COMPLETED", "CREATED"]


def test_a_tenants_page_has_its_history_and_who_holds_it(visitor, bench):
    bench.ended(change(name="earlier"))
    holder = bench.submit(plan(stage("a"), stage("b"), name="holder"))
    bench.run(bench.take()[0])

    page = visitor.text("/tenant?id=t0")

    assert re.search("Plan holder holds it.*History.*holder Running.*earlier Completed", page), page
    assert visitor.get("/search?q=holder").headers["Location"] == f"/plans/{holder}"


def test_an_error_is_a_page_that_says_what_is_allowed(visitor, bench):
    refused, lost = visitor.post(f"/plans/{bench.ended(change())}/pause"), visitor.get("/plans/nothing")

    assert (refused.status_code, "Allowed: rollback" in refused.text) == (409, True)
    assert (lost.status_code, lost.headers["Content-Type"]) == (404, "text/html; charset=utf-8")


def test_a_rollback_counts_the_tenants_in_their_first_stage_and_the_page_says_who_asked(visitor, bench):
    bench.probes["switch"] = lambda _: Wait(600)
    id = bench.ended(change(5, max_concurrency=3))
    visitor.post(f"/plans/{id}/pause", reason="a spike")

    page = visitor.text(f"/plans/{id}")
    visitor.post(f"/plans/{id}/rollback", reason="it is worse")
    bench.drain()

    assert "Roll back 3 tenants" in page
    assert "Paused Asked for by token:ci: a spike" in page
    assert bench.statuses(id).count("ROLLED_BACK") == 3
    assert "Rolled back Asked for by token:ci: it is worse" in visitor.text(f"/plans/{id}")


def test_the_coming_week_has_a_weekly_schedule_that_has_just_fired(visitor, bench):
    fired = datetime.now(UTC) - timedelta(minutes=2)
    bench.client.schedules.add(schedule(name="weekly", cron=f"{fired.minute} {fired.hour} * * {fired:%w}"))

    assert f"weekly {fired:%H:%M}" in visitor.text("/schedules").partition("The coming week")[2]


def test_every_page_says_that_effects_remain_after_a_rollback(visitor, bench, target):
    id = bench.ended(plan(stage("call", post(target, "call"))))
    bench.client.rollback(id)
    bench.drain()

    for path in ("/", f"/plans/{id}", f"/plans/{id}/tasks", f"/tasks/{id}-0", "/tenant?id=t0"):
        assert "Rolled back, but effects remain" in visitor.text(path), path
    assert "call Not undone" in visitor.text(f"/tasks/{id}-0")


def test_the_stage_strip_says_what_became_of_each_stage(visitor, bench):
    write = {"type": "redis_write", "key": "cfg", "value": "new"}
    bench.probes["hang"] = lambda _: Wait(600)
    id = bench.ended(plan(stage("write", write), stage("hang", probe("hang", reads=True)), stage("last")))

    bench.client.cancel(id, terminate=True)
    bench.drain()
    assert "write Completed hang Interrupted last Not begun" in visitor.text(f"/tasks/{id}-0")

    bench.client.rollback(id)
    bench.drain()
    assert "write Rolled back hang Rolled back last Not begun" in visitor.text(f"/tasks/{id}-0")


def test_a_skipped_tenant_is_not_shown_as_completed(visitor, bench):
    id = bench.ended(plan(stage("only", when="{{ tenant.id != 't0' }}"), tenants=2))

    assert re.search("t0 Skipped.*t1 Completed", visitor.text(f"/plans/{id}/tasks"))
    assert "1 skipped" in visitor.text(f"/plans/{id}").lower()


def test_a_page_lists_each_blocker_whole_even_if_a_name_in_it_has_a_semicolon(visitor, bench):
    waves = [{"name": "canary", "size": 1}, {"name": "eu; us", "approve": True}]
    id = bench.ended(change(2, waves=waves))

    waiting_for = bench.client.tasks(id)[1].waiting_for

    assert "eu; us" in waiting_for
    assert re.findall("<li>([^<]+)</li>", visitor.get(f"/tasks/{id}-1").text) == [waiting_for]
    assert "It waits for a person to approve wave eu; us." in visitor.text(f"/plans/{id}")
