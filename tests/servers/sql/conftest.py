"""Gives each test the database `main`, with the schemas t0 and t1, each with a one-row table `counter`."""

import json
from dataclasses import dataclass

import pytest

from tests.support.databases import query, value
from tests.support.waiting import until


@dataclass
class Main:
    # `url` is a direct one, for the test itself.
    url: str
    workers_url: str
    is_mysql: bool

    def count(self, schema="t0"):
        return value(self.url, f"SELECT n FROM {schema}.counter")

    def run(self, *statements):
        return query(self.url, *statements)

    def sleep(self, seconds):
        return f"SELECT {'' if self.is_mysql else 'pg_'}sleep({seconds})"

    def running(self, text):
        """Returns the ids of the sessions that are in a statement with this text."""
        if self.is_mysql:
            rows = self.run("SELECT id, info FROM information_schema.processlist")
        else:
            here = "datname = current_database() AND state = 'active' AND wait_event_type <> 'Client'"
            rows = self.run(f"SELECT pid, query FROM pg_stat_activity WHERE {here}")
        return [id for id, statement in rows if text in (statement or "")]


@pytest.fixture
def server():
    """Parametrize this with "pgbouncer" or "mariadb"."""
    return "postgres"


@pytest.fixture
def main(server, request):
    url = request.getfixturevalue("mariadb" if server == "mariadb" else "database")
    through = request.getfixturevalue("pgbouncer")(url) if server == "pgbouncer" else url
    for schema in ("t0", "t1"):
        query(
            url,
            f"DROP SCHEMA IF EXISTS {schema}",
            f"CREATE SCHEMA {schema}",
            f"CREATE TABLE {schema}.counter (n int, note text)",
            f"INSERT INTO {schema}.counter VALUES (0, NULL)",
        )
    return Main(url, through, server == "mariadb")


@pytest.fixture
def database_settings():
    return {}


@pytest.fixture
def lease():
    return 30


@pytest.fixture
def settings(main, database_settings, lease):
    databases = {"main": {"url": main.workers_url, **database_settings}}
    return {"databases": json.dumps(databases), "lease_seconds": lease}


@pytest.fixture
def finish(bench):
    """A function that runs a plan on the bench, through its waits, and returns its first Task."""

    def finish(plan):
        plan_id = plan if isinstance(plan, str) else bench.submit(plan)

        def ended():
            bench.drain()
            bench.wake()
            return bench.status(plan_id).ended

        until(ended, 30)
        return bench.task(plan_id)

    return finish
