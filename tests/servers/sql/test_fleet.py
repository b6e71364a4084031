"""Migrates 200 schemas in two databases and undoes that, while workers are killed and frozen at COMMIT."""

import json
import subprocess
from contextlib import closing

import pytest

from examples.postgres import program
from tests.support.databases import connect, new_database, query
from tests.support.plans import plan, stage
from tests.support.waiting import until

SCHEMAS = 100
# A deferred trigger makes each COMMIT of the counter slow enough to aim at.
SCHEMA = """
    CREATE SCHEMA {0}; SET search_path = {0};
    CREATE TABLE users (id int PRIMARY KEY, email text);
    INSERT INTO users SELECT n, 'User' || n FROM generate_series(1, 25) n;
    CREATE TABLE counter AS SELECT 0 AS n;
    CREATE CONSTRAINT TRIGGER slow AFTER UPDATE ON counter INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION public.dawdle();
"""
DAWDLE = """
    CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_sleep(0.2); RETURN NULL; END'
"""
AT_WORK = """
    SELECT count(DISTINCT application_name), bool_or(query = 'COMMIT' AND wait_event = 'PgSleep')
    FROM pg_stat_activity WHERE application_name LIKE 'executor %' AND state <> 'idle' GROUP BY datname
"""


@pytest.fixture
def shards(postgres_server):
    urls = {name: new_database(postgres_server) for name in ("east", "west")}
    for name, url in urls.items():
        query(url, DAWDLE, *(SCHEMA.format(f"{name}{number}") for number in range(SCHEMAS)))
    return urls


@pytest.fixture
def settings(shards, pgbouncer):
    databases = {"east": shards["east"], "west": pgbouncer(shards["west"])}
    return {"databases": json.dumps(databases), "lease_seconds": 2}


def migration(shards):
    def step(name, sql, undo, **keys):
        where = {"type": "sql", "database": "{{ tenant.shard }}", "schema": "{{ tenant.id }}"}
        return stage(name, {**where, "sql": sql, "undo": undo, **keys})

    batch = (
        "UPDATE users SET key = lower(email) WHERE id IN (SELECT id FROM users WHERE key IS NULL LIMIT 10)"
    )
    return plan(
        step("expand", "ALTER TABLE users ADD COLUMN key text", "ALTER TABLE users DROP COLUMN key"),
        step("count", "UPDATE counter SET n = n + 1", "UPDATE counter SET n = n - 1"),
        step("backfill", batch, "UPDATE users SET key = NULL", repeat=True),
        step(
            "index",
            "CREATE UNIQUE INDEX CONCURRENTLY by_key ON users (key)",
            "DROP INDEX CONCURRENTLY by_key",
            transaction=False,
        ),
        tenants=[{"id": f"{name}{number}", "shard": name} for number in range(SCHEMAS) for name in shards],
        max_concurrency_per={"shard": 2},
        retry={"max_retries": 10, "delay": "100ms"},
    )


def dump(url):
    command = [program("pg_dump"), "--exclude-table=public.executor_receipts", url]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    # Each dump has a random key in these lines.
    return [line for line in lines if not line.startswith(("\\restrict", "\\unrestrict"))]


@pytest.mark.timeout(600)
def test_each_schema_is_migrated_once_and_restored_exactly(client, start_worker, shards):
    before = {name: dump(url) for name, url in shards.items()}
    running, most_at_once = start_worker(), []

    def losses():
        return sum(event.type == "TaskWorkerLost" for event in client.events(plan_id))

    def at_a_commit(watcher):
        seen = watcher.execute(AT_WORK).fetchall()
        most_at_once.extend(count for count, _ in seen)
        return any(commits for _, commits in seen)

    def finish_under_fire():
        """Stops the only running worker in a COMMIT, several times. Each time, another takes over."""
        nonlocal running
        with closing(connect(shards["east"])) as watcher:
            for signal in ["SIGKILL", "SIGSTOP"] * 2:
                lost = losses()
                until(lambda: at_a_commit(watcher))
                running.kill(signal)
                victim, running = running, start_worker()
                until(lambda lost=lost: losses() > lost)
                # A frozen worker wakes up after its stages have been given away.
                victim.kill("SIGCONT")
                victim.kill("SIGTERM")
                until(lambda victim=victim: victim.status == "exited")
        return client.wait(plan_id, timeout=240)

    plan_id = client.submit(migration(shards)).id
    assert finish_under_fire().counts == {"COMPLETED": 2 * SCHEMAS}
    for name, url in shards.items():
        each = "SELECT (SELECT n FROM {0}.counter), count(key) FROM {0}.users"
        found = query(url, " UNION ALL ".join(each.format(f"{name}{number}") for number in range(SCHEMAS)))
        assert found == [(1, 25)] * SCHEMAS
        indexes = "SELECT indisvalid FROM pg_index JOIN pg_class ON oid = indexrelid WHERE relname = 'by_key'"
        assert query(url, indexes) == [(True,)] * SCHEMAS

    client.rollback(plan_id)
    undone = finish_under_fire()
    assert (undone.counts, undone.not_undone) == ({"ROLLED_BACK": 2 * SCHEMAS}, 0)
    for name, url in shards.items():
        after = dump(url)
        # An UPDATE may store a table's rows in another order.
        assert sorted(after) == sorted(before[name])
        assert [line for line in after if "\t" not in line] == [
            line for line in before[name] if "\t" not in line
        ]
    assert max(most_at_once) == 2
