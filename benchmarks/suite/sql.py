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

ROUNDS = 3
_SCHEMAS, _ROWS = 1000, 2000
# This is a plan's default.
_CONCURRENCY = 10
_ADD = "ALTER TABLE users ADD COLUMN email_key text"
_FILL = (
    "UPDATE users SET email_key = lower(email) "
    "WHERE id IN (SELECT id FROM users WHERE email_key IS NULL LIMIT 1000)"
)
_INDEX = "CREATE UNIQUE INDEX CONCURRENTLY users_email_key ON users (email_key)"
# Each has its statements, and a query that counts the schemas that have the change.
_MIGRATIONS = {
    "Adding a column, a backfill and an index": (
        [_ADD, _FILL, _INDEX],
        "SELECT FROM pg_index WHERE indisvalid AND indexrelid::regclass::text ~ 'users_email_key'",
    ),
    "Only adding a column": ([_ADD], "SELECT FROM pg_attribute WHERE attname = 'email_key'"),
}

Migrate = Callable[[Postgres, str, Sequence[str], Sequence[str]], float]


def measure(rounds: int, scale: float) -> None:
    schemas = [f"shop_{number}" for number in range(scaled(_SCHEMAS, scale))]
    with postgres() as server:
        _fill_template(server, schemas)
        os.environ["EXECUTOR_DATABASES__MAIN"] = server.url()
        for title, (statements, changed) in _MIGRATIONS.items():
            on_a_copy = partial(_on_a_copy, server, schemas, statements, changed)
            sides = {"Executor": partial(on_a_copy, _executor), "psycopg": partial(on_a_copy, _plain)}
            taken = interleave(rounds, sides)
            table(f"{title}, in {len(schemas):,} schemas of {_ROWS:,} rows", taken)
            slower = ratios(taken["Executor"]["seconds"], taken["psycopg"]["seconds"])
            row("time over psycopg's", slower, target="1.5 or less")


def _fill_template(server: Postgres, schemas: Sequence[str]) -> None:
    with psycopg.connect(server.url("template1"), autocommit=True) as template:
        for schema in schemas:
            template.execute(
                f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.users (id int PRIMARY KEY, email text); "
                f"INSERT INTO {schema}.users SELECT n, 'User' || n || '@example.com' "
                f"FROM generate_series(1, {_ROWS}) n"
            )
        template.execute("VACUUM ANALYZE")


def _on_a_copy(
    server: Postgres, schemas: Sequence[str], statements: Sequence[str], changed: str, migrate: Migrate
) -> Figures:
    name = f"copy_{token_hex(4)}"
    with psycopg.connect(server.url(), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        admin.execute("CHECKPOINT")
        seconds = migrate(server, name, schemas, statements)
        with psycopg.connect(server.url(name)) as copy:
            require(copy.execute(changed).rowcount == len(schemas), "some schemas lack the change")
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
