"""Waves, the failure budget and the preflight."""

import pytest

from executor import Refused
from tests.support.bench import probe, probed
from tests.support.plans import plan, stage
from tests.support.waiting import until


def wave(name, **keys):
    return {"name": name, **keys}


def in_waves(*waves, **keys):
    return plan(*probed("a"), waves=list(waves), **keys)


def touched(bench):
    return [context.tenant["id"] for name, context in bench.calls if name == "a"]


def rows(bench, plan_id):
    return [(wave.name, wave.state, wave.counts) for wave in bench.client.status(plan_id).waves]


def test_tenants_are_dealt_in_file_order_by_size_and_where(bench):
    tenants = [{"id": f"t{n}", "ring": "canary" if n % 4 == 3 else "main"} for n in range(21)]
    waves = [wave("canary", where={"ring": "canary"}, size=2), wave("tenth", size="10%"), wave("two", size=2)]

    plan_id = bench.submit(in_waves(*waves, tenants=tenants))

    def members(name):
        return [task.tenant for task in bench.client.tasks(plan_id, wave=name)]

    assert [members(wave["name"]) for wave in waves] == [["t3", "t7"], ["t0", "t1", "t2"], ["t4", "t5"]]
    assert len(members("rest")) == 14


def test_a_wave_opens_only_once_every_earlier_task_has_ended(bench):
    plan_id = bench.submit(in_waves(wave("first", size=2), tenants=5))
    one, other = bench.take()

    bench.run(one)

    assert bench.take() == []
    assert rows(bench, plan_id) == [
        ("first", "open", {"PENDING": 1, "COMPLETED": 1}),
        ("rest", "closed", {"CREATED": 3}),
    ]
    bench.run(other)
    assert len(bench.take()) == 3


def test_the_next_wave_waits_for_the_bake(bench):
    plan_id = bench.submit(in_waves(wave("first", size=1, bake="1h"), tenants=2))

    bench.drain()

    baking = bench.client.status(plan_id)
    assert (touched(bench), baking.waves[0].state, baking.needs_person) == (["t0"], "baking", False)
    assert "wave first to bake until" in baking.waiting_for


def test_the_bake_ends_by_itself_and_counts_from_the_waves_end(bench):
    plan_id = bench.submit(in_waves(wave("first", size=1, bake="200ms"), tenants=2))

    until(lambda: bench.drain() and bench.status(plan_id) == "COMPLETED")

    times = [
        event.occurred_at
        for event in bench.client.events(plan_id)
        if event.type in ("TaskCompleted", "PlanWaveOpened")
    ]
    assert (times[2] - times[1]).total_seconds() >= 0.19


def test_a_wave_waits_for_its_approval(bench):
    waves = [wave("first", size=1), wave("second", size=1, approve=True), wave("third", approve=True)]
    plan_id = bench.submit(in_waves(*waves, tenants=3))
    with pytest.raises(Refused, match="does not wait for approval yet"):
        bench.client.approve(plan_id, wave="second")
    bench.drain()

    waiting = bench.client.wait(plan_id)

    assert (waiting.status, waiting.waiting_for) == ("PAUSED", "a person to approve wave second")
    with pytest.raises(Refused, match="Allowed: approve"):
        bench.client.resume(plan_id)
    for _ in range(2):  # With the wave's name, a repeat cannot open the one after.
        bench.client.approve(plan_id, wave="second")
        bench.drain()
    assert touched(bench) == ["t0", "t1"]
    bench.client.approve(plan_id)
    bench.drain()
    assert bench.status(plan_id) == "COMPLETED"


def test_a_wave_that_completed_no_task_proves_nothing_so_the_next_needs_approval(bench):
    bench.fail("a", "t0")
    plan_id = bench.submit(in_waves(wave("first", size=1), tenants=2, max_failures=5))

    bench.drain()

    assert bench.client.wait(plan_id).waiting_for.endswith("rest, as wave first completed no Task")


def test_an_action_on_a_wave_leaves_the_others_alone(bench):
    plan_id = bench.submit(in_waves(wave("first", size=1), wave("second", size=2), tenants=4))
    bench.drain()

    bench.client.rollback(plan_id, wave="second")

    bench.drain()
    assert bench.statuses(plan_id) == ["COMPLETED", "ROLLED_BACK", "ROLLED_BACK", "COMPLETED"]
    assert bench.client.status(plan_id, wave="second").chosen == {"ROLLED_BACK": 2}


@pytest.mark.parametrize(
    ("budget", "tenants", "allowed"), [(0, 5, 0), (2, 5, 2), ("29%", 10, 2), ("30%", 10, 3), ("7%", 100, 7)]
)
@pytest.mark.parametrize("over", [0, 1])
def test_the_budgets_exact_boundary(bench, budget, tenants, allowed, over):
    failing = allowed + over
    bench.fail("a", "nobody", *(f"t{n}" for n in range(failing)))
    plan_id = bench.submit(plan(*probed("a"), tenants=tenants, max_failures=budget, max_concurrency=1))

    bench.drain()

    ended = bench.client.status(plan_id)
    assert len(touched(bench)) == (failing if over else tenants)
    assert ended.status == ("FAILED" if over else "PARTIAL_FAILED" if failing else "COMPLETED")
    assert ended.over_budget == (f"{failing} failed, and max_failures allows {allowed}" if over else None)


def test_past_the_budget_a_queued_task_does_not_start_but_one_that_has_begun_goes_on(bench):
    bench.fail("a", "t1")
    plan_id = bench.submit(plan(*probed("a", "b"), tenants=3, max_failures=0))

    bench.drain()

    assert (bench.status(plan_id), bench.statuses(plan_id)) == ("FAILED", ["COMPLETED", "FAILED", "PENDING"])
    assert (bench.ran("t2"), bench.client.tenant("t2").held_by) == ([], None)


@pytest.mark.parametrize(
    ("of_plan", "of_wave", "goes_on"),
    [(None, None, False), ("20%", None, False), ("25%", None, True), (None, 1, True)],
)
def test_a_waves_budget(bench, of_plan, of_wave, goes_on):
    bench.fail("a", "t0")

    bench.submit(in_waves(wave("first", size=4, max_failures=of_wave), tenants=10, max_failures=of_plan))

    bench.drain()
    assert len(touched(bench)) == (10 if goes_on else 1)


def test_cancelled_tenants_do_not_count_and_those_that_undid_themselves_do(bench):
    bench.fail("a", "t1", "t2")
    plan_id = bench.submit(
        plan(*probed("a"), tenants=4, max_failures=1, max_concurrency=1, on_failure="rollback")
    )
    bench.client.cancel(plan_id, tenants="t0")

    bench.drain()

    assert bench.statuses(plan_id) == ["CANCELLED", "ROLLED_BACK", "ROLLED_BACK", "PENDING"]


def test_untouched_tenants_wait_until_a_retried_one_has_completed(bench):
    bench.fail("a", "t0")
    plan_id = bench.submit(plan(*probed("a"), tenants=3, max_failures=0))
    bench.drain()
    bench.probes.clear()

    bench.client.retry(plan_id)

    (retried,) = bench.take()
    bench.run(retried)
    bench.drain()
    assert bench.status(plan_id) == "COMPLETED"


def test_a_larger_budget_lets_a_stopped_plan_go_on(bench):
    bench.fail("a", "t0")
    plan_id = bench.submit(plan(*probed("a"), tenants=3, max_failures=0))
    bench.drain()

    assert bench.client.update(plan_id, max_failures=1).status == "RUNNING"

    bench.drain()
    assert bench.client.status(plan_id).counts == {"COMPLETED": 2, "FAILED": 1}


@pytest.mark.parametrize(
    ("failing", "status", "statuses"),
    [
        (["t1"], "PARTIAL_FAILED", ["COMPLETED", "ROLLED_BACK", "COMPLETED", "COMPLETED"]),
        (["t1", "t2"], "ROLLED_BACK", ["ROLLED_BACK"] * 3 + ["CANCELLED"]),
    ],
)
def test_rollback_all_undoes_the_plan_only_past_the_budget(bench, failing, status, statuses):
    bench.fail("a", *failing)
    spec = plan(*probed("a"), tenants=4, max_concurrency=1, on_failure="rollback_all", max_failures=1)
    plan_id = bench.submit(spec)

    bench.drain()

    assert (bench.status(plan_id), bench.statuses(plan_id)) == (status, statuses)


def test_rollback_all_waits_while_a_person_has_the_plan_paused(bench):
    bench.fail("a", "t1")
    plan_id = bench.submit(plan(stage("a", probe("first"), probe("a")), tenants=2, on_failure="rollback_all"))
    good, bad = bench.take()
    bench.run(good)
    bench.once("first", lambda: bench.client.pause(plan_id))

    bench.run(bad)

    bench.drain()
    assert (bench.status(plan_id), bench.statuses(plan_id)) == ("PAUSED", ["COMPLETED", "ROLLED_BACK"])
    bench.client.resume(plan_id)
    bench.drain()
    assert bench.status(plan_id) == "ROLLED_BACK"


def test_a_tenant_that_fails_its_preflight_is_not_touched_and_counts(bench):
    bench.fail("check", "t1")
    spec = plan(*probed("a"), tenants=3, preflight=[probe("check", reads=True)], max_concurrency=1)
    plan_id = bench.submit({**spec, "max_failures": 0, "on_failure": "rollback"})

    bench.drain()

    assert bench.statuses(plan_id) == ["COMPLETED", "VALIDATION_FAILED", "PENDING"]
    assert (bench.ran("t0"), bench.ran("t1")) == (["check", "a"], ["check"])
    (letter,) = bench.client.dead_letters()
    assert (letter.type, letter.stage) == ("VALIDATION", "preflight")
    bench.probes.clear()
    bench.client.retry(plan_id)
    bench.drain()
    assert (bench.status(plan_id), bench.ran("t1")) == ("COMPLETED", ["check", "check", "a"])
