"""What is known of an `sql` step without a database. tests/servers/sql has the rest."""

import json
import socket
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from executor import BadInput, Client, InvalidPlan, Unreachable
from executor.databases import mysql
from executor.databases.script import parse
from executor.databases.session import SqlError
from executor.domain.source import Source
from executor.planfile.check import check
from executor.settings import Settings
from executor.settings.databases import Dialect
from executor.templates.quoting import Quoting
from executor.templates.render import render, verbatim
from tests.support.databases import sql
from tests.support.plans import plan, stage
from tests.support.processes import unused_port
from tests.support.waiting import until


@pytest.fixture
def settings():
    address = f"executor:hunter2@127.0.0.1:{unused_port()}/app"
    return {"databases": json.dumps({"main": f"postgresql://{address}", "maria": f"mysql://{address}"})}


def statements(text, dialect=Dialect.POSTGRES, **variables):
    return [each.text for each in parse(render(text, variables, Quoting.SQL), dialect).statements]


@pytest.mark.parametrize(
    "parts",
    [
        ["SELECT 'a;''b'", 'SELECT "c;""d"', "SELECT E'\\';'", "SELECT '\\'"],
        ["SELECT $a$ ; $$ ; $a$", "SELECT a$b$c", "PREPARE p AS SELECT $1"],
        ["SELECT 1 /* ; /* ; */ ; */ + 2", "SELECT t.end, (SELECT CASE WHEN true THEN 1 END)"],
        ["BEGIN", "SAVEPOINT s", "ROLLBACK TO SAVEPOINT s", "END"],
    ],
)
def test_postgres_text_is_split_only_between_statements(parts):
    assert statements(";\n-- it's; a comment\n".join(parts) + ";;") == parts


@pytest.mark.parametrize("dialect", Dialect)
@pytest.mark.parametrize("template", ["{{ v }}", "'{{ v }}'", '"x{{ v }}"', "1 /* {{ v }} */"])
@given(value=st.text("'\"`\\;$-/*#\n e{%", max_size=12))
def test_no_value_changes_where_statements_end(dialect, template, value):
    filled = ";".join(statements(f"SELECT {template}; SELECT 2", dialect, v=value))
    assert [each.text for each in parse(filled, dialect).statements][1:] == ["SELECT 2"]


@given(st.lists(st.sampled_from(["{", "}", "%", "#", "-", " ", "\n", "{% endraw %}", "{% raw %}", "{{"])))
def test_a_files_text_is_never_a_template(parts):
    assert render(verbatim(text := "".join(parts)), {}, Quoting.SQL) == text


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        (sql("{{ tenant.id }}"), "a statement cannot come from a template's value"),
        (sql("DROP TABLE tenant_{{ tenant.id }}"), "a value touches the text beside it"),
        (sql("SELECT E'\\{{ tenant.id }}'"), "cannot follow a backslash"),
        (sql("DO $$ BEGIN PERFORM {{ '$$' }}; END $$"), r"would end the \$\$ quotes"),
        (sql("DROP TABLE {{ ('x' * 64) | identifier }}"), "limit of 63 bytes"),
        (sql("DO $$ BEGIN EXECUTE $q$ SELECT '{{ tenant.id }}' $q$; END $$"), "may be run as SQL"),
        (sql("DO $$ BEGIN EXECUTE 'SELECT ''{{ tenant.id }}'''; END $$"), "may be run as SQL"),
        (sql("DO $$ BEGIN EXECUTE 'DROP TABLE ' || {{ tenant.id }}; END $$"), "may be run as SQL"),
        (sql("DO 'BEGIN PERFORM ''{{ tenant.id }}''; END'"), "may be run as SQL"),
        (sql("PREPARE s FROM 'SELECT {{ tenant.id }}'", database="maria"), "may be run as SQL"),
        (sql("SELECT 1", schema="x" * 64), "limit of 63 bytes"),
        (sql("SELECT 1;\nSELECT 'oops"), "line 2: the ' that begins here is never closed"),
        (sql("\\i other.sql"), "backslash command"),
        (sql("COPY users FROM stdin"), "COPY has no STDIN"),
        (sql("-- nothing"), "has no statement"),
        (sql("BEGIN; DELETE FROM users; ROLLBACK"), "only with a plain COMMIT"),
        (sql("BEGIN; DELETE FROM users"), "has no COMMIT"),
        (sql("BEGIN; SELECT 1; COMMIT; BEGIN; SELECT 2; COMMIT"), "a second transaction"),
        (sql("SELECT 1", undo="drop index concurrently i"), "undo: line 1 .* set `transaction: false`"),
        (sql("CREATE INDEX CONCURRENTLY ON users (id)", transaction=False), "give the index a name"),
        (sql("CALL a(); CALL b()", transaction=False, done_when="SELECT 1"), "`done_when` speaks of one"),
        (sql("SELECT 1", transaction=False, repeat=True), "need a transaction"),
        (sql("SELECT 1", read_only=True, undo="SELECT 2"), "does not go with `read_only`"),
        (sql("SELECT 1", schema=None), "schema: is empty"),
        (sql("SELECT 1", pause=1), "goes with `repeat`"),
        (sql(None), "give `sql` or `file`"),
        (sql("SELECT 1", file="a.sql"), "give `sql` or `file`, not both"),
        (sql(None, file="missing.sql"), "missing.sql: cannot be read"),
        (sql(None, file="{{ tenant.id }}.sql"), "without a template"),
        (sql("SELECT 1", database="mian"), "did you mean 'main'"),
        (sql("DROP TABLE users", database="maria", read_only=True), "may only read"),
        (sql("SELECT 1", database="maria", dbname="app"), "MySQL has no schemas"),
    ],
)
def test_a_fault_is_named_before_anything_runs(client, step, problem):
    with pytest.raises(InvalidPlan, match=problem):
        client.validate(plan(stage("migrate", step)))


def test_a_rollback_step_has_no_undo(client):
    with pytest.raises(InvalidPlan, match="nothing undoes a step of a rollback"):
        client.validate(plan(stage("migrate", rollback=[sql("SELECT 1", undo="SELECT 2")])))


def test_a_mysql_server_that_never_greets_is_given_up(monkeypatch):
    monkeypatch.setattr(mysql, "CONNECT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(SqlError, match="timed out"):
        mysql.MysqlSession(f"mysql://user@127.0.0.1:{silent.getsockname()[1]}/app", None)


def test_every_tenants_database_must_be_known(client):
    tenants = [{"id": "a", "shard": "main"}, {"id": "b", "shard": "gone"}]
    with pytest.raises(InvalidPlan, match=r"no database is named 'gone' .*\(for b\)"):
        client.validate(
            plan(stage("migrate", sql("SELECT 1", database="{{ tenant.shard }}")), tenants=tenants)
        )


def test_a_remote_caller_cannot_make_the_server_read_a_file(client):
    Path("private.sql").write_text("SELECT 1")
    with pytest.raises(InvalidPlan, match="only a local caller may name a file"):
        check(Source(plan(stage("migrate", sql(None, file="private.sql")))), {}, Settings.load(), dict)


def test_a_diff_shows_each_tenants_statements_from_a_file_beside_the_plan(client):
    Path("deploy").mkdir()
    Path("deploy/up.sql").write_text("UPDATE grid SET cells = '{{1}}';\n")
    steps = [sql(None, file="up.sql"), sql("UPDATE t SET a = {{ tenant.id }}", database="maria")]
    Path("deploy/plan.yaml").write_text(yaml.safe_dump(plan(stage("migrate", *steps), tenants=["o'\\"])))
    assert [(change.target, change.new) for change in client.diff("deploy/plan.yaml").tenants[0].changes] == [
        ("main/o'\\", "UPDATE grid SET cells = '{{1}}'"),
        ("maria/o'\\", "UPDATE t SET a = 'o''\\\\'"),
    ]


@pytest.mark.parametrize("database", ["main", "maria"])
def test_a_database_that_is_down_fails_cleanly_and_its_password_is_never_shown(bench, database):
    spec = plan(
        stage("migrate", sql("SELECT 1", database=database)), retry={"max_retries": 0}, on_failure="rollback"
    )
    task = bench.task(bench.ended(spec))
    assert (task.failure.code, task.status, task.not_undone) == ("08001", "ROLLED_BACK", [])
    (finding,) = [finding for finding in bench.client.doctor() if finding.check == f"database {database}"]
    assert finding.status == "fault"
    assert "hunter2" not in task.failure.message + finding.message + repr(bench.system.settings)


@pytest.mark.parametrize(
    "url",
    ["postgresql://u:hun@ter2@db/app", "mysql://u:hun/ter2@db/app", "postgresql://u:ter2?@db", "db/ter2"],
)
def test_a_url_that_would_be_misread_is_refused_without_its_password(monkeypatch, url):
    monkeypatch.setenv("EXECUTOR_DATABASES__MAIN", url)
    with pytest.raises(BadInput, match=r"databases\.main") as refusal:
        Client()
    assert "ter2" not in str(refusal.value)


def test_validate_and_submit_name_what_no_running_worker_has(client, start_worker, caplog):
    steps = [sql("SELECT {{ secret('HAS') }}, {{ secret('LACKS') }}"), sql("SELECT 1", database="maria")]
    spec = plan(stage("migrate", *({**step, "read_only": True} for step in steps)))
    assert client.validate(spec).warnings == []
    only_main = json.dumps({"main": Settings.load().databases["main"].url})
    start_worker(env={"EXECUTOR_DATABASES": only_main, "EXECUTOR_SECRET_HAS": "value"})
    warnings = until(lambda: client.validate(spec).warnings)
    assert [warning.partition(",")[0] for warning in warnings] == [
        "no running worker has the database 'maria' in its settings",
        "no running worker has EXECUTOR_SECRET_LACKS",
    ]
    client.submit(spec, hold=True)
    assert all(warning in caplog.text for warning in warnings)


def test_an_outage_while_the_workers_names_are_read_is_not_blamed_on_the_plan(client, redis_server):
    client.plans()
    redis_server.kill()
    with pytest.raises(Unreachable):
        client.submit(plan(stage("migrate", sql("SELECT 1", database="theirs"))))


@pytest.mark.parametrize("order", [1, -1])
def test_a_url_in_a_variable_keeps_the_databases_other_settings(monkeypatch, order):
    Path("executor.toml").write_text('databases = {a = {receipts_schema = "ops"}, b = "mysql://b/app"}')
    variables = {"A": "postgresql://a/app", "A__MAX_CONNECTIONS": "3", "B__MAX_CONNECTIONS": "4"}
    for name, value in list(variables.items())[::order]:
        monkeypatch.setenv(f"EXECUTOR_DATABASES__{name}", value)
    assert [tuple(database.model_dump().values()) for database in Settings.load().databases.values()] == [
        ("postgresql://a/app", 3, "ops"),
        ("mysql://b/app", 4, None),
    ]
