"""A preview is compared with what its action then does."""

import random

import pytest

from executor.domain.errors import BadInput, Changed, Refused
from tests.support.bench import probe
from tests.support.gates import prometheus, rollout
from tests.support.hooks import hooked
from tests.support.plans import plan, stage
from tests.support.rollbacks import undoable, write

__all__ = ["prometheus", "rollout"]

WAVES = [{"name": "a", "size": 2}, {"name": "b", "size": 2}, {"name": "c", "approve": True}]


def change(tenants=6, **keys):
    return plan(undoable("a"), tenants=tenants, **keys)


def stopped(bench, spec, *failing):
    """Runs the plan while these tenants fail, and then mends them."""
    bench.fail("a", *failing)
    id = bench.ended(spec)
    bench.probes.clear()
    return id


def as_previewed(bench, action, id, settings=None, **arguments):
    """Takes the action, checks that what follows is what its preview said, and returns the preview."""
    client = bench.client
    before = {task.tenant: task for task in client.tasks(id)}
    closed = {wave.name for wave in client.status(id).waves if wave.state in ("closed", "awaits approval")}
    said = client.preview(action, id, settings=settings, **arguments)
    bench.calls.clear()

    getattr(client, action)(id, expect=said.stamp, **arguments, **settings or {})
    bench.drain()

    def called(probe):
        return {context.tenant["id"] for name, context in bench.calls if name == probe}

    after = client.status(id)
    untouched = {tenant for tenant, task in before.items() if task.status in ("CREATED", "PENDING")}
    opened = [wave.name for wave in after.waves if wave.state not in ("closed", "awaits approval")]
    assert said.starts == len(called("a") & untouched)
    assert said.waves == [name for name in opened if name in closed]
    assert said.awaits in (None, *(wave.name for wave in after.waves if wave.state == "awaits approval"))
    hooks = {
        f"undo {hook}" if effect == "is undone" else hook
        for hook, effect in said.hooks.items()
        if hook != "gates"
    }
    ran = {name for name, _ in bench.calls} - {"a", "undo a"}
    assert ran == (hooks if after.status.ended else hooks - {"finally"})
    if action == "rollback":
        kept = said.irreversible + (0 if said.force else said.changed_since)
        assert said.tenants - kept == len(called("undo a"))
    if action in ("rollback", "cancel"):
        cancelled = [task for task in client.tasks(id) if task.status == "CANCELLED"]
        newly = sum(before[task.tenant].status != "CANCELLED" for task in cancelled)
        assert newly == (said.cancelled if action == "rollback" else said.tenants)
    return said


def test_a_retry_of_one_tenant_says_that_the_untouched_ones_start_too(bench):
    id = stopped(bench, change(60, max_concurrency=1, max_failures=0), "t1")

    said = as_previewed(bench, "retry", id, tenants=["t1"])

    assert (said.tenants, said.starts, bench.status(id)) == (1, 58, "COMPLETED")
    assert "58 untouched tenants will then start too" in said.lines[1]


def test_a_retry_that_leaves_the_budget_exceeded_starts_nobody(bench):
    id = stopped(bench, change(waves=WAVES, max_failures=1), "t0", "t1")
    bench.client.update(id, max_failures=0)

    said = as_previewed(bench, "retry", id, tenants=["t1"])

    assert (said.starts, said.stopped_by) == (0, "1 failed, and max_failures allows 0")


def test_waves_and_hooks_are_named_from_a_retry_to_a_rollback(bench):
    id = stopped(bench, hooked(6, waves=WAVES), "t0")

    retry = as_previewed(bench, "retry", id)
    approve = as_previewed(bench, "approve", id)
    rollback = as_previewed(bench, "rollback", id)

    assert (retry.waves, retry.awaits, retry.hooks) == (["b"], "c", {"finally": "runs again"})
    assert (approve.starts, approve.hooks["after"]) == (2, "runs")
    assert rollback.hooks == {"after": "is undone", "before": "is undone", "finally": "runs again"}
    assert "never go forward again" in rollback.finality


def test_a_retry_that_proves_a_wave_opens_the_next_without_its_approval(bench):
    id = stopped(bench, change(waves=[{"name": "a", "size": 1}], max_failures=1), "t0")
    assert "approve" in bench.client.status(id).actions

    assert as_previewed(bench, "retry", id).waves == ["rest"]


@pytest.mark.parametrize("force", [False, True])
def test_a_rollback_says_what_becomes_of_tenants_that_a_later_plan_has_changed(bench, force):
    old = bench.ended(plan(undoable("a", write()), tenants=3))
    new = bench.ended(plan(stage("b", write()), tenants=2))
    bench.ended(plan(stage("unrelated"), tenants=3))

    said = as_previewed(bench, "rollback", old, force=force)

    assert [(later.plan_id, later.count) for later in said.later_changes] == [(new, 2)]
    assert ("Without force" in said.warnings[0]) is not force
    assert bench.statuses(old).count("ROLLBACK_FAILED") == (0 if force else 2)


def test_a_retry_says_which_tenants_need_force(bench):
    old = stopped(bench, change(2, name="same", max_failures=2))
    bench.ended(plan(stage("b", probe("b")), name="same", version="3"))

    assert "each is left out" in bench.client.preview("retry", old).warnings[0]
    assert "nothing is retried" in bench.client.preview("retry", old, tenants=["t0", "t1"]).warnings[0]
    assert as_previewed(bench, "retry", old).tenants == 1
    assert as_previewed(bench, "retry", old, force=True).tenants == 1
    assert bench.status(old) == "COMPLETED"


def test_a_rollback_counts_the_tenants_past_an_irreversible_stage(bench):
    purge = stage("purge", irreversible=True)
    id = stopped(bench, plan(undoable("a"), purge, tenants=3, max_failures=1), "t0")

    assert as_previewed(bench, "rollback", id).irreversible == 2


def test_an_update_says_that_it_restarts_the_plan_or_rolls_it_back(bench):
    id = stopped(bench, change(max_concurrency=1, max_failures=0), "t0")
    assert as_previewed(bench, "update", id, {"max_failures": 1}).starts == 5

    id = stopped(bench, change(waves=WAVES, max_failures=1, on_failure="rollback_all"), "t0")
    assert "roll back the whole plan" in as_previewed(bench, "update", id, {"max_failures": 0}).warnings[0]
    assert bench.status(id) == "ROLLED_BACK"


def test_a_retry_says_that_failed_gates_look_again(rollout, prometheus):
    rollout.start()
    prometheus.values["t1"] = 1
    rollout.look(4)

    said = rollout.client.preview("retry", rollout.id)

    assert (said.hooks, said.starts, said.waves) == ({"gates": "runs again"}, 2, ["rest"])


def test_progress_does_not_outdate_a_stop_but_a_new_failure_outdates_a_retry(bench):
    bench.fail("a", "t0", "t1")
    client, id = bench.client, bench.submit(change(max_concurrency=1, max_failures=2))
    bench.run(*bench.take())
    stamps = {action: client.preview(action, id).stamp for action in ("pause", "cancel", "rollback", "retry")}
    for _ in range(3):
        bench.run(*bench.take())

    holds = [action for action, stamp in stamps.items() if client.preview(action, id).is_within(stamp)]

    assert holds == ["pause", "cancel", "rollback"]
    with pytest.raises(Changed, match="2 tenants will run again"):
        client.retry(id, expect=stamps["retry"])
    assert bench.statuses(id).count("FAILED") == 2
    assert not any(client.preview("rollback", id).is_within(text) for text in ("", ".", "x.y.²"))


@pytest.mark.parametrize("reason", ["WHY", " REASON ", "<why>"])
def test_a_placeholder_is_not_a_reason(bench, reason):
    id = bench.submit(change())

    with pytest.raises(BadInput, match="placeholder"):
        bench.client.pause(id, reason=reason)

    assert bench.status(id) == "RUNNING"


@pytest.mark.parametrize("seed", range(3))
def test_previews_hold_through_random_actions(bench, seed):
    choose = random.Random(seed)
    spec = hooked(6, waves=WAVES, max_failures=choose.choice([0, 1]), max_concurrency=choose.choice([1, 6]))
    id = stopped(bench, spec, *choose.sample(["t0", "t1", "t2", "t3"], 2))
    compared = 0
    for _ in range(14):
        action = choose.choice(
            ["retry", "retry", "rollback", "cancel", "pause", "resume", "approve", "update"]
        )
        part = [{"wave": choose.choice("abc")}, {"tenants": [f"t{choose.randrange(6)}"]}]
        chosen = choose.choice([*part, *part, {}])
        if action in ("approve", "update"):
            chosen = {"settings": {"max_failures": choose.randrange(4)}} if action == "update" else {}
        try:
            if not bench.client.preview(action, id, **chosen).applies:
                continue
        except Refused:
            continue
        as_previewed(bench, action, id, **chosen)
        compared += 1
    assert compared


def test_an_undo_that_fails_during_the_question_does_not_outdate_a_rollback(bench):
    bench.fail("a", "t0")
    bench.fail("undo a", "t0")
    id = bench.submit(change(3, max_concurrency=1, max_failures=2, on_failure="rollback"))
    bench.run(*bench.take())
    assert bench.statuses(id)[0] == "ROLLING_BACK"
    stamp = bench.client.preview("rollback", id).stamp
    bench.drain()

    assert bench.client.rollback(id, expect=stamp).rollback_begun


def test_a_later_plan_that_goes_on_outdates_only_a_forced_rollback_or_one_that_did_not_warn(bench):
    client, id = bench.client, bench.ended(change(name="same"))
    unwarned = client.preview("rollback", id).stamp
    bench.submit(change(name="same", version="3", max_concurrency=1))
    bench.run(*bench.take())
    warned = client.preview("rollback", id).stamp
    bench.run(*bench.take())

    for arguments in ({"expect": unwarned}, {"expect": warned, "force": True}):
        with pytest.raises(Changed):
            client.rollback(id, **arguments)
    assert client.rollback(id, expect=warned).rollback_begun


def test_a_rollback_says_that_it_leaves_out_a_dropped_undo(bench):
    bench.fail("undo a", "t0")
    id = stopped(bench, change(2, on_failure="rollback"), "t0")
    bench.client.drop(plan=id)

    assert "failed undo was dropped is left out" in " ".join(bench.client.preview("rollback", id).warnings)
