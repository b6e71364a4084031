"""Follows the guide on catching up."""

from pathlib import Path


def test_stragglers_are_caught_up_and_a_changed_tenant_is_repaired(reader):
    reader.follow("catching-up.md")

    assert reader.skipped == []
    assert {Path(f"{tenant}.ini").read_text() for tenant in ("acme", "globex", "initech")} == {
        "search = on\n"
    }
    assert "initech" in Path("CHG-1234.html").read_text()
