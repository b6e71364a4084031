"""Follows the guide to a rollout that can be left alone, and runs the demo."""

from contextlib import suppress
from pathlib import Path

from examples.prometheus import Prometheus
from tests.support.cli import _forks, _on_path_and_leaving_nothing_running, background
from tests.support.demos import demo
from tests.support.docs import ROOT
from tests.support.guides import reader
from tests.support.processes import free_port

__all__ = ["_forks", "_on_path_and_leaving_nothing_running", "background", "reader"]


def test_the_guide_stops_a_bad_release_and_completes_a_harmless_one(reader):
    port = free_port()

    def has_scraped():
        with suppress(OSError):
            return Prometheus(port, pid=0).query("requests_total")

    ready = {"python": Path("tenants.csv").exists, "prometheus": has_scraped}
    reader.follow("guarded.md", {8001: free_port(), 9090: port, "CHECKOUT": ROOT}, ready)

    assert reader.skipped == []


def test_the_demo_undoes_the_bad_release_and_then_completes_the_harmless_one():
    bad, harmless = demo("guarded").split("The release new-cart is harmless.")

    assert "60 tenants run old-cart.\nThe hooks called /snapshots, /snapshots/1/release, /flush\n" in bad
    assert "Plan checkout 43 was stopped and rolled back\n    Cause: gate errors failed" in bad
    assert "60 tenants run new-cart.\nThe hooks called /snapshots, /flush\n" in harmless
    assert "Plan checkout 43 has completed" in harmless
