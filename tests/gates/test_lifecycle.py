"""What a plan does about its gates' findings."""

import pytest

from executor import Refused
from executor.domain.events import EventType
from executor.gates import watch
from tests.support.bench import Killed, probe
from tests.support.gates import BROKEN, HEALTHY
from tests.support.target import Reply

DOWN = Reply(503, b"")


def test_a_healthy_change_goes_through_every_wave_but_only_after_each_bake(rollout):
    view = rollout.start()
    assert (view.gates[0].status, rollout.prometheus.queries) == ("waiting", [])

    view = rollout.look(2)
    assert (view.gates[0].status, view.gates[0].value, rollout.changed) == ("passing", HEALTHY, ["t0", "t1"])

    rollout.end_bake()
    view = rollout.look()
    assert (view.status, view.counts, view.gates[0].wave) == ("RUNNING", {"COMPLETED": 4}, "rest")

    view = rollout.end_bake()
    assert (view.status, view.gates[0].status) == ("COMPLETED", "passing")


def test_a_breach_stops_the_plan_and_names_the_worst_changed_tenants(rollout):
    rollout.start()
    rollout.prometheus.values |= {"t1": BROKEN, "t3": 0.9}

    view = rollout.look()

    assert (view.status, rollout.changed) == ("FAILED", ["t0", "t1"])
    assert view.stopped_by == "gate errors failed: t1 is at 0.31, above the max of 0.02"
    assert [(worst.tenant, worst.value) for worst in view.gates[0].worst] == [("t1", BROKEN), ("t0", HEALTHY)]
    assert [event.data["failure"]["code"] for event in rollout.events(EventType.TASK_FAILED)] == ["GATE"]
    assert rollout.client.dead_letters() == []


def test_rollback_all_undoes_the_plan_and_keeps_the_finding(rollout):
    rollout.start(on_failure="rollback_all", **{"finally": [probe("flush")]})
    rollout.prometheus.values["t0"] = "+Inf"

    view = rollout.look()

    assert (view.status, view.counts) == ("ROLLED_BACK", {"ROLLED_BACK": 2, "CANCELLED": 2})
    assert (view.gates[0].status, view.gates[0].detail) == ("failed", "t0 is at +Inf, above the max of 0.02")
    assert [name for name, _ in rollout.bench.calls][2:] == ["undo", "undo", "flush"]


def test_the_last_wave_is_watched_too_and_so_are_the_earlier_tenants(rollout):
    rollout.start(after=[probe("after")])
    rollout.end_bake()
    rollout.prometheus.values["t0"] = BROKEN

    view = rollout.end_bake()

    assert (view.status, view.counts, view.hooks[0].status) == ("FAILED", {"COMPLETED": 4}, "CREATED")


@pytest.mark.parametrize(("value", "status"), [(HEALTHY, "COMPLETED"), (BROKEN, "FAILED")])
def test_a_plan_without_waves_ends_only_after_a_look_at_all_its_tenants(rollout, value, status):
    rollout.prometheus.values["t3"] = value
    rollout.start(waves=[], max_concurrency=1)

    view = rollout.look()

    assert (view.status, view.counts, view.gates[0].wave) == (status, {"COMPLETED": 4}, None)


def test_the_last_look_waits_for_a_query_that_reaches_further_back_than_the_bake(rollout):
    rollout.prometheus.values["t0"] = BROKEN
    rollout.start(gate={"query": "rate(errors[5m])"}, waves=[])

    view = rollout.look(2)

    assert (view.status, view.waiting_for) == ("RUNNING", "its gates' last look")
    assert (view.gates[0].status, view.gates[0].detail) == ("waiting", "too early to tell for 4 tenants")


def test_a_breach_stops_a_running_wave_whose_only_slot_is_taken(rollout):
    rollout.delay("t1")
    rollout.start(waves=[], max_concurrency=1)
    rollout.prometheus.values["t0"] = BROKEN

    rollout.look()
    rollout.bench.probes.clear()
    view = rollout.look()

    assert (view.status, view.counts) == ("FAILED", {"COMPLETED": 2, "PENDING": 2})


@pytest.mark.parametrize("no_data", ["hold", "fail", "pass"])
def test_an_outage_stops_new_starts_then_calls_a_person_and_ends_by_itself(rollout, no_data):
    rollout.delay("t1")
    rollout.start(gate={"no_data": no_data}, waves=[], max_concurrency=1, on_failure="rollback_all")
    rollout.prometheus.reply = DOWN

    rollout.look()
    rollout.bench.probes.clear()
    view = rollout.look()
    assert (view.status, view.needs_person, view.counts) == ("RUNNING", False, {"COMPLETED": 2, "PENDING": 2})
    assert view.waiting_for == "its gates to look again"

    view = rollout.look()
    assert (view.status, view.needs_person, view.gates[0].status) == ("PAUSED", True, "no_data")

    rollout.prometheus.reply = None
    assert rollout.look(2).status == "COMPLETED"


def test_a_vanished_series_holds_the_end_of_the_bake_at_once(rollout):
    rollout.start()
    rollout.look()
    del rollout.prometheus.values["t1"]

    view = rollout.end_bake()

    assert (view.status, rollout.changed) == ("PAUSED", ["t0", "t1"])
    assert view.gates[0].detail == "1 tenant within bounds; no series for t1"
    assert (view.gates[0].worst[0].tenant, view.gates[0].worst[0].value) == ("t1", None)


def test_approve_needs_a_reason_is_audited_and_covers_one_wave(rollout):
    rollout.start()
    rollout.prometheus.reply = DOWN
    rollout.end_bake()

    with pytest.raises(Refused, match="approve --reason"):
        rollout.client.approve(rollout.id)
    rollout.client.approve(rollout.id, reason="checked by hand")
    rollout.bench.drain()

    assert ([wave.state for wave in rollout.view.waves], rollout.changed) == (["ended", "open"], ["t0", "t1"])
    (event,) = rollout.events(EventType.PLAN_GATE_OVERRIDDEN)
    assert (event.data["reason"], "answered 503" in event.data["finding"]) == ("checked by hand", True)
    assert ("approve", "checked by hand") in [
        (entry.action, entry.details.get("reason")) for entry in rollout.client.audit.entries()
    ]
    assert rollout.look(2).status == "PAUSED"


def test_the_wave_after_an_override_starts_nobody_before_a_clear_look(rollout):
    rollout.start()
    rollout.prometheus.reply = DOWN
    rollout.end_bake()
    view = rollout.client.approve(rollout.id, wave="canary", reason="checked by hand")
    assert view.chosen is None

    sent = []
    while messages := rollout.bench.take():
        sent += rollout.bench.engine.tasks.read(message.task_id for message in messages)
        for message in messages:
            rollout.bench.run(message)
    assert {stored.task.hook for stored in sent} == {"gates"}

    rollout.prometheus.reply = None
    rollout.look()
    assert rollout.changed == ["t0", "t1", "t2", "t3"]


def test_an_override_keeps_the_bake_and_a_breach_still_fails(rollout):
    rollout.start()
    rollout.prometheus.reply = DOWN
    rollout.look(3)

    rollout.client.approve(rollout.id, reason="go on")
    view = rollout.look(3)
    assert (view.status, rollout.changed) == ("RUNNING", ["t0", "t1"])

    rollout.prometheus.reply, rollout.prometheus.values["t0"] = None, BROKEN
    assert rollout.look().status == "FAILED"


def test_retry_looks_again_and_starts_no_tenant_before_a_clear_look(rollout):
    rollout.delay("t1")
    rollout.start(gate={"consecutive": 2}, waves=[], max_concurrency=1)
    rollout.prometheus.values["t0"] = BROKEN
    rollout.look(2)
    rollout.bench.probes.clear()
    assert rollout.look().status == "FAILED"

    rollout.client.retry(rollout.id)
    rollout.bench.drain()
    assert (rollout.view.status, rollout.view.counts) == ("RUNNING", {"COMPLETED": 2, "PENDING": 2})
    assert rollout.look().status == "FAILED"

    rollout.prometheus.values["t0"] = HEALTHY
    rollout.client.retry(rollout.id)
    assert rollout.look(2).status == "COMPLETED"
    assert [entry.action for entry in rollout.client.audit.entries()].count("retry") >= 2


def test_a_failed_wave_can_be_rolled_back_and_tried_again(rollout):
    rollout.start()
    rollout.prometheus.values["t0"] = BROKEN
    rollout.look()
    rollout.client.rollback(rollout.id, wave="canary")
    rollout.bench.drain()

    rollout.prometheus.values["t0"] = HEALTHY
    rollout.client.retry(rollout.id, wave="canary")
    rollout.look(2)
    rollout.end_bake()

    assert rollout.changed == ["t0", "t1", "t0", "t1", "t2", "t3"]


@pytest.mark.parametrize(("action", "status"), [("cancel", "CANCELLED"), ("rollback", "ROLLED_BACK")])
@pytest.mark.parametrize("reply", [None, DOWN])
def test_a_stop_request_ends_the_watch_even_of_a_held_wave(rollout, action, status, reply):
    rollout.start()
    rollout.prometheus.reply = reply
    before = rollout.look(3).gates

    getattr(rollout.client, action)(rollout.id)
    view = rollout.look()

    assert (view.status, view.needs_person, view.gates) == (status, False, before)


def test_a_cancel_during_a_look_is_obeyed(rollout):
    rollout.start()

    def cancel(_):
        rollout.client.cancel(rollout.id)
        return DOWN

    rollout.prometheus.target.on("/", cancel)

    assert rollout.look().status == "CANCELLED"


def test_a_paused_plan_is_still_watched_and_rolls_back_once_resumed(rollout):
    rollout.start(on_failure="rollback_all")
    rollout.client.pause(rollout.id)
    rollout.prometheus.values["t0"] = BROKEN

    view = rollout.look()
    assert (view.status, view.gates[0].status, view.counts["COMPLETED"]) == ("PAUSED", "failed", 2)

    rollout.client.resume(rollout.id)
    assert rollout.look().status == "ROLLED_BACK"


def test_a_passed_budget_ends_the_watch_and_retry_starts_another(rollout):
    rollout.bench.fail("change", "t1")
    assert rollout.start().status == "FAILED"

    rollout.bench.probes.clear()
    rollout.client.retry(rollout.id)
    rollout.bench.drain()
    rollout.prometheus.values["t1"] = BROKEN

    assert rollout.end_bake().stopped_by.startswith("gate errors failed: t1")


def test_a_tenant_that_is_retried_after_the_gates_have_passed_is_looked_at(rollout):
    rollout.bench.fail("change", "t1")
    rollout.prometheus.values["t1"] = BROKEN
    rollout.start(waves=[], max_failures=1)
    assert rollout.look().status == "PARTIAL_FAILED"

    rollout.bench.probes.clear()
    rollout.client.retry(rollout.id)
    view = rollout.look(2)

    assert (view.status, view.gates[0].worst[0].tenant) == ("FAILED", "t1")


def test_skipped_tenants_are_not_judged(rollout):
    rollout.prometheus.values["t1"] = BROKEN
    stages = [{"name": "change", "when": "{{ tenant.id != 't1' }}", "steps": [probe("change")]}]
    rollout.start(waves=[], stages=stages)

    assert rollout.look().status == "COMPLETED"


def test_a_lost_worker_only_repeats_a_look(rollout, monkeypatch):
    rollout.start(gate={"consecutive": 2})
    rollout.look()
    rollout.prometheus.values["t0"] = BROKEN
    rollout.bench.wake()
    (message,) = rollout.bench.take()
    with monkeypatch.context() as patch:
        patch.setattr(watch, "verdict_of", lambda *_, **__: Killed.throw())
        with pytest.raises(Killed):
            rollout.bench.run(message)

    rollout.bench.expire_lease(message)
    rollout.bench.engine.backlog.recover()
    rollout.bench.drain()

    assert rollout.view.gates[0].detail.endswith("look 1 of the 2 that fail it")
    rollout.prometheus.values["t0"] = HEALTHY
    rollout.end_bake()
    assert rollout.end_bake().status == "COMPLETED"


def test_a_watch_outlasts_its_lock_and_has_no_time_out(rollout, redis):
    rollout.start()
    (watcher,) = redis.zrange("executor:waiting", 0, -1)
    rollout.bench.expire_lock(f"\x1fgates {watcher}")

    assert rollout.look().gates[0].status == "passing"
    assert not redis.hexists(f"executor:task:{watcher}", "deadline")


def test_each_gate_keeps_its_own_interval_and_all_are_read_at_the_end(rollout):
    slow = rollout.gate(name="slow", query="rate(slow[1ms])", interval="50m")
    rollout.start(gates=[rollout.gate(), slow], waves=[{"name": "all", "bake": "1h"}])

    rollout.look(2)
    assert rollout.prometheus.queries == ["rate(errors[1ms])"] * 2

    assert rollout.end_bake().status == "COMPLETED"
    assert rollout.prometheus.queries[2:] == ["rate(errors[1ms])", "rate(slow[1ms])"]
    assert [len(gate.looks) for gate in rollout.client.gates(rollout.id)] == [4, 2]


def test_tenants_are_read_again_only_when_one_has_moved(rollout, monkeypatch):
    rollout.start()
    rollout.look()
    reads, read_roster = [], watch.read_roster
    monkeypatch.setattr(watch, "read_roster", lambda *given: reads.append(given) or read_roster(*given))

    rollout.look(2)
    assert reads == []

    rollout.client.rollback(rollout.id, tenants=["t0"])
    rollout.prometheus.values["t0"] = BROKEN
    assert (rollout.look(2).gates[0].status, bool(reads)) == ("passing", True)


def test_looks_come_back_from_an_archive(rollout, tmp_path):
    rollout.start()
    rollout.end_bake()
    rollout.prometheus.values["t2"] = "+Inf"
    view, looks = rollout.look(), rollout.client.gates(rollout.id)

    (archived,) = rollout.client.archive(rollout.id, to=tmp_path)
    rollout.client.restore(archived.file)

    assert (rollout.view.gates, rollout.client.gates(rollout.id)) == (view.gates, looks)


@pytest.mark.parametrize("ahead", [-86_400, 86_400])
@pytest.mark.parametrize(("effect", "status"), [(1, "passing"), (2, "failed")])
def test_compare_tells_a_change_from_a_fleet_wide_rise_whatever_the_clocks(rollout, ahead, effect, status):
    prometheus, canary = rollout.prometheus, {"name": "canary", "size": 8, "shuffle": True, "bake": "1h"}
    prometheus.ahead = ahead
    rollout.start(30, {"max": None, "compare": {"margin": "25%"}}, waves=[canary])
    prometheus.values = {
        id: HEALTHY * 3 * (effect if id in rollout.changed else 1) for id in prometheus.values
    }

    rollout.end_bake()

    gate = rollout.client.gates(rollout.id)[0]
    assert (gate.status, gate.comparison.changed, gate.comparison.controls) == (status, 8, 22)


@pytest.mark.parametrize(("bound", "status"), [(0.02, "COMPLETED"), (None, "PAUSED")])
def test_without_controls_the_bounds_decide_or_else_a_person(rollout, bound, status):
    rollout.start(gate={"max": bound, "compare": {}}, waves=[])

    view = rollout.look()

    assert (view.status, view.gates[0].detail.endswith("no controls to compare with")) == (status, True)
    if not bound:
        rollout.client.approve(rollout.id, reason="looks fine")
        assert (rollout.look().status, rollout.view.gates[0].status) == ("COMPLETED", "inconclusive")
