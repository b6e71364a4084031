"""A step is applied once and undone once, wherever its worker is lost. The bench chooses the moment."""

import threading
from contextlib import closing

import pytest

from executor.databases.session import connection_lost
from executor.steps.sql.receipts import Receipts
from tests.support.bench import Killed, probe
from tests.support.databases import connect, sql
from tests.support.plans import QUICK_RETRY, plan, stage
from tests.support.waiting import until

pytestmark = pytest.mark.parametrize("server", ["postgres", "pgbouncer", "mariadb"])

UP, DOWN = "UPDATE counter SET n = n + 1", "UPDATE counter SET n = n - 1"
BUMP = sql(UP, undo=DOWN)


@pytest.fixture
def at_commit(monkeypatch):
    """A function that arranges for something to happen just before or after the next commit of a change."""
    real = Receipts.commit

    def arrange(before=None, after=None, state="applied"):
        def commit(self, key, receipt):
            if receipt.state != state:
                return real(self, key, receipt)
            monkeypatch.setattr(Receipts, "commit", real)
            if before:
                before()
            real(self, key, receipt)
            return after and after()

        monkeypatch.setattr(Receipts, "commit", commit)

    return arrange


def lose_reply():
    raise connection_lost("by the test")


def kill_worker(bench):
    (message,) = bench.take()
    with pytest.raises(Killed):
        bench.run(message)
    lose_lease(bench, message)


def lose_lease(bench, message):
    bench.expire_lease(message)
    bench.system.backlog.recover()


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_worker_killed_at_the_commit_leaves_one_change_and_its_output(
    bench, finish, main, at_commit, moment
):
    steps = [
        sql(f"{UP}; SELECT n FROM counter", id="up"),
        sql("UPDATE counter SET note = {{ steps.up.rows }}"),
    ]
    plan_id = bench.submit(plan(stage("bump", *steps)))
    at_commit(**{moment: Killed.throw})
    kill_worker(bench)
    assert finish(plan_id).status == "COMPLETED"
    assert main.run("SELECT n, note FROM t0.counter") == [(1, '{"n":1}')]


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_connection_lost_at_the_commit_is_settled_by_the_receipt(finish, main, at_commit, moment):
    at_commit(**{moment: lose_reply})
    assert (finish(plan(stage("bump", BUMP), retry=QUICK_RETRY)).status, main.count()) == ("COMPLETED", 1)


@pytest.mark.parametrize("moment", ["before", "after"])
def test_the_undo_runs_exactly_if_the_step_was_applied(bench, finish, main, at_commit, moment):
    plan_id = bench.submit(plan(stage("bump", BUMP)))
    at_commit(**{moment: Killed.throw})
    kill_worker(bench)
    bench.client.rollback(plan_id)
    task = finish(plan_id)
    assert (task.status, task.not_undone, main.count()) == ("ROLLED_BACK", [], 0)


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_worker_killed_at_the_undos_commit_undoes_once(bench, finish, main, at_commit, moment):
    plan_id = finish(plan(stage("bump", BUMP))).plan_id
    bench.client.rollback(plan_id)
    at_commit(**{moment: Killed.throw}, state="not applied")
    kill_worker(bench)
    task = finish(plan_id)
    assert (task.status, task.not_undone, main.count()) == ("ROLLED_BACK", [], 0)


@pytest.mark.parametrize("action", ["go on", "rollback", "terminate"])
@pytest.mark.parametrize("frozen_in", ["commit", "__init__"])
def test_a_frozen_worker_that_still_trusts_its_lease_cannot_apply_the_step(
    bench, finish, main, monkeypatch, frozen_in, action
):
    plan_id = bench.submit(plan(stage("bump", BUMP)))
    (message,) = bench.take()
    real, frozen, thawed = getattr(Receipts, frozen_in), threading.Event(), threading.Event()

    def freeze(*arguments):
        monkeypatch.setattr(Receipts, frozen_in, real)
        frozen.set()
        thawed.wait(60)
        real(*arguments)

    monkeypatch.setattr(Receipts, frozen_in, freeze)
    (late := threading.Thread(target=bench.run, args=[message])).start()
    frozen.wait(60)
    lose_lease(bench, message)
    if action == "rollback":
        bench.client.rollback(plan_id)
    elif action == "terminate":
        bench.client.cancel(plan_id, terminate=True)
    task = finish(plan_id)
    thawed.set()
    late.join()
    assert (task.not_undone, main.count()) == ([], int(action == "go on"))


@pytest.mark.parametrize("from_start", [False, True])
def test_a_retry_does_not_apply_a_step_again_unless_it_was_undone(bench, finish, main, from_start):
    bench.fail("check")
    plan_id = finish(plan(stage("bump", BUMP, probe("check", reads=True)))).plan_id
    bench.client.retry(plan_id, from_start=from_start)
    assert (finish(plan_id).status, main.count()) == ("FAILED", 1)
    bench.client.rollback(plan_id, tenants=["t0"])
    assert (finish(plan_id).status, main.count()) == ("ROLLED_BACK", 0)
    bench.probes.clear()
    bench.client.retry(plan_id, tenants=["t0"])
    assert (finish(plan_id).status, main.count()) == ("COMPLETED", 1)


def test_a_step_is_applied_again_if_an_output_that_it_reads_has_changed(bench, finish, main):
    amounts = iter([1, 1, 10])
    bench.probes["amount"] = lambda _: next(amounts)
    bench.fail("check")
    add = sql(
        "UPDATE counter SET n = n + {{ steps.amount }} -- not random()",
        undo="UPDATE counter SET n = n - {{ steps.amount }}",
    )
    steps = [probe("amount", id="amount", reads=True), add, probe("check", reads=True)]
    plan_id = finish(plan(stage("add", *steps))).plan_id
    for total in (1, 11):
        bench.client.retry(plan_id)
        assert (finish(plan_id).status, main.count()) == ("FAILED", total)
    bench.client.rollback(plan_id)
    assert (finish(plan_id).not_undone, main.count()) == ([], 0)


def test_a_step_without_an_undo_is_listed_only_if_it_was_applied(bench, finish, main):
    steps = [sql(UP), sql("UPDATE counter SET nothing = 1")]
    task = finish(plan(stage("bump", *steps), on_failure="rollback"))
    assert (task.status, task.not_undone) == ("ROLLED_BACK", [f"bump: {UP}"])
    bench.client.retry(task.plan_id)
    finish(task.plan_id)
    assert main.count() == 1


def test_a_stages_rollback_steps_run_only_after_it_has_completed(bench, finish, main):
    bench.fail("check")
    task = finish(
        plan(stage("bump", sql(UP), probe("check", reads=True), rollback=[sql(DOWN)]), on_failure="rollback")
    )
    passed_over = "bump: its `rollback` steps were passed over, because it did not complete"
    assert (task.not_undone, main.count()) == ([passed_over, f"bump: {UP}"], 1)


@pytest.mark.parametrize("in_same_stage", [False, True])
def test_a_step_that_rollback_steps_took_back_is_applied_again_by_a_retry(bench, finish, main, in_same_stage):
    bench.fail("check")
    check, undone = probe("check", reads=True), {"rollback": [sql(DOWN)]}
    stages = [stage("bump", sql(UP), **undone), stage("check", check)]
    if in_same_stage:
        stages = [stage("bump", sql(UP), check, **undone, rollback_if="begun")]
    plan_id = bench.submit(plan(*stages, on_failure="rollback"))
    for _ in range(2):
        assert (finish(plan_id).not_undone, main.count()) == ([], 0)
        bench.client.retry(plan_id)
    bench.probes.clear()
    assert (finish(plan_id).status, main.count()) == ("COMPLETED", 1)


def test_a_blocked_lock_is_given_up_and_retried_without_a_worker(bench, finish, main):
    step = sql("ALTER TABLE counter ADD COLUMN plan text", lock_timeout="100ms")
    plan_id = bench.submit(plan(stage("add", step)))
    with closing(connect(main.url)) as report, report.cursor() as cursor:
        cursor.execute("BEGIN")
        cursor.execute("SELECT * FROM t0.counter")
        assert [bench.run(message) for message in bench.take()] == ["retrying"]
        assert main.count() == 0
    assert finish(plan_id).status == "COMPLETED"
    assert main.run("SELECT plan FROM t0.counter") == [(None,)]


def test_a_time_out_cancels_the_statement_before_the_task_fails(finish, main):
    task = finish(plan(stage("slow", sql(f"{UP}; {main.sleep(61)}", undo=DOWN), timeout=1)))
    assert (task.failure.code, task.not_undone) == ("STAGE_TIMEOUT", [])
    assert (main.running("sleep(61)"), main.count()) == ([], 0)


def test_a_terminate_cancels_the_statement_before_the_task_ends(bench, main):
    plan_id = bench.submit(plan(stage("slow", sql(f"{UP}; {main.sleep(62)}"))))
    (worker := threading.Thread(target=bench.drain)).start()
    until(lambda: main.running("sleep(62)"))
    bench.client.cancel(plan_id, terminate=True)
    until(lambda: bench.take() == [] and bench.task(plan_id).status == "CANCELLED")
    assert (main.running("sleep(62)"), main.count(), bench.task(plan_id).not_undone) == ([], 0, [])
    worker.join()


BATCH = "UPDATE items SET n = n + 1 WHERE id IN (SELECT * FROM (SELECT id FROM items WHERE n = 0 LIMIT 3) t)"


@pytest.fixture
def items(main):
    rows = ", ".join(f"({id}, 0)" for id in range(10))
    main.run("CREATE TABLE t0.items (id int PRIMARY KEY, n int)", f"INSERT INTO t0.items VALUES {rows}")
    return lambda: main.run("SELECT sum(n), max(n) FROM t0.items")[0]


def test_a_backfill_counts_every_row_once_although_its_worker_is_killed(
    bench, finish, main, items, at_commit
):
    steps = [sql(BATCH, repeat=True, id="fill"), sql("UPDATE counter SET n = {{ steps.fill.rowcount }}")]
    plan_id = bench.submit(plan(stage("fill", *steps)))
    at_commit(after=Killed.throw, state="applying")
    kill_worker(bench)
    assert (finish(plan_id).status, items(), main.count()) == ("COMPLETED", (10, 1), 10)


@pytest.mark.parametrize("tenants", [None, ["t0"]])
def test_a_backfill_shows_its_progress_stops_for_a_pause_and_goes_on_from_there(
    bench, finish, items, tenants
):
    plan_id = bench.submit(plan(stage("fill", probe("first"), sql(BATCH, repeat=True, pause="1m"))))
    bench.serve()
    bench.drain()
    assert "after 3 rows" in bench.task(plan_id).waiting_for
    bench.client.pause(plan_id, tenants=tenants)
    bench.wake()
    bench.drain()
    assert (bench.task(plan_id).status, items()) == ("PAUSED", (3, 1))
    bench.client.resume(plan_id, tenants=tenants)
    assert (finish(plan_id).status, items(), bench.ran()) == ("COMPLETED", (10, 1), ["first"])


@pytest.mark.parametrize("undo", ["UPDATE items SET n = 0", None])
def test_half_a_backfill_is_undone_or_listed(bench, finish, items, undo):
    plan_id = bench.submit(plan(stage("fill", sql(BATCH, repeat=True, pause="1m", undo=undo))))
    bench.drain()
    bench.client.cancel(plan_id)
    assert (finish(plan_id).status, items()) == ("CANCELLED", (3, 1))
    bench.client.rollback(plan_id)
    task = finish(plan_id)
    assert (len(task.not_undone), items()) == ((0, (0, 0)) if undo else (1, (3, 1)))


def test_an_undo_uses_the_outputs_of_the_run_that_applied_the_step(bench, finish, main):
    bench.fail("check")
    bump = sql(UP, undo="UPDATE counter SET n = {{ steps.old.rows[0].n }}")
    steps = [sql("SELECT n FROM counter", id="old", read_only=True), bump, probe("check", reads=True)]
    plan_id = finish(plan(stage("bump", *steps))).plan_id
    bench.client.retry(plan_id)
    assert (finish(plan_id).status, main.count()) == ("FAILED", 1)
    bench.client.rollback(plan_id)
    assert (finish(plan_id).not_undone, main.count()) == ([], 0)


def test_a_step_that_has_succeeded_is_undone_although_its_journal_is_lost(bench, finish, main):
    bump = sql(UP, undo="UPDATE counter SET n = {{ steps.old.rows[0].n }}")
    task = finish(plan(stage("bump", sql("SELECT n FROM counter", id="old", read_only=True), bump)))
    assert bench.redis.delete(f"executor:journal:{task.id}", f"executor:journal:{task.id}:index")
    bench.client.rollback(task.plan_id)
    assert (finish(task.plan_id).status, main.count()) == ("ROLLED_BACK", 0)


def test_a_step_whose_effect_may_have_gone_with_an_earlier_undo_is_not_taken_for_applied(bench, finish, main):
    bench.fail("check")
    steps = [
        sql("ALTER TABLE counter ADD COLUMN a int, ADD b int", undo="ALTER TABLE counter DROP a, DROP b"),
        sql("UPDATE counter SET a = 1 WHERE a IS NULL", repeat=True),
        sql("UPDATE counter SET b = 2"),
        probe("check", reads=True),
    ]
    plan_id = finish(plan(stage("fill", *steps), on_failure="rollback")).plan_id
    bench.probes.clear()
    bench.client.retry(plan_id)
    assert finish(plan_id).failure.code == "OUTCOME_UNKNOWN"
    bench.client.retry(plan_id)
    assert (finish(plan_id).status, main.run("SELECT a, b FROM t0.counter")) == ("COMPLETED", [(1, 2)])


def test_a_missing_receipt_is_never_taken_for_a_step_that_was_not_applied(bench, finish, main):
    bench.fail("check")
    plan_id = finish(plan(stage("bump", BUMP, probe("check", reads=True)))).plan_id
    main.run(f"DROP TABLE {'t0' if main.is_mysql else 'public'}.executor_receipts")
    bench.runner = bench.system.stage_runner()
    bench.client.retry(plan_id)
    assert (finish(plan_id).failure.code, main.count()) == ("NO_RECEIPT", 1)
    bench.client.rollback(plan_id)
    assert finish(plan_id).status == "ROLLBACK_FAILED"
    bench.client.rollback(plan_id, force=True)
    assert (finish(plan_id).not_undone, main.count()) == ([f"bump: {UP}"], 1)
