"""What people and programs are shown of gates."""

import pytest

from executor import BadInput, NotFound
from executor.domain.task.work import POISON_LOSSES
from tests.support.cli import as_json, typed
from tests.support.gates import BROKEN, HEALTHY
from tests.support.plans import plan
from tests.support.target import Reply


def test_every_gate_is_listed_before_its_first_look_and_after_its_wave(rollout):
    waves = [
        {"name": "canary", "size": 2, "bake": "1h", "gates": [rollout.gate(name="early")]},
        {"name": "rest", "bake": "1h", "gates": [rollout.gate(max=0.5), rollout.gate(name="late")]},
    ]
    held = rollout.bench.submit(plan(tenants=4, waves=waves), hold=True)
    assert {gate.status for gate in rollout.client.status(held).gates} == {"waiting"}

    rollout.start(waves=waves)
    rollout.end_bake()

    assert [(gate.name, gate.wave, gate.max, gate.status) for gate in rollout.look().gates] == [
        ("errors", "rest", 0.5, "passing"),
        ("early", "canary", 0.02, "passing"),
        ("late", "rest", 0.02, "passing"),
    ]
    assert [(gate.wave, gate.name) for gate in rollout.client.gates(rollout.id)] == [
        ("canary", "errors"),
        ("canary", "early"),
        ("rest", "errors"),
        ("rest", "late"),
    ]


def test_every_look_can_be_paged_through_across_a_retry(rollout, api):
    rollout.start()
    values = [0.001, 0.002, BROKEN, 0.003, 0.004]
    for value in values:
        rollout.prometheus.values = {"t0": value, "t1": 0}
        if rollout.view.status == "FAILED":
            rollout.client.retry(rollout.id)
        rollout.look()

    seen, before = [], None
    for _ in range(3):
        (gate,) = api.get(f"/plans/{rollout.id}/gates", wave="canary", limit=2, before=before)["items"]
        seen, before = [look["value"] for look in gate["looks"]] + seen, gate["earlier"]
        assert gate["value"] == 0.004

    assert (seen, before) == ([None, *values], None)
    with pytest.raises(NotFound, match="no wave"):
        rollout.client.gates(rollout.id, wave="other")
    with pytest.raises(BadInput, match="limit"):
        rollout.client.gates(rollout.id, limit=0)


def test_a_token_for_part_of_the_plan_learns_nothing_of_other_tenants(rollout, api_for):
    rollout.start(["t0", "other"], waves=[{"name": "all", "bake": "1h"}])
    rollout.prometheus.values["other"] = BROKEN
    rollout.look()
    part, whole = api_for("viewer", tenants=["t0"]), api_for("viewer", tenants=["t0", "other"])

    shown = str([part.get(f"/plans/{rollout.id}{path}") for path in ("", "/gates", "/events")])
    shown += str(part.get(f"/plans/{rollout.id}-0/gates"))

    assert ("other" in shown, str(BROKEN) in shown) == (False, False)
    assert whole.get(f"/plans/{rollout.id}/gates")["items"][0]["worst"][0] == {
        "tenant": "other",
        "value": BROKEN,
    }
    api_for("viewer", tenants=["nobody"]).get(f"/plans/{rollout.id}/gates", 404)


def test_the_command_line_says_why_the_plan_stands_and_how_to_go_on(rollout):
    rollout.start()
    rollout.prometheus.reply = Reply(503)
    rollout.look(3)

    held = typed(f"status {rollout.id}")
    assert "Gate errors in wave canary (max 0.02): no_data; POST" in held
    assert "A gate holds the plan. It goes on by itself if the data comes back." in held
    assert f"Next: executor approve {rollout.id} --wave=canary --reason=WHY" in held

    rollout.prometheus.reply, rollout.prometheus.values["t1"] = None, BROKEN
    rollout.look()

    failed = typed(f"status {rollout.id}")
    assert "failed at 0.31; t1 is at 0.31, above the max of 0.02\n    Worst: t1 (0.31), t0 (0.01)" in failed
    assert "A gate has stopped the plan. Use `rollback`, or `retry` to look again." in failed

    table = typed(f"gates {rollout.id} --limit 2")
    assert [line.split()[1] for line in table.splitlines() if line[:2] == "20"] == ["no_data", "failed"]
    before = table.partition("add --before ")[2].split()[0]
    (canary, rest) = as_json(f"gates {rollout.id} --before {before}")
    assert [look["status"] for look in canary["looks"]] == ["waiting", "no_data", "no_data"]
    assert (canary["worst"][1], rest["looks"]) == ({"tenant": "t0", "value": HEALTHY}, [])


def test_a_watch_that_keeps_losing_its_worker_stops_the_plan_and_says_so(rollout):
    rollout.start(on_failure="rollback_all")
    rollout.bench.wake()
    for _ in range(POISON_LOSSES):
        (message,) = rollout.bench.take()
        rollout.bench.system.tasks.claim(message, "lost")
        rollout.bench.expire_lease(message)
        rollout.bench.engine.backlog.recover()
    rollout.bench.drain()

    assert "Stopped: `gates` failed: POISON" in typed(f"status {rollout.id}")
    rollout.client.retry(rollout.id)
    rollout.end_bake()
    assert rollout.changed == ["t0", "t1", "t2", "t3"]


def test_a_plan_without_gates_says_so(bench):
    assert typed(f"gates {bench.ended(plan())}") == "The plan has no gates.\n"
