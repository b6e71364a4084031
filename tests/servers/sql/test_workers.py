"""Real workers that are killed or frozen in a statement, and the connections that they share."""

import pytest

from tests.support.databases import query, sql
from tests.support.plans import plan, stage
from tests.support.waiting import until

every_server = pytest.mark.parametrize("server", ["postgres", "pgbouncer", "mariadb"])
UP = "UPDATE counter SET n = n + 1"


@pytest.fixture
def lease():
    return 2


@every_server
@pytest.mark.parametrize("signal", ["SIGKILL", "SIGSTOP"])
def test_a_lost_workers_statement_is_ended_before_its_tenant_is_undone(client, start_worker, main, signal):
    worker = start_worker()
    steps = [sql(f"{UP}; {main.sleep(63)}", undo="UPDATE counter SET n = n - 1")]
    plan_id = client.submit(plan(stage("slow", *steps))).id
    until(lambda: main.running("sleep(63)"))
    worker.kill(signal)
    client.rollback(plan_id)
    start_worker()
    ended = client.wait(plan_id, timeout=40)
    assert (ended.status, ended.not_undone, main.running("sleep(63)")) == ("ROLLED_BACK", 0, [])
    assert main.count() == 0


@pytest.mark.parametrize("server", ["postgres", "pgbouncer"])
def test_a_killed_workers_index_build_is_waited_out(client, start_worker, main):
    main.run(
        "CREATE SEQUENCE builds",
        """CREATE FUNCTION open() RETURNS bool VOLATILE LANGUAGE sql
           AS $$ SELECT is_called FROM public.builds $$""",
        """CREATE FUNCTION slow(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
           AS $$ BEGIN WHILE NOT public.open() LOOP PERFORM pg_sleep(0.05); END LOOP; RETURN n; END $$""",
    )
    worker = start_worker()
    step = sql("CREATE INDEX CONCURRENTLY by_n ON counter (public.slow(n))", transaction=False)
    plan_id = client.submit(plan(stage("index", step))).id
    (first,) = until(
        lambda: (
            main.run("SELECT to_regclass('t0.by_n')::oid")[0][0]
            and main.run("SELECT 't0.by_n'::regclass::oid")
        )
    )
    worker.kill()
    start_worker()
    until(lambda: "an earlier session" in (client.tasks(plan_id)[0].waiting_for or ""))
    main.run("SELECT nextval('builds')")
    assert client.wait(plan_id, timeout=40).status == "COMPLETED"
    assert main.run(
        "SELECT indexrelid, indisvalid FROM pg_index WHERE indrelid = 't0.counter'::regclass"
    ) == [(*first, True)]


@pytest.mark.parametrize("pool", ["prefork", "threads"])
def test_a_terminate_cancels_the_statement_on_the_other_pools(client, start_worker, main):
    start_worker()
    plan_id = client.submit(plan(stage("slow", sql(f"{UP}; {main.sleep(64)}")))).id
    until(lambda: main.running("sleep(64)"))
    client.cancel(plan_id, terminate=True)
    ended = client.wait(plan_id, timeout=40)
    assert (ended.status, ended.not_undone, main.running("sleep(64)"), main.count()) == (
        "CANCELLED",
        0,
        [],
        0,
    )


@pytest.mark.parametrize("database_settings", [{"max_connections": 4}])
def test_all_the_workers_together_keep_to_max_connections_and_reuse_them(client, start_worker, main):
    main.run("CREATE TABLE seen (pid int, sessions int)")
    start_worker(concurrency=16), start_worker(concurrency=16)
    ours = "FROM pg_stat_activity WHERE application_name LIKE 'executor %' AND datname = current_database()"
    step = {"type": "sql", "database": "main"}
    step["sql"] = f"SELECT pg_sleep(0.1); INSERT INTO seen SELECT pg_backend_pid(), count(*) {ours}"
    assert client.run(plan(stage("count", step), tenants=60, max_concurrency=30)).status == "COMPLETED"
    ((most, connections),) = main.run("SELECT max(sessions), count(DISTINCT pid) FROM seen")
    assert 2 <= most <= 4
    assert connections < 60
    until(lambda: query(main.url, f"SELECT count(*) {ours.replace('executor %', 'executor%')}") == [(0,)])


def test_a_schedule_reads_its_tenants_at_each_firing(client, start_worker, main):
    main.run("CREATE TABLE customers AS SELECT 't0' AS id")
    start_worker()
    tenants = {"database": "main", "sql": "SELECT id FROM customers"}
    client.schedules.add(
        {"name": "nightly", "cron": "@yearly", "plan": plan(stage("bump", sql(UP)), tenants=tenants)}
    )
    for counts in ([1, 0], [2, 1]):
        client.schedules.trigger("nightly", wait=True)
        assert [main.count("t0"), main.count("t1")] == counts
        main.run("INSERT INTO customers VALUES ('t1')")
