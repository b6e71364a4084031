from datetime import timedelta

import pytest

from executor import BadInput
from executor.domain.view import clock
from tests.support.bench import end_retention
from tests.support.cli import as_json
from tests.support.plans import plan


def actions(client, **filters):
    return [entry.action for entry in client.audit.entries(**filters)]


def test_it_finds_a_plans_entries_by_id_prefix_or_name_even_once_the_plan_is_gone(bench):
    client = bench.client
    plan_id = client.submit(plan(name="billing", tenants=2), hold=True).id
    other = client.submit(plan(name="other"), hold=True).id
    client.tokens.create("billing", "viewer")
    client.cancel(f"{plan_id}-1")
    client.start("billing")
    client.cancel(other)
    bench.drain()
    end_retention(bench, plan_id)

    assert [view.id for view in client.plans()] == [other]
    for reference in (plan_id, plan_id[:6], "billing"):
        assert actions(client, plan=reference) == ["submit", "cancel", "start"]
    assert actions(client, plan="billing", limit=2) == ["cancel", "start"]
    assert actions(client, plan="bill") == []
    assert [entry["action"] for entry in as_json("audit --plan other --since 1h")] == ["submit", "cancel"]


def test_it_filters_by_caller_and_time(client, api_for):
    admin = api_for("admin", "root-token")
    for name in "abc":
        admin.post("/tokens", {"name": name, "role": "viewer"})
    first, *_, last = client.audit.entries()

    assert [
        entry["target"] for entry in admin.all("/audit", by="root-token", since="2h ago", limit=2)
    ] == list("cba")
    assert client.audit.entries(by=first.by.rpartition("@")[0]) == [first]
    assert len(actions(client, since=first.at.date(), until=last.at.date())) == 4
    assert actions(client, until="1h") == actions(client, since=last.at + timedelta(minutes=1)) == []
    assert actions(client, until=clock(first.at)[:-1], timezone="Asia/Tokyo") == []
    admin.get("/audit", 422, since="7")
    with pytest.raises(BadInput, match="after `until`"):
        client.audit.entries(since="1h", until="2h")


def test_it_has_the_reasons_for_making_and_revoking_a_token(client, api_for):
    admin = api_for("admin", "boss")
    admin.post("/tokens", {"name": "ann", "role": "viewer", "reason": "joined"})
    admin.call("DELETE", "/tokens/ann?reason=left")

    assert [entry.details["reason"] for entry in client.audit.entries(by="token:boss")] == ["joined", "left"]


def test_a_name_finds_an_archived_plan_whose_submission_is_not_in_the_log(bench):
    # A schedule submits its plans in this way too.
    plan_id = bench.ended(plan(name="nightly"))
    bench.client.rollback(plan_id)
    bench.drain()
    bench.client.archive(plan_id)

    assert actions(bench.client, plan="nightly") == ["rollback", "archive"]
