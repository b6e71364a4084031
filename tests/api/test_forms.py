"""A form of the dashboard acts only on the state that it was shown."""

import re
from html import unescape

from tests.support.api import change
from tests.support.web import Visitor

WAVES = [{"name": "a", "size": 1}, {"name": "b", "size": 1, "approve": True}, {"name": "c", "approve": True}]


def form_in(answer, action):
    """Returns the address of the page's first form for the action, and the values that it would send."""
    path, body = re.search(
        rf'<form method="post" action="([^"]*/{action})"(.*?)</form>', answer.text, re.S
    ).groups()
    return path, {name: unescape(value) for name, value in re.findall(r'name="(\w+)" value="([^"]*)"', body)}


def opened(visitor, id, action, query=""):
    """Opens a confirmation, and returns a function that sends it."""
    page = visitor.get(f"/plans/{id}" if action == "pause" else f"/plans/{id}/{action}{query}")
    path, values = form_in(page, action)
    return lambda **typed: visitor.post(path, **values | typed)


def test_resume_does_not_lift_a_later_pause(visitor, bench):
    client, id = bench.client, bench.submit(change(2))
    client.pause(id)
    resume = opened(visitor, id, "resume")
    client.resume(id)
    client.pause(id, reason="a second incident")

    answer = resume(reason="the first is over")

    assert (answer.status_code, bench.status(id)) == (409, "PAUSED")
    path, values = form_in(answer, "resume")
    assert values["reason"] == "the first is over"
    assert (visitor.post(path, **values).status_code, bench.status(id)) == (303, "RUNNING")


def test_an_old_approval_shows_the_wave_that_waits_now(visitor, bench):
    id = bench.ended(change(3, waves=WAVES))
    approve, rollback = opened(visitor, id, "approve"), opened(visitor, id, "rollback")
    approve()
    bench.drain()

    assert "Approve wave c" in approve().text
    assert "2 tenants will be rolled back" in rollback().text
    assert bench.statuses(id) == ["COMPLETED", "COMPLETED", "CREATED"]


def test_pause_and_cancel_outlast_progress_but_not_a_rollback(visitor, bench):
    id, other = bench.submit(change(4, max_concurrency=1)), bench.submit(change(["x"]), hold=True)
    pause, cancel = opened(visitor, id, "pause"), opened(visitor, id, "cancel")
    for _ in range(2):
        bench.run(*bench.take())

    pause(reason="a spike")
    assert bench.status(id) == "PAUSED"
    cancel()
    assert bench.status(id) == "CANCELLED"

    bench.client.start(other)
    pause = opened(visitor, other, "pause")
    bench.client.rollback(other)
    assert pause().headers["Location"] == f"/plans/{other}"
    assert "Nothing was done" in visitor.text(f"/plans/{other}")


def test_a_larger_budget_asks_again_before_it_starts_tenants(visitor, bench):
    bench.fail("switch", "t0")
    id = bench.ended(change(5, max_failures=0, max_concurrency=1, rate="1000/s"))
    update = opened(visitor, id, "update")

    assert "max_concurrency" in update(max_concurrency="many").text
    assert "placeholder" in update(max_concurrency="2", reason="WHY").text
    answer = update(max_failures="1", max_concurrency="3", rate="")
    assert "4 untouched tenants will start" in answer.text
    assert bench.status(id) == "FAILED"
    path, values = form_in(answer, "update")
    visitor.post(path, **values)

    plan = bench.client.status(id)
    assert (plan.status, plan.max_failures, plan.max_concurrency, plan.rate) == ("RUNNING", 1, 3, None)


def test_only_an_admin_is_offered_overrides(api_for, bench):
    id = bench.submit(change())
    admin, operator = (Visitor(api.url, api.token) for api in map(api_for, ("admin", "operator")))

    assert "Override the windows" in admin.text(f"/plans/{id}/update")
    assert "Override the windows" not in operator.text(f"/plans/{id}/update")
    assert opened(operator, id, "update")(override_window="now").status_code == 403
    opened(admin, id, "update")(override_window="an outage")
    assert bench.client.status(id).override_window == "an outage"


def test_a_dropped_task_says_who_fixed_it_and_why(visitor, bench):
    bench.fail("switch")
    task = f"{bench.ended(change())}-0"

    opened(visitor, task, "drop")(reason="switched over ssh")

    page = visitor.text(f"/tasks/{task}")
    assert re.search(r"Marked by token:\S+, .*?: switched over ssh", page)
    assert "Mark as fixed by hand" not in page


def test_a_preview_tells_a_limited_caller_nothing_of_other_tenants(api, api_for, bench):
    id, limited = bench.submit(change(["eu-1", "us-1", "us-2"])), api_for(tenants="eu-*")
    path, asked = f"/plans/{id}/preview", {"action": "cancel", "tenants": ["eu-1"]}

    assert (api.post(path, asked)["others"], limited.post(path, asked)["others"]) == (2, 0)
    limited.post(path, {"action": "cancel"}, 403)
    api.post(f"/plans/{id}/rollback", {"expect": api.post(path, asked)["stamp"]}, 409)
