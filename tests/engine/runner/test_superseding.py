"""Plans that meet on a tenant."""

import pytest

from executor import Refused
from executor.engine import upkeep
from tests.support.bench import probe, probed
from tests.support.plans import plan, stage
from tests.support.rollbacks import rolled_back


def write(key="cfg", value="{{ plan.version }}", **keys):
    return {"type": "redis_write", "key": key + ":{{ tenant.id }}", "value": value, **keys}


def of(*steps, **keys):
    return plan(stage("a", *steps), **keys)


def overtaken(bench, older, newer):
    """The older plan starts once the newer one has ended. Returns the ids of both."""
    ids = bench.submit(older, hold=True), bench.ended(newer)
    bench.client.start(ids[0])
    bench.drain()
    return ids


@pytest.mark.parametrize(
    ("older", "newer", "superseded"),
    [
        (of(write("a"), name="routing", version="41"), of(write("b"), name="routing", version="42"), True),
        (of(write("a"), scope="routes"), of(write("b"), scope="routes"), True),
        (of(write(), scope="one"), of(write(), scope="other"), True),
        (of(write(field="unit")), of(write(value=None, fields={"unit": 1, "more": 2})), True),
        (of(write(field="unit")), of(write(value=None, op="delete")), True),
        (of(write(value=None, op="delete")), of(write(field="unit")), True),
        (of(write(field="unit")), of(write(field="banner")), False),
        (of(write("a"), name="routing"), of(write("b"), name="routing"), False),
        (of(probe("a")), of(probe("b")), False),
        (of(write(), name="routing", version="41"), of(probe("b", reads=True), name="routing"), False),
        (plan(stage("a", write(), when="no"), stage("b", write("b"))), of(write()), False),
    ],
)
def test_a_task_does_not_start_once_a_later_plan_has_replaced_it(bench, older, newer, superseded):
    older_id, newer_id = overtaken(bench, older, newer)

    task = bench.task(older_id)
    assert (task.status, task.superseded_by) == (
        ("CANCELLED", newer_id) if superseded else ("COMPLETED", None)
    )


def test_an_earlier_plan_never_supersedes_a_later_one(bench):
    older, newer = (
        bench.submit(of(write(), name="routing", version=version), hold=True) for version in ("41", "42")
    )

    for plan_id in (older, newer):
        bench.client.start(plan_id)
        bench.drain()

    assert (bench.status(older), bench.status(newer), bench.redis.get("cfg:t0")) == (
        "COMPLETED",
        "COMPLETED",
        "42",
    )


def test_superseded_tenants_are_outside_the_budget_and_only_force_retries_them(bench):
    older, _ = overtaken(bench, of(write(), version="41", tenants=3, max_failures=0), of(write(), tenants=2))

    view = bench.client.status(older)
    assert (view.status, view.superseded, view.over_budget) == ("PARTIAL_FAILED", 2, None)
    assert [(cause.code, cause.count) for cause in view.failures] == [("SUPERSEDED", 2)]
    for chosen in ({}, {"tenants": "t0"}):
        with pytest.raises(Refused, match="retry --force"):
            bench.client.retry(older, **chosen)
    bench.client.retry(older, force=True)
    bench.drain()
    assert (bench.status(older), bench.redis.mget("cfg:t0", "cfg:t1")) == ("COMPLETED", ["41", "41"])
    assert bench.client.replay(older).differences == []


def test_a_superseded_tenant_needs_no_force_once_the_later_plan_is_undone(bench):
    older, newer = overtaken(bench, of(write(), version="41"), of(write()))
    rolled_back(bench, newer)

    bench.client.retry(older)
    bench.drain()

    assert (bench.status(older), bench.redis.get("cfg:t0")) == ("COMPLETED", "41")


def test_a_key_that_comes_from_an_output_is_judged_just_before_its_write(bench):
    bench.probes["find"] = lambda _: "cfg"
    older = of(
        write("other"), probe("find", id="it", reads=True), write("{{ steps.it }}"), on_failure="rollback"
    )

    older_id, _ = overtaken(bench, older, of(write(value="newer")))

    task = bench.task(older_id)
    assert (task.status, task.failure.code) == ("ROLLED_BACK", "SUPERSEDED")
    assert bench.redis.mget("cfg:t0", "other:t0") == ["newer", None]


def test_an_archived_plan_still_supersedes(bench):
    older = bench.submit(of(write()), hold=True)
    bench.client.archive(bench.ended(of(write())))

    bench.client.start(older)
    bench.drain()

    assert bench.client.status(older).superseded == 1


def request(path):
    return {"type": "http", "method": "POST", "url": "{{ vars.url }}" + path}


@pytest.mark.parametrize(
    ("first", "later", "blocks"),
    [
        (of(write()), of(write("banner")), False),
        (of(write(), name="same"), of(write("banner"), name="same"), True),
        (of(request("/a?v=1")), of(request("/a/?v=2")), True),
        (of(request("/a")), of(request("/b")), False),
        (plan(stage("a", request("/all"), rollback=[request("/one")])), of(request("/one")), True),
        (of(probe("a")), of(probe("b")), True),
        (of(probe("a"), scope="one"), of(probe("b"), scope="other"), False),
        (of(write(), scope="same"), of(write("banner"), scope="same"), True),
    ],
)
def test_only_a_related_plan_blocks_an_undo(bench, target, first, later, blocks):
    first_id, _ = (bench.ended({**spec, "vars": {"url": target.url}}) for spec in (first, later))

    failure = rolled_back(bench, first_id).failure

    assert (failure and failure.code) == ("SUPERSEDED" if blocks else None)


def test_a_related_plan_is_found_behind_many_unrelated_ones(bench):
    first = bench.ended(of(write()))
    related = bench.ended(of(write()))
    for _ in range(25):
        bench.ended(of(write("banner")))

    assert related in rolled_back(bench, first).failure.message


@pytest.mark.parametrize(("key", "status"), [("banner", "COMPLETED"), ("second", "FAILED")])
def test_a_retry_is_blocked_by_what_it_has_yet_to_write(bench, key, status):
    bench.fail("x")
    first = bench.ended(plan(*probed("x"), stage("b", write("second"))))
    bench.ended(of(write(key, "newer")))
    bench.probes.clear()

    bench.client.retry(first)
    bench.drain()

    assert (bench.status(first), bench.redis.get(f"{key}:t0")) == (status, "newer")


@pytest.mark.parametrize(
    "steps",
    [
        [write(value="hunter2hunter2", sensitive=True)],
        [write(value="{{ secret('PW') | upper }}")],
        [probe("mint", id="it", sensitive=True), write(value="{{ steps.it }}")],
        [probe("mint", id="it"), write(value="{{ steps.it }}"), write("other", "{{ secret('PW') }}")],
    ],
)
def test_another_plans_diff_does_not_show_a_secret_that_was_written(bench, monkeypatch, steps):
    bench.probes["mint"] = lambda _: "hunter2hunter2"
    with monkeypatch.context() as on_the_worker:
        on_the_worker.setenv("EXECUTOR_SECRET_PW", "hunter2hunter2")
        bench.runner = bench.system.stage_runner()
    bench.client.archive(bench.ended(of(*steps)))
    bench.redis.set("plain:t0", "shown")

    changes = bench.client.diff(of(write(value=bench.redis.get("cfg:t0")), write("plain"))).tenants[0].changes

    assert [(change.current, change.changes) for change in changes] == [("[secret]", True), ("shown", True)]


def test_a_forced_retry_does_not_go_over_a_plan_that_comes_after_it(bench):
    older, _ = overtaken(bench, of(write(), name="r", version="41"), of(write(), name="r", version="42"))
    bench.client.retry(older, force=True)
    bench.client.pause(older)
    bench.ended(of(write(), name="r", version="43"))

    bench.client.resume(older)
    bench.drain()

    assert (bench.redis.get("cfg:t0"), bench.statuses(older)) == ("43", ["CANCELLED"])


def test_a_newer_version_is_kept_while_an_older_one_is_unfinished(bench):
    older = bench.submit(of(write(), name="r", version="41"), hold=True)
    newer = bench.ended(of(write(), name="r", version="42"))

    def kept_past_its_time():
        bench.redis.hset(f"executor:plan:{newer}", "drop_at", 1)
        bench.redis.zadd("executor:sweeps", {newer: 1})
        upkeep.sweep(bench.engine)
        return bench.redis.exists(f"executor:plan:{newer}")

    assert kept_past_its_time()
    bench.client.start(older)
    bench.drain()
    assert (bench.redis.get("cfg:t0"), kept_past_its_time()) == ("42", False)
