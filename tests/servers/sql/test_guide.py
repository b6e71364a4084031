"""Follows the guide to migrating schemas, and runs the demo."""

from tests.support.cli import _forks, _on_path_and_leaving_nothing_running, background
from tests.support.databases import value
from tests.support.demos import demo
from tests.support.guides import reader

__all__ = ["_forks", "_on_path_and_leaving_nothing_running", "background", "reader"]


def test_the_guide_migrates_mends_and_rolls_back(reader, database):
    reader.follow("postgres.md", {"postgresql://localhost/scratch": database})
    assert reader.skipped == []
    assert value(database, "SELECT count(*) FROM pg_attribute WHERE attname = 'email_key'") == 0


def test_the_demo_undoes_the_broken_tenant_and_then_migrates_it():
    shown = demo("migration")
    assert "Key (email_key)=(user7@example.com) is duplicated" in shown
    assert shown.index("199 of 200 schemas") < shown.index("200 of 200 schemas")
