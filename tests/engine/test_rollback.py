"""A rollback's order, its guards, and what it reports."""

import pytest

from executor import Refused
from executor.domain.outcomes import Wait
from executor.engine import upkeep
from executor.engine.admit import admit
from tests.support.bench import Killed, probe, probed
from tests.support.plans import plan, stage
from tests.support.rollbacks import rolled_back, undoable, write
from tests.support.waiting import until


def test_stages_are_undone_in_reverse_from_the_failed_one_and_clients_are_told_last(bench):
    bench.redis.set("cfg:t0", "old")
    bench.fail("c")
    told = {"type": "publish", "channel": "changed", "message": "to new", "undo_message": "to old"}
    stages = [
        undoable(
            "a", write("1"), told, {"type": "publish", "channel": "changed", "message": "{{ tenant.id }}"}
        ),
        undoable("skipped", when="no"),
        undoable("c", write("2")),
        undoable("never", {**told, "undo_message": "never"}),
    ]
    plan_id = bench.ended(plan(*stages, after_rollback=[probe("confirm")]))
    listener, seen = bench.redis.pubsub(), []
    listener.subscribe("changed")
    until(listener.get_message)

    def observe(_):
        listener.ping()
        heard = iter(lambda: until(listener.get_message)["data"], "")
        seen.append((bench.calls[-1][0], bench.redis.get("cfg:t0"), list(heard)))

    bench.probes = dict.fromkeys(["undo a", "undo skipped", "undo c", "undo never", "confirm"], observe)
    task = rolled_back(bench, plan_id)

    assert seen == [("undo c", "1", []), ("undo a", "old", []), ("confirm", "old", ["to old", "t0"])]
    assert (task.status, task.not_undone, task.completed_stages) == ("ROLLED_BACK", [], [])
    assert (bench.status(plan_id), bench.client.dead_letters()) == ("ROLLED_BACK", [])


def test_a_running_plan_stops_and_undoes_what_it_has_begun(bench):
    bench.probes["b"] = lambda context: Wait(60) if context.tenant["id"] == "t1" else None
    plan_id = bench.submit(plan(undoable("a", write()), undoable("b"), tenants=3, max_concurrency=1))
    bench.drain()

    rolled_back(bench, plan_id)

    assert bench.statuses(plan_id) == ["ROLLED_BACK", "ROLLED_BACK", "CANCELLED"]
    assert (bench.ran("t1"), bench.ran("t2")) == (["a", "b", "undo b", "undo a"], [])
    assert (bench.status(plan_id), bench.redis.keys("cfg:*")) == ("ROLLED_BACK", [])
    with pytest.raises(Refused, match="rollback has begun"):
        bench.client.retry(plan_id, tenants="t2")


def test_a_step_that_is_running_ends_before_its_undo_and_no_other_starts(bench):
    plan_id = bench.submit(plan(undoable("a", probe("first"))))
    bench.once("first", lambda: bench.client.rollback(plan_id))

    bench.drain()

    assert (bench.ran(), bench.status(plan_id)) == (["first", "undo a"], "ROLLED_BACK")


def test_a_step_whose_worker_died_is_undone_and_not_run_again(bench):
    plan_id = bench.submit(plan(undoable("a", write())))
    (message,) = bench.take()
    bench.once("a", Killed.throw)
    with pytest.raises(Killed):
        bench.run(message)

    assert rolled_back(bench, plan_id).status == "RUNNING"
    bench.expire_lease(message)
    upkeep.recover(bench.engine)

    bench.drain()
    assert (bench.ran(), bench.status(plan_id), bench.redis.get("cfg:t0")) == (
        ["a", "undo a"],
        "ROLLED_BACK",
        None,
    )


def test_waves_are_undone_last_first(bench):
    waves = [{"name": "first", "size": 2}, {"name": "second", "size": 2}]
    plan_id = bench.ended(plan(undoable("a"), tenants=5, waves=waves))

    bench.client.rollback(plan_id)

    rounds = []
    while not bench.status(plan_id).ended:
        messages = until(bench.take)
        rounds.append(sorted(message.task_id[-1] for message in messages))
        for message in messages:
            bench.run(message)
    assert rounds == [["4"], ["2", "3"], ["0", "1"]]


def test_a_rollback_keeps_to_max_concurrency_and_gets_a_tenant_before_any_plan(bench):
    plan_id = bench.ended(plan(undoable("a"), tenants=3, max_concurrency=2))
    holder = bench.submit(plan(tenants=["t0"], scope="other"))
    urgent = bench.submit(plan(tenants=["t0"], scope="other", priority="urgent"))
    (holding,) = bench.take()

    bench.client.rollback(plan_id)

    undoing = bench.take()
    assert len(undoing) == 2
    for message in undoing:
        bench.run(message)
    assert (bench.take(), bench.client.status(plan_id).blocked_by) == ([], [holder])
    bench.run(holding)
    assert [message.plan_id for message in bench.drain()] == [plan_id, urgent]


def test_a_rollback_of_one_tenant_goes_on_in_a_paused_plan(bench):
    plan_id = bench.submit(plan(undoable("a"), *probed("b"), tenants=2))
    bench.once("a", lambda: bench.client.pause(plan_id))
    bench.drain()

    rolled_back(bench, plan_id, tenants="t0")

    assert (bench.status(plan_id), bench.statuses(plan_id)) == ("PAUSED", ["ROLLED_BACK", "PENDING"])


def test_an_effect_with_no_way_back_is_warned_of_and_listed(bench, target):
    notify = {"type": "http", "method": "post", "url": f"{target.url}/notify"}
    spec = plan(stage("a", write(), notify, {"type": "http", "url": target.url}))
    plan_id = bench.ended(spec)

    task = rolled_back(bench, plan_id)

    assert (task.status, task.not_undone) == ("ROLLED_BACK", [f"a: POST {target.url}/notify"])
    assert bench.client.status(plan_id).not_undone == 1
    (warning,) = bench.client.validate(spec).warnings
    assert f"POST {target.url}/notify" in warning


def test_a_task_that_began_an_irreversible_stage_is_left_as_it_is_even_by_force(bench):
    stages = [
        stage("a", write("new")),
        stage("drop", probe("drop"), irreversible=True, when="{{ tenant.id == 't0' }}"),
    ]
    plan_id = bench.ended(plan(*stages, tenants=2))

    task = rolled_back(bench, plan_id, force=True)

    assert (task.failure.type, task.failure.code, task.failure.stage) == ("ROLLBACK", "IRREVERSIBLE", "drop")
    assert (bench.status(plan_id), bench.statuses(plan_id)) == ("FAILED", ["ROLLBACK_FAILED", "ROLLED_BACK"])
    assert bench.redis.mget("cfg:t0", "cfg:t1") == ["new", None]


def test_someone_elses_value_is_left_alone_unless_forced(bench):
    bench.redis.mset({"cfg:t0": "old", "cfg:t1": "old", "cfg:t2": "old"})
    plan_id = bench.ended(plan(stage("a", write()), tenants=3))
    bench.redis.mset({"cfg:t0": "theirs", "cfg:t1": "old"})

    assert rolled_back(bench, plan_id).failure.code == "CHANGED"

    assert bench.statuses(plan_id) == ["ROLLBACK_FAILED", "ROLLED_BACK", "ROLLED_BACK"]
    assert (bench.status(plan_id), bench.redis.get("cfg:t0")) == ("FAILED", "theirs")
    assert rolled_back(bench, plan_id, force=True).failure is None
    assert (bench.status(plan_id), bench.redis.get("cfg:t0")) == ("ROLLED_BACK", "old")


def test_a_later_plan_is_undone_first_even_if_it_wrote_the_same_value(bench):
    first, second = (bench.ended(plan(stage("a", write("same")))) for _ in range(2))

    failure = rolled_back(bench, first).failure

    assert (failure.code, second in failure.message, bench.redis.get("cfg:t0")) == (
        "SUPERSEDED",
        True,
        "same",
    )
    assert [rolled_back(bench, plan_id).status for plan_id in (second, first)] == ["ROLLED_BACK"] * 2
    assert not bench.redis.exists("cfg:t0")


@pytest.mark.parametrize(
    "later", [plan(*probed("x"), scope="other"), plan(stage("x", probe("x", reads=True)))]
)
def test_a_plan_of_another_scope_or_one_that_changed_nothing_does_not_supersede(bench, later):
    first = bench.ended(plan(stage("a", write())))
    bench.ended(later)

    assert rolled_back(bench, first).status == "ROLLED_BACK"


@pytest.mark.parametrize("action", ["retry", "rollback", "redrive"])
def test_a_failed_undo_is_a_dead_letter_and_goes_on_where_it_stopped(bench, action):
    bench.fail("c", code="FIRST")
    bench.fail("undo b", code="SECOND")
    plan_id = bench.ended(plan(undoable("a"), undoable("b"), undoable("c"), on_failure="rollback"))
    (letter,) = bench.client.dead_letters()
    assert (letter.status, letter.code, letter.original_failure.code) == (
        "ROLLBACK_FAILED",
        "SECOND",
        "FIRST",
    )
    bench.probes.clear()

    getattr(bench.client, action)(letter.id)

    bench.drain()
    assert bench.ran()[3:] == ["undo c", "undo b", "undo b", "undo a"]
    assert (bench.task(plan_id).status, len(set(bench.keys("undo b")))) == ("ROLLED_BACK", 1)


def test_an_undo_is_retried_like_forward_work_and_counts_only_once_it_is_confirmed(bench):
    bench.fail("confirm", transient=True)
    spec = plan(undoable("a"), after_rollback=[probe("confirm")], retry={"max_retries": 1, "delay": "1m"})
    plan_id = bench.ended(spec)

    assert rolled_back(bench, plan_id).status == "ROLLING_BACK"

    bench.wake()
    bench.drain()
    assert (bench.ran(), bench.task(plan_id).status) == (
        ["a", "undo a", "confirm", "confirm"],
        "ROLLBACK_FAILED",
    )


@pytest.mark.parametrize("settings", [{"checkpoint_ttl": 1}])
def test_an_undo_has_its_journal_and_the_outputs_that_it_reads_for_as_long_as_the_plan_is_kept(bench):
    bench.redis.set("cfg:t0", "old")
    undo = {"type": "redis_write", "key": "was", "value": "{{ steps.it.previous }}"}
    plan_id = bench.ended(plan(stage("a", {**write(), "id": "it"}, rollback=[undo])))
    until(lambda: not bench.task(plan_id).has_checkpoint)
    upkeep.sweep(bench.engine)

    rolled_back(bench, plan_id)

    assert bench.redis.mget("cfg:t0", "was") == ["old", "old"]


def test_a_retry_from_the_start_keeps_the_first_journal_and_one_after_an_undo_begins_a_new_one(bench):
    bench.redis.set("cfg:t0", "old")
    bench.fail("a")
    plan_id = bench.ended(plan(undoable("a", write())))
    bench.client.retry(plan_id, from_start=True)
    bench.drain()
    rolled_back(bench, plan_id, tenants="t0")
    assert bench.redis.get("cfg:t0") == "old"

    bench.redis.set("cfg:t0", "newer")
    bench.client.retry(plan_id, tenants="t0")
    bench.drain()

    assert (rolled_back(bench, plan_id).status, bench.redis.get("cfg:t0")) == ("ROLLED_BACK", "newer")


def test_an_effect_that_was_left_is_still_listed_after_a_retry(bench):
    bench.fail("b")
    plan_id = bench.ended(plan(*probed("a", "b"), on_failure="rollback"))
    assert bench.task(plan_id).not_undone
    bench.client.retry(plan_id)
    task = rolled_back(bench, plan_id)
    assert (bench.status(plan_id), bool(task.not_undone)) == ("ROLLED_BACK", True)


def test_a_rollback_does_not_take_a_slot_that_its_task_gave_up_meanwhile(bench, monkeypatch):
    stages = [stage(name, probe(name), rollback=[probe("undo")]) for name in "ab"]
    plan_id = bench.submit(plan(*stages, tenants=2, max_concurrency=1))
    bench.fail("b", "t1")
    bench.drain()
    bench.client.retry(plan_id)
    (message,) = bench.take()
    bench.client.pause(plan_id)
    bench.client.rollback(plan_id, tenants="t0")  # It waits for the slot.
    real = bench.engine.plans.amend

    def late(record, amendments, scan):
        if amendments:
            monkeypatch.setattr(bench.engine.plans, "amend", real)
            bench.run(message)  # The gate is closed: t1 gives back its slot, with no event.
            admit(bench.engine)
        return real(record, amendments, scan)

    monkeypatch.setattr(bench.engine.plans, "amend", late)
    bench.client.rollback(plan_id, tenants="t1")
    assert len(bench.take()) == 1


def test_a_plan_that_changed_nothing_and_was_rolled_back_does_not_supersede(bench):
    first = bench.ended(plan(stage("a", write("A"))))
    second = bench.ended(plan(stage("a", write('{{ secret("MISSING") }}'))))
    assert (bench.status(second), bench.redis.get("cfg:t0")) == ("FAILED", "A")
    bench.client.retry(second)
    rolled_back(bench, second)
    assert bench.status(second) == "ROLLED_BACK"
    assert rolled_back(bench, first).failure is None


def test_waiting_for_a_wave_lasts_until_the_plans_rollback_has_reached_it(bench):
    plan_id = bench.ended(plan(stage("a", write()), tenants=2, waves=[{"name": "first", "size": 1}]))
    bench.client.rollback(plan_id)

    with pytest.raises(TimeoutError):
        bench.client.wait(plan_id, wave="first", timeout=0.3)

    bench.drain()
    assert bench.client.wait(plan_id, wave="first").chosen == {"ROLLED_BACK": 1}


def test_terminate_cuts_short_the_step_that_a_rollback_waits_for(bench):
    plan_id = bench.submit(plan(stage("a", write("A"), probe("slow"))))

    def slow(context):
        assert "--terminate" in bench.client.rollback(plan_id, force=True).waiting_for
        bench.client.rollback(plan_id, terminate=True)
        bench.redis.set("cfg:t0", "theirs")
        until(context.guard.check, timeout=10)

    bench.probes["slow"] = slow
    bench.drain()

    task = bench.task(plan_id)
    assert (task.status, task.failure, bench.redis.exists("cfg:t0")) == ("ROLLED_BACK", None, 0)
