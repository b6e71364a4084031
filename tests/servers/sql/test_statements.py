"""What a step's statements do on a real server, and what comes back."""

from pathlib import Path

import pytest
import yaml

from executor import InvalidPlan
from executor.ledger.connection_slots import ConnectionSlots
from tests.support.databases import new_database, query, sql, value
from tests.support.plans import QUICK_RETRY, plan, stage

every_server = pytest.mark.parametrize("server", ["postgres", "pgbouncer", "mariadb"])
on_postgres = pytest.mark.parametrize("server", ["postgres", "pgbouncer"])
on_mariadb = pytest.mark.parametrize("server", ["mariadb"])

AWKWARD = ["o'; DROP TABLE counter; --", "back\\slash\\'", '"; `x` $$ %s {{ 7 }}', "/* é 漢 😀\n", "-1"]


def notes(main):
    return [note for (note,) in main.run("SELECT note FROM t0.counter WHERE n > 0 ORDER BY n")]


@every_server
@pytest.mark.parametrize("written", ["{{ VALUE }}", "'{{ VALUE }}'", "{{ VALUE | safe }}"])
def test_a_value_stays_one_literal_in_or_out_of_quotes(finish, main, written):
    steps = [
        sql(f"INSERT INTO counter VALUES ({at + 1}, {written.replace('VALUE', f'tenant.notes[{at}]')})")
        for at in range(len(AWKWARD))
    ]
    task = finish(plan(stage("insert", *steps), tenants=[{"id": "t0", "notes": AWKWARD}]))
    assert (task.status, notes(main)) == ("COMPLETED", AWKWARD)


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO counter VALUES (1, E'{{ tenant.note }}')",
        "INSERT INTO counter VALUES (1, $text${{ tenant.note }}$text$)",
        "DO $body$ BEGIN INSERT INTO counter VALUES (1, {{ tenant.note }}); END $body$",
        "DO $body$ BEGIN INSERT INTO counter VALUES (1, '{{ tenant.note }}'); END $body$",
        "DO $b$ BEGIN EXECUTE format('INSERT INTO counter VALUES (1, %L)', {{ tenant.note }}); END $b$",
        "INSERT INTO counter VALUES (1, {{ tenant.note }}) -- {{ tenant.note }}",
    ],
)
def test_a_value_stays_text_in_every_kind_of_quotes(finish, main, statement):
    note = "\n".join(AWKWARD)
    task = finish(plan(stage("insert", sql(statement)), tenants=[{"id": "t0", "note": note}]))
    assert (task.status, notes(main)) == ("COMPLETED", [note])


@every_server
def test_an_identifier_stays_one_name(finish, main):
    name = 'a"b`c; DROP TABLE counter'
    step = sql("ALTER TABLE counter ADD COLUMN {{ tenant.column | identifier }} int")
    assert finish(plan(stage("add", step), tenants=[{"id": "t0", "column": name}])).status == "COMPLETED"
    assert (name,) in main.run("SELECT column_name FROM information_schema.columns WHERE table_schema = 't0'")


@every_server
def test_numbers_booleans_null_and_lists_keep_their_types(finish, main):
    text = (
        "UPDATE counter SET n = 10 -{{ vars.n }}, note = {{ vars.nothing }} "
        "WHERE {{ vars.yes }} AND n IN ({{ vars.ns }})"
    )
    finish(plan(stage("set", sql(text)), vars={"n": -3, "nothing": None, "yes": True, "ns": [0, 5]}))
    assert main.run("SELECT n, note FROM t0.counter") == [(13, None)]


@on_postgres
def test_a_file_runs_as_it_does_in_psql(bench, finish, main):
    Path("change.sql").write_bytes(
        "\ufeff"
        """-- A comment; with a semicolon.
BEGIN;
CREATE TABLE grid (cells int[] DEFAULT '{{1,2},{3,4}}', label text DEFAULT '100% {% endraw %} {# x #}');
CREATE FUNCTION bump() RETURNS void LANGUAGE plpgsql AS $$ BEGIN UPDATE counter SET n = n + 1; END; $$;
CREATE FUNCTION sign_of(x int) RETURNS int BEGIN ATOMIC SELECT CASE WHEN x < 0 THEN -1 ELSE 1 END; END;
CREATE RULE twice AS ON INSERT TO grid DO ALSO (SELECT bump(); SELECT bump());
/* nested /* comments; */ too; */ INSERT INTO grid DEFAULT VALUES;
COMMIT;
""".replace("\n", "\r\n").encode()
    )
    step = {"type": "sql", "database": "main", "schema": "t0", "file": "change.sql"}
    Path("plan.yaml").write_text(yaml.safe_dump(plan(stage("change", step))))
    plan_id = bench.client.submit("plan.yaml").id
    Path("change.sql").unlink()
    assert finish(plan_id).status == "COMPLETED"
    assert main.run("SELECT * FROM t0.grid") == [([[1, 2], [3, 4]], "100% {% endraw %} {# x #}")]
    assert main.count() == 2


@on_mariadb
def test_a_script_runs_as_it_does_in_the_mysql_client(finish, main):
    script = """# A comment; with a semicolon.
        DELIMITER $$
        CREATE PROCEDURE bump() BEGIN UPDATE counter SET n = n + 1; UPDATE counter SET note = "5%\\";"; END$$
        DELIMITER ;
        CALL bump();
        /*!50000 UPDATE counter SET n = n--1 */;
    """
    assert finish(plan(stage("change", sql(script)))).status == "COMPLETED"
    assert main.run("SELECT n, note FROM t0.counter") == [(2, '5%";')]


@every_server
def test_a_missing_schema_is_an_error_and_leaves_nothing_to_undo(finish, main):
    main.run("CREATE TABLE counter (n int)", "INSERT INTO counter VALUES (0)")
    step = sql("UPDATE counter SET n = 1", **({} if main.is_mysql else {"search_path": "public"}))
    task = finish(plan(stage("set", step), tenants=["nobody"], on_failure="rollback"))
    assert (task.failure.code, task.not_undone) == ("42000" if main.is_mysql else "3F000", [])
    assert "nobody" in task.failure.message
    assert value(main.url, "SELECT n FROM counter") == 0


def test_each_tenant_may_have_a_database_of_its_own(finish, postgres_server):
    urls = [new_database(postgres_server) for _ in range(2)]
    step = {"type": "sql", "database": "main", "dbname": "{{ tenant.id }}", "sql": "CREATE TABLE fresh ()"}
    finish(plan(stage("create", step), tenants=[url.rpartition("/")[2] for url in urls]))
    assert [value(url, "SELECT count(*) FROM fresh, executor_receipts") for url in urls] == [0, 0]
    task = finish(plan(stage("create", step), tenants=["host=elsewhere"]))
    assert (task.failure.code, task.not_undone) == ("3D000", [])


@pytest.mark.parametrize("database_settings", [{"max_connections": 2}])
def test_an_idle_session_gives_its_slot_to_another_tenants_database(bench, postgres_server):
    slots = ConnectionSlots(bench.system.connection, 60)
    names = [new_database(postgres_server).rpartition("/")[2] for _ in range(2)]
    step = {"type": "sql", "database": "main", "dbname": "{{ tenant.id }}", "sql": "SELECT 1"}
    bench.ended(plan(stage("select", step), tenants=names[:1]))
    assert slots.take(bench.system.settings.databases["main"].server, 2)
    assert bench.status(bench.ended(plan(stage("select", step), tenants=names[1:]))) == "COMPLETED"


@on_postgres
def test_one_tenants_session_settings_never_reach_another(finish, main):
    main.run(
        "CREATE FUNCTION spoil() RETURNS text RETURN set_config('default_transaction_read_only', 'on', false)"
    )
    script = "CREATE TABLE pg_temp.counter AS SELECT 5 AS n; SELECT public.spoil()"
    assert finish(plan(stage("spoil", sql(script)), tenants=2)).status == "COMPLETED"
    finish(plan(stage("set", sql("UPDATE counter SET n = 1")), tenants=2))
    assert (main.count("t0"), main.count("t1")) == (1, 1)
    for _ in range(5):
        seen = "SELECT current_setting('default_transaction_read_only'), current_schema()::text"
        assert query(main.workers_url, seen) == [("off", "public")]


@on_mariadb
def test_one_steps_session_never_reaches_the_next_in_mariadb(finish, main):
    spoil = sql("/*!40014 SET FOREIGN_KEY_CHECKS=0 */; USE t1; LOCK TABLES counter WRITE; UNLOCK TABLES")
    task = finish(plan(stage("set", spoil, sql("UPDATE counter SET n = 5 + @@foreign_key_checks"))))
    assert (task.status, main.count("t0"), main.count("t1")) == ("COMPLETED", 6, 0)


@every_server
def test_a_backfill_whose_last_statement_counts_no_rows_is_refused(finish, main):
    last = "SET @done = 1" if main.is_mysql else "SET LOCAL work_mem = '8MB'"
    task = finish(plan(stage("fill", sql(f"UPDATE counter SET n = 1; {last}", repeat=True))))
    assert (task.failure.code, main.count()) == ("INVALID_STEP", 0)


@every_server
def test_later_steps_read_the_rows_and_the_rowcount(finish, main):
    steps = [
        sql("UPDATE counter SET n = 0", id="touched"),
        sql(
            "SELECT n + 7 AS n, 1.50 AS price, DATE '2020-01-02' AS day FROM counter",
            id="read",
            read_only=True,
        ),
        sql("UPDATE counter SET n = {{ steps.touched.rowcount }}, note = {{ steps.read.rows[0] }}"),
    ]
    finish(plan(stage("copy", *steps)))
    assert main.run("SELECT n, note FROM t0.counter") == [(1, '{"n":7,"price":"1.50","day":"2020-01-02"}')]


@every_server
def test_an_unexpected_result_rolls_the_statement_back(finish, main):
    task = finish(plan(stage("set", sql("UPDATE counter SET n = 1", expect={"rowcount": 2}))))
    assert (task.failure.code, task.failure.message) == ("MISMATCH", "rowcount is 1, expected 2")
    assert main.count() == 0


def test_rows_too_large_to_keep_fail_only_a_step_that_reads_them(finish, main):
    large = "UPDATE counter SET n = n + 1; SELECT repeat('x', 1000) FROM generate_series(1, 5000)"
    assert finish(plan(stage("large", sql(large)))).status == "COMPLETED"
    assert finish(plan(stage("large", sql(large, id="rows")))).failure.code == "BAD_OUTPUT"
    assert main.count() == 1


@every_server
def test_a_read_only_step_cannot_write(finish, main):
    task = finish(plan(preflight=[sql("UPDATE counter SET n = 1", read_only=True)]))
    assert (task.status, task.failure.code, main.count()) == ("VALIDATION_FAILED", "25006", 0)


def test_an_error_has_the_sqlstate_the_line_and_the_servers_detail(finish, main):
    main.run("ALTER TABLE t0.counter ADD PRIMARY KEY (n)")
    task = finish(
        plan(stage("insert", sql("UPDATE counter SET note = 'x';\n\nINSERT INTO counter VALUES (0)")))
    )
    assert task.failure.code == "23505"
    assert task.failure.message == (
        'line 3: duplicate key value violates unique constraint "counter_pkey"\n'
        "Detail: Key (n)=(0) already exists."
    )
    assert main.run("SELECT note FROM t0.counter") == [(None,)]


@on_mariadb
def test_an_error_of_mariadb_has_the_sqlstate_and_its_number(finish):
    failure = finish(plan(stage("set", sql("UPDATE counter SET nothing = 1")))).failure
    assert (failure.code, failure.message[-12:]) == ("42S22", "(error 1054)")


@pytest.mark.parametrize("code", ["40001", "40P01", "08006"])
def test_conflicts_and_connection_faults_are_retried(finish, main, code):
    main.run("CREATE SEQUENCE t0.tries")
    script = f"""UPDATE counter SET n = n + 1;
        DO $$ BEGIN IF nextval('tries') < 3 THEN RAISE SQLSTATE '{code}'; END IF; END $$"""
    task = finish(plan(stage("set", sql(script)), retry=QUICK_RETRY))
    assert (task.status, main.count()) == ("COMPLETED", 1)


def test_a_secret_that_the_server_quotes_is_masked(bench, finish, monkeypatch):
    monkeypatch.setenv("EXECUTOR_SECRET_KEY", "it's a back\\slash")
    bench.runner = bench.system.stage_runner()
    failure = finish(plan(stage("set", sql("ALTER TABLE {{ secret('KEY') }}")))).failure
    assert (failure.code, "slash" in failure.message) == ("42601", False)
    step = sql("UPDATE counter SET note = 'this part is nearly' || {{ secret('KEY') }}")
    bench.client.rollback(plan_id := finish(plan(stage("set", step))).plan_id)
    assert "it'" not in finish(plan_id).not_undone[0]


@every_server
def test_tenants_come_from_a_query_that_cannot_write(client, main):
    main.run(
        "CREATE TABLE customers (slug text, shardName text)",
        "INSERT INTO customers VALUES ('a', 'x'), ('b', 'y')",
    )

    def tenants(text, **keys):
        return client.validate(
            plan(tenants={"database": "main", "sql": text, **keys}, vars={"no": "a'"})
        ).tenants

    assert tenants("SELECT slug FROM customers WHERE slug <> {{ vars.no }} ORDER BY 1") == [
        {"id": "a"},
        {"id": "b"},
    ]
    assert tenants("SELECT slug, shardName AS shard FROM customers ORDER BY 1", id="slug")[1]["shard"] == "y"
    for text, problem in {
        "DELETE FROM customers RETURNING slug": "25006",
        "SELECT slug FROM customers WHERE false": "there are no tenants",
        "SELECT slug AS id, shardName AS id FROM customers": "two columns are named id",
    }.items():
        with pytest.raises(InvalidPlan, match=problem):
            tenants(text)
    assert value(main.url, "SELECT count(*) FROM customers") == 2


@every_server
def test_doctor_reaches_each_database(client, main):
    (finding,) = [finding for finding in client.doctor() if finding.check == "database main"]
    assert (finding.status, finding.message.split()[0]) == (
        "ok",
        "MariaDB" if main.is_mysql else "PostgreSQL",
    )
