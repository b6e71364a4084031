import pytest

from executor.engine.upkeep.service import ServiceThread
from tests.support.api import api, api_for, server

__all__ = ["api", "api_for", "server"]


@pytest.fixture
def verify(bench, monkeypatch):
    """Verifies a plan of the bench, and returns each tenant's result and detail."""
    monkeypatch.setattr("executor.verify.steps._PAUSE_SECONDS", 0.01)
    monkeypatch.setattr("executor.verify.verifier._POLL_SECONDS", 0.02)
    monkeypatch.setattr("executor.client.verify._POLL_SECONDS", 0.02)
    thread = ServiceThread(bench.system.verifier(lambda: ["executor.stages"], lambda: 8).service())
    thread.start()

    def verify(plan_id, **options):
        found = bench.client.verify(plan_id, timeout=60, **options)
        return {each.tenant: f"{each.result}: {each.detail}" for each in found}

    yield verify
    thread.stop()
    thread.join()
