"""Compares a migration of many PostgreSQL schemas with a plain psycopg loop at the same concurrency."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from secrets import token_hex

import psycopg

from benchmarks import rollout
from benchmarks.figures import Figures, interleave, ratios, require, row, scaled, table, timed
from examples.postgres import Postgres, postgres
from executor import Client

ROUNDS = 2
_SCHEMAS = 1000
# This is a plan's default.
_CONCURRENCY = 10
_ADD = "ALTER TABLE users ADD COLUMN email_key text"
_FILL = (
    "UPDATE users SET email_key = lower(email) "
    "WHERE id IN (SELECT id FROM users WHERE email_key IS NULL LIMIT 1000)"
)
_INDEX = "CREATE UNIQUE INDEX CONCURRENTLY users_email_key ON users (email_key)"
# Each migration's statements, and the rows in each schema. Executor's cost is the same for each stage, so its
# share of the time depends on these.
_MIGRATIONS = [([_ADD], 2000), ([_ADD, _FILL, _INDEX], 2000), ([_ADD, _FILL, _INDEX], 20_000)]
# For a migration's last statement, a query with a row for each schema that has the change.
_CHANGED = {
    _ADD: "SELECT FROM pg_attribute WHERE attname = 'email_key'",
    _INDEX: "SELECT FROM pg_index WHERE indisvalid AND indexrelid::regclass::text ~ 'users_email_key'",
}

Migrate = Callable[[Postgres, str, Sequence[str], Sequence[str]], float]


def measure(rounds: int, scale: float) -> None:
    schemas = [f"shop_{number}" for number in range(scaled(_SCHEMAS, scale))]
    for statements, rows in _MIGRATIONS:
        with postgres() as server:
            _fill_template(server, schemas, rows)
            os.environ["EXECUTOR_DATABASES__MAIN"] = server.url()
            on_a_copy = partial(_on_a_copy, server, schemas, statements)
            sides = {"Executor": partial(on_a_copy, _executor), "psycopg": partial(on_a_copy, _plain)}
            taken = interleave(rounds, sides)
        what = "A column, a backfill and an index" if _FILL in statements else "A column"
        table(f"{what}, in {len(schemas):,} schemas of {rows:,} rows", taken)
        slower = ratios(taken["Executor"]["seconds"], taken["psycopg"]["seconds"])
        row("time over psycopg's", slower, target="1.5 or less")


def _fill_template(server: Postgres, schemas: Sequence[str], rows: int) -> None:
    with psycopg.connect(server.url("template1"), autocommit=True) as template:
        for schema in schemas:
            template.execute(
                f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.users (id int PRIMARY KEY, email text); "
                f"INSERT INTO {schema}.users SELECT n, 'User' || n || '@example.com' "
                f"FROM generate_series(1, {rows}) n"
            )
        template.execute("VACUUM ANALYZE")


def _on_a_copy(
    server: Postgres, schemas: Sequence[str], statements: Sequence[str], migrate: Migrate
) -> Figures:
    name = f"copy_{token_hex(4)}"
    with psycopg.connect(server.url(), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} STRATEGY file_copy")
        admin.execute("CHECKPOINT")
        seconds = migrate(server, name, schemas, statements)
        with psycopg.connect(server.url(name)) as copy:
            changed = copy.execute(_CHANGED[statements[-1]]).rowcount
        require(changed == len(schemas), "some schemas lack the change")
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
    return {"seconds": seconds}


def _executor(server: Postgres, dbname: str, schemas: Sequence[str], statements: Sequence[str]) -> float:
    where = {"type": "sql", "database": "main", "dbname": dbname, "schema": "{{ tenant.id }}"}
    steps = [
        {**where, "sql": sql, "repeat": sql == _FILL, "transaction": sql != _INDEX} for sql in statements
    ]
    stages = [{"name": f"stage-{at}", "steps": [step]} for at, step in enumerate(steps)]
    plan = {"name": dbname, "version": "1", "tenants": list(schemas), "stages": stages}
    with Client() as client, rollout.warm_worker(client):
        return timed(lambda: rollout.roll_out(client, plan))[0]


def _plain(server: Postgres, dbname: str, schemas: Sequence[str], statements: Sequence[str]) -> float:
    remaining = iter(schemas)

    def loop(_: int) -> None:
        with psycopg.connect(server.url(dbname), autocommit=True, prepare_threshold=None) as connection:
            for schema in remaining:
                connection.execute(f"SET search_path = {schema}")
                for sql in statements:
                    while connection.execute(sql).rowcount > 0 and sql == _FILL:
                        pass

    with ThreadPoolExecutor(_CONCURRENCY) as threads:
        return timed(lambda: list(threads.map(loop, range(_CONCURRENCY))))[0]
