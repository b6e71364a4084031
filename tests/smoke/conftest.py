"""These tests reach Executor only through an installed copy, which scripts/smoke-test makes."""

import os
from pathlib import Path

import pytest

from tests.support.cli import _on_path_and_leaving_nothing_running, background

__all__ = ["_on_path_and_leaving_nothing_running", "background"]


@pytest.fixture
def install():
    return "with-extras"


@pytest.fixture(autouse=True)
def _installed_copy_first(_on_path_and_leaving_nothing_running, install, monkeypatch):
    assert "SMOKE_INSTALLS" in os.environ, "`make test-newest` and `make test-lowest` run these tests"
    programs = Path(os.environ["SMOKE_INSTALLS"], install, "bin")
    assert (programs / "executor").exists()
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    monkeypatch.delenv("PYTHONPATH", raising=False)
