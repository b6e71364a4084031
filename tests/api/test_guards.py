"""The API and the dashboard show hooks, gates and freezes, within what a token may see and do."""

import pytest

from executor.domain.outcomes import Fault
from tests.support.bench import probe
from tests.support.gates import BROKEN, prometheus, rollout
from tests.support.hooks import calls, hooked

__all__ = ["prometheus", "rollout"]

NASTY = "<script>alert(1)</script>"


def test_the_page_says_why_a_hook_failed_and_offers_a_retry(visitor, bench):
    bench.fail("after")
    path = f"/plans/{(id := bench.ended(hooked()))}"
    assert "BROKEN" in visitor.text(path)
    assert "Retry the plan" in visitor.text(path)

    bench.probes.clear()
    visitor.post(f"{path}/retry")
    bench.drain()

    assert bench.status(id) == "COMPLETED"


def test_the_page_says_what_a_hook_has_left(visitor, bench):
    bench.client.rollback(id := bench.ended(hooked(before=[probe("before")])))
    bench.drain()
    assert "Not undone: " in visitor.text(f"/plans/{id}")


def test_a_limited_token_cannot_run_the_hooks_again(api_for, bench):
    bench.fail("after")
    id = bench.ended(hooked(tenants=["eu-1", "us-1"]))
    calls(bench)

    api_for(tenants="eu-*").post(f"/plans/{id}/retry", {"tenants": ["eu-1"]}, status=403)
    bench.drain()

    assert calls(bench) == []


def test_a_limited_token_reads_nothing_that_a_hook_said(api, api_for, bench):
    def fail(_):
        raise Fault("of-all-tenants", code="X")

    bench.probes["before"] = lambda context: context.log("of-all-tenants") or {"x": "of-all-tenants"}
    bench.probes["after"] = fail
    id = bench.ended(hooked(tenants=["eu-1", "us-1"], before=[probe("before", id="b")]))
    limited = api_for(tenants="eu-*")

    for path in ("", "/events", "/outputs", "/logs?stage=before"):
        assert "of-all-tenants" in api.send("GET", f"/plans/{id}{path}").text
        assert "of-all-tenants" not in limited.send("GET", f"/plans/{id}{path}").text


def test_the_chart_has_a_dot_for_each_look_and_the_worst_tenant_is_named(visitor, rollout, prometheus):
    rollout.start()
    rollout.look(2)
    prometheus.values["t1"] = BROKEN
    rollout.look(5)

    gate = rollout.client.gates(rollout.id)[0]
    assert "Worst: t1" in visitor.text(f"/plans/{rollout.id}")
    assert visitor.get(f"/plans/{rollout.id}").text.count('<circle class="is-') == len(gate.looks) > 2


def test_a_held_gate_is_overridden_only_with_a_reason(visitor, rollout, prometheus):
    rollout.start()
    prometheus.values.clear()
    rollout.look(4)
    path = f"/plans/{rollout.id}"
    assert "Override the gate" in visitor.text(path)

    visitor.post(f"{path}/approve", wave="canary")
    assert rollout.events("PlanGateOverridden") == []
    visitor.post(f"{path}/approve", wave="canary", reason="the exporter is down")
    assert len(rollout.events("PlanGateOverridden")) == 1


def test_a_freeze_is_added_and_lifted_and_its_reason_stays_text(visitor, bench):
    bench.serve()
    visitor.post("/freezes/add", name="sale", reason=NASTY, tenants="t0, x*", until="2h")
    id = bench.ended(hooked())

    assert calls(bench) == ["before", "a"]
    for path in ("/freezes", f"/plans/{id}"):
        assert NASTY in visitor.text(path)
        assert NASTY not in visitor.get(path).text

    visitor.post("/freezes/lift", name="sale")
    bench.wake()
    bench.drain()
    assert bench.status(id) == "COMPLETED"


@pytest.mark.parametrize("wrong", [{"until": "soon"}, {"until": "2h", "timezone": "Mars"}, {"name": " "}])
def test_a_wrong_freeze_is_refused_and_the_form_keeps_what_was_typed(visitor, bench, wrong):
    answer = visitor.post("/freezes/add", **{"name": "sale", "reason": "Black Friday"} | wrong)

    assert (answer.status_code, bench.client.freezes.list()) == (422, [])
    assert 'value="Black Friday"' in answer.text
