"""What the pages and confirmations say of a plan in waves, and of another that `requires` its version."""

import pytest

from executor.domain.errors import Changed
from tests.support.commands import WITH_SHELL, command
from tests.support.plans import plan, stage
from tests.support.versions import release, versions

WAVES = [
    {"name": "canary", "size": 1},
    {"name": "eu", "size": 2, "approve": True},
    {"name": "rest", "approve": True},
]


@pytest.fixture
def settings():
    return WITH_SHELL


def in_waves(bench):
    return bench.ended(release("41", tenants=6, waves=WAVES))


def behind_it(bench, tenants=6):
    return bench.ended(release("42", tenants=tenants, requires={"schema": "41"}, max_failures="100%"))


def test_a_paused_plan_is_reviewed_before_approval_and_its_resume_promises_no_tenants(visitor, bench):
    id = in_waves(bench)
    bench.client.pause(id)

    asked, page = visitor.text(f"/plans/{id}/approve"), visitor.get(f"/plans/{id}").text

    for heading in ("How the earlier waves went", "What wave eu would change", "What the plan does"):
        assert heading in asked
    assert "What wave eu would change" in page
    assert "Resume the plan" in page
    assert page.count("button primary") == 1


def test_an_approval_names_the_plans_that_it_releases_and_a_new_one_outdates_it(visitor, bench):
    first = in_waves(bench)
    alone = bench.client.preview("approve", first)
    second = behind_it(bench)
    third = bench.ended(release("1", "feature", tenants=6, requires={"schema": "42"}))

    asked = visitor.text(f"/plans/{first}/approve")

    assert f"Plan schema 42 ({second}) waits for this one through requires . Up to 2 of its" in asked
    assert f"Plan feature 1 ({third}) waits for plan {second}" in asked
    with pytest.raises(Changed):
        bench.client.approve(first, expect=alone.stamp)
    bench.client.approve(first, expect=bench.client.preview("approve", first).stamp)
    bench.drain()
    assert bench.client.status(second).counts["COMPLETED"] == 1 + 2


@pytest.mark.parametrize("action", ["cancel", "rollback"])
def test_a_stop_warns_that_the_waiting_tasks_fail_and_is_not_outdated_by_them(bench, action):
    first = in_waves(bench)
    alone = bench.client.preview(action, first)
    second = behind_it(bench, ["t1", "t2", "t3", "t4", "t5"])

    assert "Up to 5 of its tenants will then fail" in " ".join(bench.client.preview(action, first).warnings)
    assert not bench.client.preview("pause", first).dependents

    getattr(bench.client, action)(first, expect=alone.stamp)
    bench.drain()
    assert [(cause.code, cause.count) for cause in bench.client.status(second).failures] == [("REQUIRES", 5)]


def test_a_waiting_plan_is_named_and_counted_only_within_a_tokens_limits(api_for, bench):
    first = bench.submit(release("41", tenants=2), hold=True)
    second = behind_it(bench)

    def dependents(**limits):
        said = api_for(**limits).post(f"/plans/{first}/preview", {"action": "start"})
        return [(other["plan_id"], other["tenants"]) for other in said["dependents"]]

    assert dependents(tenants=["t*"]) == [(second, 2)]
    assert dependents(tenants=["t0", "t1"]) == [(second, None)]


def test_another_accounts_waiting_plan_is_not_named(api_for, bench):
    shop = api_for(account="shop")
    first = shop.post("/plans", plan(stage("a", command("true")), name="schema", version="41"))["id"]
    bench.client.pause(first)
    behind_it(bench, 1)

    assert bench.client.preview("cancel", first).dependents
    assert shop.post(f"/plans/{first}/preview", {"action": "cancel"})["dependents"] == []


def test_a_waiting_plan_and_its_tasks_link_to_the_plan_that_they_wait_for(visitor, bench):
    first, second = in_waves(bench), behind_it(bench)

    assert "Needs a person It waits for a version that another plan" in visitor.text(f"/plans/{second}")
    for path in (f"/plans/{second}", f"/tasks/{second}-3"):
        assert f'from plan <a href="/plans/{first}">' in visitor.get(path).text
    assert "schema · version 42" in visitor.text(f"/tasks/{second}-3")
    assert f"version 41 · {first[:8]}" in visitor.text("/")


def test_a_commands_undo_is_not_shown_as_something_that_is_sent(visitor, bench):
    id = bench.submit(plan(stage("migrate", command("up", undo="down"))), hold=True)

    asked = visitor.text(f"/plans/{id}/start")

    assert "on rollback: sh -c down" in asked
    assert "sends" not in asked
    assert "migrate command sh -c up" in asked.partition("What the plan does")[2]


def test_a_tenant_left_half_way_is_led_to_its_task_and_stays_partial_when_fixed_by_hand(visitor, bench):
    bench.fail("check", "t1")
    id = bench.ended(release("41", tenants=2, max_failures="100%"))
    path = "/versions/tenants?name=schema"

    assert f'<a href="/tasks/{id}-1">Open its Task</a>' in visitor.get(path).text
    assert "--behind" not in visitor.text(path)
    for asked in (f"/plans/{id}-1/drop", f"/dead-letters/drop?plan={id}&code=BROKEN&stage=check"):
        assert "Mark t1 as fixed by hand?" in (page := visitor.text(asked))
        assert "executor record schema 41 --tenant t1 --replace" in page

    bench.client.drop(f"{id}-1")
    assert versions(bench.client)["t1"] == (None, "partial")
    assert "1 completed · 1 failed (1 of the failed fixed by hand)" in visitor.text("/")


def test_a_dead_letter_says_that_its_tenant_has_the_version_by_now(visitor, bench):
    bench.fail("check", "t0")
    bench.ended(release("41"))
    assert "by now" not in visitor.text("/dead-letters")

    bench.client.record("schema", "41", ["t0"], replace=True)

    assert "This tenant has version 41 by now." in visitor.text("/dead-letters")


def test_a_tenant_that_a_person_rolled_back_is_marked_among_those_behind(visitor, bench):
    bench.client.record("schema", "40", ["t0", "t1", "t2"])
    bench.client.rollback(bench.ended(release("41", tenants=2)), tenants=["t1"])
    bench.drain()

    page = visitor.text("/versions/tenants?name=schema")

    assert "t1 40 Behind A person rolled it back from 41" in page
    assert page.count("rolled it back") == 1
