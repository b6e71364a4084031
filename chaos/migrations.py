"""The plans with `sql` and `command` steps, and their targets: a PostgreSQL, and a script that keeps a log.

Every effect is recorded under its plan's id, so that each Task can be judged by itself.
"""

import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import psycopg

from chaos.evidence import Effect
from chaos.plans import Spec

PREFIX = "migration-"
TENANTS = [f"schema{number}" for number in range(12)]
_SCRIPT = Path(__file__).parent / "user" / "migrate.sh"


@dataclass(frozen=True)
class MigrationTargets:
    url: str
    folder: Path

    def prepare(self) -> dict[str, str]:
        """Creates the tenants' schemas, and returns the variables that the workers need."""
        with psycopg.connect(self.url, autocommit=True) as database:
            database.execute("CREATE TABLE effects (at serial, plan text, tenant text, amount int)")
            for tenant in TENANTS:
                database.execute(f"CREATE SCHEMA {tenant}; CREATE TABLE {tenant}.users AS SELECT 1 AS id")
        command = {"run": [str(_SCRIPT)], "cwd": str(self.folder)}
        return {
            "EXECUTOR_DATABASES": json.dumps({"main": self.url}),
            "EXECUTOR_COMMANDS": json.dumps({"migrate": command}),
        }

    def effects(self) -> list[Effect]:
        """Returns what has happened to the tenants. Each Task's effects of one stage are in their order."""
        with psycopg.connect(self.url) as database:
            rows = database.execute("SELECT plan, tenant, amount FROM effects ORDER BY at").fetchall()
            indexes = database.execute(
                "SELECT substr(relname, 4), relnamespace::regnamespace::text, indisvalid "
                "FROM pg_index JOIN pg_class ON oid = indexrelid WHERE relname LIKE 'of\\_%'"
            ).fetchall()
        log = self.folder / "migrate.log"
        lines = [line.split() for line in log.read_text().splitlines()] if log.exists() else []
        return [
            *(
                Effect(plan, tenant, "insert", "up" if amount > 0 else "down")
                for plan, tenant, amount in rows
            ),
            *(Effect(plan, tenant, "index", "up" if valid else "invalid") for plan, tenant, valid in indexes),
            *(Effect(plan, tenant, "script", what) for plan, tenant, what in lines),
        ]


def migrations(seed: int) -> Iterator[Spec]:
    """Yields plans without end. One tenant of each fails at its last stage."""
    rng = random.Random(f"migrations {seed}")
    in_schema = {"type": "sql", "database": "main", "schema": "{{ tenant.id }}"}
    insert = "INSERT INTO public.effects VALUES (DEFAULT, {{ plan.id }}, {{ tenant.id }}, %d);"
    insert += "SELECT pg_sleep(0.3)"
    arguments = ["{{ plan.id }}", "{{ tenant.id }}"]
    steps: dict[str, Spec] = {
        "insert": {**in_schema, "sql": insert % 1, "undo": insert % -1},
        "index": {
            **in_schema,
            "transaction": False,
            "sql": 'CREATE INDEX CONCURRENTLY "of_{{ plan.id }}" ON users (id)',
            "undo": 'DROP INDEX CONCURRENTLY "of_{{ plan.id }}"',
        },
        "script": {
            "type": "command",
            "run": ["migrate", "up", *arguments],
            "undo": ["migrate", "down", *arguments],
            "grace": "1s",
        },
        "check": {**in_schema, "read_only": True, "sql": "SELECT 1 / {{ tenant.sound }}"},
    }
    for number in count():
        tenants = rng.sample(TENANTS, 6)
        yield {
            "name": f"{PREFIX}{number}",
            "version": "1",
            # With a scope of its own, no plan blocks another's rollback.
            "scope": f"{PREFIX}{number}",
            "tenants": [{"id": tenant, "sound": int(tenant != tenants[2])} for tenant in tenants],
            "max_concurrency": 2,
            "max_failures": "100%",
            "on_failure": ("rollback", "keep")[number % 2],
            "retry": {"max_retries": 4, "delay": "100ms"},
            "stages": [{"name": name, "steps": [step], "timeout": 30} for name, step in steps.items()],
        }
