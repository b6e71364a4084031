"""Retry, and the dead letters."""

import pytest

from executor import BadInput, NotFound, Refused
from executor.domain.failure import Answer
from executor.engine import upkeep
from executor.ledger.celery_names import celery_id
from tests.support.bench import probe, probed
from tests.support.plans import plan, stage


def failed_in_b(bench, *tenants, **keys):
    """A plan that has ended, with the fault mended since."""
    bench.fail("b", *tenants)
    plan_id = bench.submit(plan(*probed("a"), stage("b", probe("first"), probe("b")), **keys))
    bench.drain()
    bench.probes.clear()
    return plan_id


def test_retry_starts_the_failed_stage_again_with_the_same_keys(bench):
    plan_id = failed_in_b(bench, "t0", tenants=2)
    assert bench.redis.exists(f"celery-task-meta-{plan_id}")

    assert bench.client.retry(plan_id).status == "RUNNING"

    assert not bench.redis.exists(f"celery-task-meta-{plan_id}")
    bench.drain()
    assert (bench.ran("t0"), bench.ran("t1")) == (["a", "first", "b", "first", "b"], ["a", "first", "b"])
    assert len(set(bench.keys("b"))) == 2
    ended = bench.client.status(plan_id)
    assert (ended.status, ended.failures, bench.client.dead_letters()) == ("COMPLETED", [], [])


def test_from_start_runs_every_stage_again_with_new_keys(bench):
    plan_id = failed_in_b(bench)

    bench.client.retry(plan_id, from_start=True)

    bench.drain()
    assert bench.ran() == ["a", "first", "b"] * 2
    assert len({context.idempotency_key for _, context in bench.calls}) == 6


def test_a_stage_whose_remote_job_failed_is_retried_with_new_keys(bench):
    bench.fail("poll", code="FAIL_WHEN")
    plan_id = bench.submit(plan(stage("job", probe("start"), probe("poll"))))
    bench.drain()

    bench.client.retry(plan_id)

    bench.drain()
    assert len(set(bench.keys("start"))) == 2


def test_a_retry_sees_the_outputs_of_completed_stages(bench):
    bench.probes["a"] = lambda _: {"token": 7}
    bench.fail("b")
    write = {"type": "redis_write", "key": "got", "value": "{{ steps.a.token }}"}
    plan_id = bench.submit(plan(stage("a", probe("a", id="a")), stage("b", probe("b"), write)))
    bench.drain()
    bench.probes.clear()

    bench.client.retry(plan_id)

    bench.drain()
    assert bench.redis.get("got") == "7"


@pytest.mark.parametrize("by", ["tenant", "Task id", "Celery id"])
def test_retry_of_one_task(bench, by):
    bench.fail("only")
    plan_id = bench.submit(plan(*probed("only"), tenants=2))
    _, message = bench.drain()
    bench.probes.clear()

    if by == "tenant":
        bench.client.retry(plan_id, tenants=["t1"])
    else:
        bench.client.retry(message.task_id if by == "Task id" else celery_id(message))

    bench.drain()
    assert (bench.status(plan_id), bench.statuses(plan_id)) == ("PARTIAL_FAILED", ["FAILED", "COMPLETED"])


def test_a_plans_retry_starts_over_those_that_rolled_back_after_failing_and_no_others(bench):
    plan_id = failed_in_b(bench, "t0", tenants=2, on_failure="rollback")
    bench.client.rollback(plan_id, tenants="t1")
    bench.drain()
    assert bench.statuses(plan_id) == ["ROLLED_BACK", "ROLLED_BACK"]

    bench.client.retry(plan_id)

    bench.drain()
    assert (bench.statuses(plan_id), bench.ran("t0")) == (
        ["COMPLETED", "ROLLED_BACK"],
        ["a", "first", "b"] * 2,
    )
    assert len(set(bench.keys("a"))) == 3


def test_a_cancelled_task_is_retried_only_by_name(bench):
    plan_id = bench.submit(plan(*probed("a", "b"), tenants=2))
    bench.once("a", lambda: bench.client.cancel(plan_id))
    bench.drain()

    with pytest.raises(Refused, match="name a cancelled or dropped one"):
        bench.client.retry(plan_id)
    bench.client.retry(plan_id, tenants="t0")

    bench.drain()
    assert (bench.statuses(plan_id), bench.ran("t0")) == (["COMPLETED", "CANCELLED"], ["a", "b"])
    assert bench.status(plan_id) == "CANCELLED"


@pytest.mark.parametrize("settings", [{"checkpoint_ttl": 1}])
def test_an_expired_checkpoint_needs_from_start(bench):
    plan_id = failed_in_b(bench)
    while bench.task(plan_id).has_checkpoint:
        upkeep.sweep(bench.engine)

    with pytest.raises(Refused, match="Allowed: retry --from-start"):
        bench.client.retry(plan_id)
    bench.client.retry(plan_id, from_start=True)

    bench.drain()
    assert bench.status(plan_id) == "COMPLETED"


def test_a_tenant_that_a_later_plan_changed_is_retried_only_by_force(bench, caplog):
    plan_id = failed_in_b(bench, tenants=2)
    later = bench.submit(plan(*probed("later"), tenants=["t1"]))
    bench.drain()

    bench.client.retry(plan_id)

    bench.drain()
    assert bench.statuses(plan_id) == ["COMPLETED", "FAILED"]
    assert f"Tenant t1 is SUPERSEDED: plan {later}" in caplog.text
    with pytest.raises(Refused, match="Allowed: retry --force"):
        bench.client.retry(plan_id)
    bench.client.retry(plan_id, force=True)
    bench.drain()
    assert bench.status(plan_id) == "COMPLETED"


def test_a_retry_that_a_later_plan_overtakes_in_the_tenants_queue_does_not_run(bench):
    plan_id = failed_in_b(bench)
    bench.submit(plan(*probed("later")))

    bench.client.retry(plan_id)

    bench.drain()
    assert (bench.task(plan_id).failure.code, bench.ran()[-1]) == ("SUPERSEDED", "later")


def test_a_dead_letter_has_its_attempts_and_the_last_response(bench):
    bench.fail("a", transient=True, code="HTTP_503", response=Answer(503, "busy"))
    plan_id = bench.submit(plan(*probed("a"), retry={"max_retries": 2, "delay": "1m"}))
    while bench.drain():
        bench.wake()

    (letter,) = bench.client.dead_letters()

    assert (letter.id, letter.plan_id, letter.tenant) == (f"{plan_id}-0", plan_id, "t0")
    assert (letter.code, letter.attempts, letter.last_response) == ("HTTP_503", 3, Answer(503, "busy"))
    assert [attempt.code for attempt in letter.history] == ["HTTP_503"] * 3


def test_dead_letters_are_grouped_and_chosen_by_code_and_plan(bench):
    bench.fail("a", code="ONE")
    bench.fail("b", code="TWO")
    stages = [stage("a", probe("a"), when="{{ tenant.id != 't1' }}"), *probed("b")]
    first, second = sorted(bench.submit(plan(*stages, tenants=3, scope=scope)) for scope in "xy")
    bench.drain()

    def listed(**choice):
        return [
            (letter.code, letter.plan_id, letter.tenant) for letter in bench.client.dead_letters(**choice)
        ]

    ones = [("ONE", plan_id, tenant) for plan_id in (first, second) for tenant in ("t0", "t2")]
    assert listed() == [*ones, ("TWO", first, "t1"), ("TWO", second, "t1")]
    assert listed(plan=second, code="one") == ones[2:]
    bench.probes.clear()
    assert len(bench.client.redrive(code="TWO")) == 2
    bench.drain()
    assert listed() == ones
    assert bench.statuses(first) == ["FAILED", "COMPLETED", "FAILED"]


def test_a_dropped_letter_keeps_its_status_and_is_left_out_of_a_plans_retry(bench):
    plan_id = failed_in_b(bench, tenants=2)

    for _ in range(2):
        (dropped,) = bench.client.drop(f"{plan_id}-0", reason="mended by hand")

    assert (dropped.status, dropped.reason) == ("FAILED", "mended by hand")
    (event,) = (event for event in bench.client.events(plan_id) if event.type == "TaskDropped")
    assert (event.data["reason"], "@" in event.data["by"]) == ("mended by hand", True)
    assert [letter.tenant for letter in bench.client.dead_letters()] == ["t1"]
    bench.client.retry(plan_id)
    bench.drain()
    assert bench.statuses(plan_id) == ["FAILED", "COMPLETED"]


def test_dead_letters_have_to_be_chosen_and_to_exist(bench):
    plan_id = failed_in_b(bench, "t0", tenants=2)

    with pytest.raises(BadInput, match="Choose dead letters"):
        bench.client.drop()
    with pytest.raises(NotFound, match="has no Task"):
        bench.client.redrive(f"{plan_id}-0", f"{plan_id}-2")
    with pytest.raises(Refused, match="t1 is COMPLETED"):
        bench.client.drop(f"{plan_id}-0", f"{plan_id}-1")

    assert len(bench.client.dead_letters()) == 1


def test_a_retry_of_a_tenant_that_is_undoing_itself_is_refused(bench):
    bench.fail("a")
    plan_id = bench.submit(plan(stage("a", probe("a"), rollback=[probe("undo")]), on_failure="rollback"))
    bench.run(*bench.take())
    with pytest.raises(Refused, match="retry, once that has ended"):
        bench.client.retry(plan_id, tenants="t0")


def test_a_retry_of_a_rolled_back_plan_gives_the_reason_and_suggests_nothing_that_is_refused(bench):
    plan_id = bench.ended(plan(*probed("a")))
    bench.client.rollback(plan_id)
    bench.drain()

    with pytest.raises(Refused, match="is ROLLED_BACK, can never go forward again") as raised:
        bench.client.retry(plan_id)

    assert "--tenant" not in str(raised.value)
