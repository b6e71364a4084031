"""Runs real Alembic and Django migrations on PostgreSQL, as their guide does."""

from pathlib import Path

import psycopg
import pytest

from tests.support.cli import (
    _forks,
    _on_path_and_leaving_nothing_running,
    background,
    executor,
    reported,
    saved,
)
from tests.support.docs import blocks
from tests.support.guides import Reader
from tests.support.plans import plan, stage

__all__ = ["_forks", "_on_path_and_leaving_nothing_running", "background"]

GUIDE = "docs/guides/alembic.md"
REVISIONS = {
    "40": (None, "CREATE TABLE users (id int)", "DROP TABLE users"),
    "41": ("40", "ALTER TABLE users ADD email text", "ALTER TABLE users DROP email"),
    "42": ("41", "CREATE UNIQUE INDEX one_email ON users (email)", "DROP INDEX one_email"),
}
REVISION = """
from alembic import op
revision, down_revision = {!r}, {!r}
def upgrade(): op.execute({!r})
def downgrade(): op.execute({!r})
"""
MANAGE = """
import os
from django.core.management import execute_from_command_line
os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
execute_from_command_line()
"""
SETTINGS = """
import os
from sqlalchemy import make_url
url = make_url(os.environ["DATABASE_URL"])
INSTALLED_APPS = ["shop"]
login = dict(NAME=url.database, USER=url.username, PASSWORD=url.password, HOST=url.host, PORT=url.port)
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", **login}}
"""
MIGRATION = """
from django.db import migrations
class Migration(migrations.Migration):
    dependencies = {!r}
    operations = [migrations.RunSQL({!r}, {!r})]
"""


@pytest.fixture
def query(database):
    with psycopg.connect(database, autocommit=True) as connection:

        def query(statement):
            cursor = connection.execute(statement)
            return [row[0] for row in cursor] if cursor.description else None

        yield query


@pytest.fixture(autouse=True)
def _project(database, query, monkeypatch):
    """Makes a project whose two tenants are at revision 41. Revision 42 fails for `globex`."""
    monkeypatch.setenv("DATABASE_URL", database.replace("postgresql:", "postgresql+psycopg:"))
    files = {
        "alembic.ini": "[alembic]\nscript_location = migrations",
        **{f"migrations/versions/{id}.py": REVISION.format(id, *rest) for id, rest in REVISIONS.items()},
        "manage.py": MANAGE,
        "settings.py": SETTINGS + blocks(f"{GUIDE}#django", "python")[0],
        "shop/__init__.py": "",
        "shop/migrations/__init__.py": "",
        "shop/migrations/0001_a.py": MIGRATION.format([], "CREATE TABLE carts ()", "DROP TABLE carts"),
        "shop/migrations/0002_b.py": MIGRATION.format(
            [("shop", "0001_a")], "CREATE TABLE orders ()", "DROP TABLE orders"
        ),
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    for tenant, other in [("acme", "b"), ("globex", "a")]:
        query(f"""
            CREATE SCHEMA {tenant};
            CREATE TABLE {tenant}.alembic_version AS SELECT '41'::varchar AS version_num;
            CREATE TABLE {tenant}.users (id int, email text);
            INSERT INTO {tenant}.users VALUES (1, 'a'), (2, '{other}')
        """)


def save_the_guides_files():
    Path("executor.toml").write_text(blocks(GUIDE, "toml")[0])
    Path("migrations/env.py").write_text(blocks(f"{GUIDE}#alembic", "python")[0])
    Path("alembic.yaml").write_text(blocks(f"{GUIDE}#alembic", "yaml")[0])


def revisions(query):
    return query("SELECT * FROM acme.alembic_version UNION ALL SELECT * FROM globex.alembic_version")


def schemas_with(query, table):
    return query(f"SELECT schemaname FROM pg_tables WHERE tablename = '{table}' ORDER BY 1")


def test_the_guide_migrates_each_schema_and_goes_back(query, background, monkeypatch):
    reader = Reader(background, monkeypatch)

    reader.follow("alembic.md")

    assert reader.skipped == blocks(f"{GUIDE}#django", "python")[0].splitlines()
    assert "is duplicated" in reported("tasks", "schema")[1]["failure"]["message"]
    assert revisions(query) == ["41", "41"]
    assert query("SELECT indexname FROM pg_indexes WHERE tablename = 'users'") == []
    assert schemas_with(query, "orders") == ["acme", "globex"]
    executor("rollback", "shop", "--wait")
    assert (schemas_with(query, "orders"), schemas_with(query, "carts")) == ([], ["acme", "globex"])


def test_a_retry_after_the_data_is_mended_completes_the_upgrade(query):
    save_the_guides_files()
    executor("run", "alembic.yaml", code=3)
    assert revisions(query) == ["42", "41"]
    query("UPDATE globex.users SET email = id")

    executor("retry", "schema", "--wait")

    assert revisions(query) == ["42", "42"]


def test_a_new_schema_goes_back_to_nothing_and_a_missing_one_never_reaches_public(query):
    save_the_guides_files()
    query("CREATE SCHEMA initech")
    Path("tenants.csv").write_text("id\ninitech\nmissing\n")

    executor("run", "alembic.yaml", "--tenants=tenants.csv", code=3)
    assert schemas_with(query, "users") == ["acme", "globex", "initech"]
    executor("rollback", "schema", "--tenant=initech", "--wait")

    assert schemas_with(query, "users") == ["acme", "globex"]


@pytest.mark.parametrize("where", ["undo", "rollback"])
def test_a_failed_upgrade_never_leads_to_a_downgrade(query, where):
    """`downgrade -1` would drop the column of revision 41."""
    save_the_guides_files()
    step = {"type": "command", "run": ["alembic", "upgrade", "head"], "env": {"SCHEMA": "{{ tenant.id }}"}}
    down = ["alembic", "downgrade", "-1"]
    if where == "undo":
        migrate = stage("migrate", {**step, "undo": down})
    else:
        migrate = stage("migrate", step, rollback=[{**step, "run": down}])
    spec = plan(migrate, tenants=["acme", "globex"], on_failure="rollback_all", max_concurrency=1)

    executor("run", saved(spec), code=1)

    acme, globex = reported("tasks", spec["name"])
    assert (acme["status"], globex["status"], acme["not_undone"]) == ("ROLLED_BACK", "ROLLED_BACK", [])
    assert "passed over" in globex["not_undone"][-1]
    assert (revisions(query), query("SELECT email FROM globex.users")) == (["41", "41"], ["a", "a"])
