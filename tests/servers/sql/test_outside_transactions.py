"""Concurrent index builds, MySQL's DDL, and other statements that no transaction can contain."""

import threading
from contextlib import closing

import pytest

from executor.steps.sql.receipts import Receipts
from tests.support.bench import Killed, probe
from tests.support.databases import connect, query, sql
from tests.support.plans import event_types, plan, stage
from tests.support.waiting import until

every_server = pytest.mark.parametrize("server", ["postgres", "pgbouncer", "mariadb"])
on_postgres = pytest.mark.parametrize("server", ["postgres", "pgbouncer"])

BUILD = "CREATE UNIQUE INDEX CONCURRENTLY IF NOT EXISTS by_n ON counter (n)"
INDEX = sql(BUILD, undo="DROP INDEX CONCURRENTLY by_n", transaction=False)
ADD = sql(
    "ALTER TABLE counter ADD COLUMN plan text", undo="ALTER TABLE counter DROP COLUMN plan", transaction=False
)
HAS_COLUMN = (
    "SELECT 1 FROM information_schema.columns "
    "WHERE table_schema = {{ tenant.id }} AND table_name = 'counter' AND column_name = 'plan'"
)


def indexes(main):
    named = "SELECT indexrelid::regclass::text, indisvalid FROM pg_index"
    return main.run(f"{named} WHERE indexrelid::regclass::text LIKE '%by_n' ORDER BY 1")


def has_column(main):
    return bool(main.run(HAS_COLUMN.replace("{{ tenant.id }}", "'t0'")))


@pytest.fixture
def kill(bench, monkeypatch):
    """A function that runs the next stage, and kills its worker just before or after its statement."""
    real = Receipts.commit

    def kill(moment):
        begun = []

        def commit(self, key, receipt):
            if begun:
                raise Killed
            real(self, key, receipt)
            if receipt.begun:
                begun.append(key)
                if moment == "before":
                    raise Killed

        monkeypatch.setattr(Receipts, "commit", commit)
        (message,) = bench.take()
        with pytest.raises(Killed):
            bench.run(message)
        monkeypatch.setattr(Receipts, "commit", real)
        bench.expire_lease(message)
        bench.system.backlog.recover()

    return kill


@on_postgres
def test_an_index_is_built_and_dropped_in_its_own_schema_and_no_setting_stays_behind(bench, finish, main):
    main.run("CREATE TABLE public.counter (n int)")
    plan_id = finish(plan(stage("index", INDEX), tenants=2)).plan_id
    assert indexes(main) == [("t0.by_n", True), ("t1.by_n", True)]
    assert {query(main.workers_url, "SELECT current_schema()::text")[0] for _ in range(5)} == {("public",)}
    bench.client.rollback(plan_id)
    assert (finish(plan_id).not_undone, indexes(main)) == ([], [])


@on_postgres
def test_a_failed_build_leaves_no_invalid_index(finish, main):
    main.run("INSERT INTO t0.counter VALUES (0)")
    task = finish(plan(stage("index", INDEX)))
    assert (task.failure.code, indexes(main)) == ("23505", [])


@on_postgres
def test_an_invalid_index_is_rebuilt_and_not_taken_for_done(finish, main):
    main.run("INSERT INTO t0.counter VALUES (0, 'twin')")
    with pytest.raises(Exception, match="could not create"):
        main.run("SET search_path = t0", BUILD)
    main.run("DELETE FROM t0.counter WHERE note = 'twin'")
    assert indexes(main) == [("t0.by_n", False)]
    assert (finish(plan(stage("index", INDEX))).status, indexes(main)) == ("COMPLETED", [("t0.by_n", True)])


def test_an_index_that_was_there_before_is_an_error_and_is_not_dropped(finish, main):
    main.run("CREATE INDEX by_n ON t0.counter (n)")
    step = {**INDEX, "sql": BUILD.replace("IF NOT EXISTS ", "")}
    task = finish(plan(stage("index", step), on_failure="rollback"))
    assert (task.failure.code, task.not_undone, indexes(main)) == ("42P07", [], [("t0.by_n", True)])


@on_postgres
@pytest.mark.parametrize("action", ["finish", "terminate"])
def test_a_build_waits_for_old_transactions_until_it_is_terminated(bench, finish, main, action):
    plan_id = bench.submit(plan(stage("index", INDEX)))
    with closing(connect(main.url)) as application:
        application.execute("BEGIN; UPDATE t0.counter SET note = 'slow'")
        (worker := threading.Thread(target=bench.drain)).start()
        waited = "SELECT 1 FROM pg_stat_activity WHERE query ~ '^CREATE' AND now() - query_start > '2.5s'"
        until(lambda: main.run(waited) if action == "finish" else indexes(main))
        if action == "terminate":
            bench.client.cancel(plan_id, terminate=True)
            bench.take()
            until(lambda: not main.running("CREATE UNIQUE"))
    worker.join()
    finish(plan_id)
    assert indexes(main) == ([("t0.by_n", True)] if action == "finish" else [])
    assert "TaskStepRetryScheduled" not in event_types(bench.client, plan_id)


@on_postgres
@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("rollback", [False, True])
def test_an_interrupted_build_is_judged_by_its_index(bench, finish, main, kill, moment, rollback):
    plan_id = bench.submit(plan(stage("index", {**INDEX, "sql": BUILD.replace("IF NOT EXISTS ", "")})))
    kill(moment)
    if rollback:
        bench.client.rollback(plan_id)
    task = finish(plan_id)
    assert (task.failure, task.not_undone) == (None, [])
    assert indexes(main) == ([] if rollback else [("t0.by_n", True)])


@every_server
@pytest.mark.parametrize("moment", ["before", "after"])
def test_done_when_settles_an_interrupted_statement_and_its_undo(bench, finish, main, kill, moment):
    plan_id = bench.submit(plan(stage("add", {**ADD, "done_when": HAS_COLUMN})))
    kill(moment)
    assert (finish(plan_id).status, has_column(main)) == ("COMPLETED", True)
    bench.client.rollback(plan_id)
    kill(moment)
    task = finish(plan_id)
    assert (task.status, task.not_undone, has_column(main)) == ("ROLLED_BACK", [], False)


@every_server
def test_without_done_when_the_outcome_is_unknown_and_only_a_person_repeats_it(bench, finish, main, kill):
    # MySQL's DDL runs outside a transaction whatever the step says.
    plan_id = bench.submit(plan(stage("add", {**ADD, "transaction": main.is_mysql})))
    kill("before")
    assert (finish(plan_id).failure.code, has_column(main)) == ("OUTCOME_UNKNOWN", False)
    bench.client.retry(plan_id)
    assert (finish(plan_id).status, has_column(main)) == ("COMPLETED", True)


@every_server
def test_a_statement_with_an_unknown_outcome_is_listed_and_not_undone(bench, finish, main, kill):
    plan_id = bench.submit(plan(stage("add", ADD), on_failure="rollback"))
    kill("after")
    (left,) = finish(plan_id).not_undone
    assert ("outcome is unknown" in left, has_column(main)) == (True, True)


@every_server
def test_a_retry_goes_on_after_the_statements_that_took_effect_with_the_scripts_settings(bench, finish, main):
    setting, read = (
        ("SET @step = 5", "@step")
        if main.is_mysql
        else ("SET my.step = 5", "current_setting('my.step')::int")
    )
    script = f"""{setting};
        UPDATE counter SET n = n + 1;
        BEGIN; UPDATE counter SET n = n + {read}, plan = 'x'; COMMIT"""
    plan_id = finish(
        plan(stage("set", sql(script, transaction=False, undo="UPDATE counter SET n = 0")))
    ).plan_id
    bench.client.rollback(plan_id, tenants=["t0"])
    (left,) = finish(plan_id).not_undone
    assert ("applied in part, up to line 3" in left, main.count()) == (True, 1)
    main.run("ALTER TABLE t0.counter ADD COLUMN plan text")
    bench.client.retry(plan_id, tenants=["t0"])
    assert (finish(plan_id).status, main.count()) == ("COMPLETED", 6)


@every_server
def test_a_statement_that_the_server_refused_leaves_nothing_to_undo(finish, main):
    main.run("ALTER TABLE t0.counter ADD COLUMN plan text")
    task = finish(plan(stage("add", ADD), on_failure="rollback"))
    assert (task.status, task.not_undone, has_column(main)) == ("ROLLED_BACK", [], True)


def test_an_index_that_went_with_its_column_is_built_again_by_a_retry(bench, finish, main):
    bench.fail("check")
    build = sql("CREATE INDEX CONCURRENTLY by_n ON counter (plan)", transaction=False)
    plan_id = finish(
        plan(stage("add", ADD, build, probe("check", reads=True)), on_failure="rollback")
    ).plan_id
    assert indexes(main) == []
    bench.probes.clear()
    bench.client.retry(plan_id)
    assert (finish(plan_id).status, indexes(main)) == ("COMPLETED", [("t0.by_n", True)])


def test_other_rollback_steps_do_not_stand_in_for_an_undo_that_is_passed_over(bench, finish, main, kill):
    plan_id = bench.submit(plan(stage("add", ADD, rollback=[probe("notify")]), on_failure="rollback"))
    kill("after")
    assert (len(finish(plan_id).not_undone), has_column(main)) == (1, True)


def test_a_retry_repeats_an_interrupted_statement_only_after_a_person_was_told(bench, finish, main, kill):
    plan_id = bench.submit(plan(stage("bump", sql("UPDATE counter SET n = n + 1", transaction=False))))
    kill("after")
    bench.client.cancel(plan_id, tenants=["t0"], terminate=True)
    assert finish(plan_id).status == "CANCELLED"
    bench.client.retry(plan_id, tenants=["t0"])
    assert (finish(plan_id).failure.code, main.count()) == ("OUTCOME_UNKNOWN", 1)
    main.run("UPDATE executor_receipts SET state = 'applied' WHERE begun = 1")
    bench.client.retry(plan_id)
    assert (finish(plan_id).status, main.count()) == ("COMPLETED", 1)


@pytest.mark.parametrize(
    ("server", "statement", "done_when"),
    [
        ("mariadb", "DROP TABLE counter, missing", None),
        ("postgres", "DO $$ BEGIN DROP TABLE counter; COMMIT; PERFORM 1 / 0; END $$", "SELECT false"),
    ],
)
def test_a_statement_that_can_fail_half_done_is_listed(finish, statement, done_when):
    step = sql(statement, transaction=False, done_when=done_when, undo="SELECT 1")
    assert len(finish(plan(stage("drop", step), on_failure="rollback")).not_undone) == 1
