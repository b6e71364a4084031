"""A tenant that is retried is guarded as one that starts for the first time."""

import pytest

from executor import Refused
from executor.gates.query import AGE_LABEL
from tests.support.bench import probe
from tests.support.clock import at, clock
from tests.support.gates import BROKEN, HEALTHY

__all__ = ["clock"]


def start_with_a_failure(rollout, **keys):
    rollout.bench.fail("change", "t1")
    rollout.start(max_failures=2, **keys)
    rollout.bench.probes.clear()


def test_a_failed_tenant_is_retried_only_after_a_clear_look(rollout, prometheus):
    start_with_a_failure(rollout)
    prometheus.values["t0"] = BROKEN
    assert rollout.look().status == "FAILED"

    with pytest.raises(Refused, match="A gate has failed"):
        rollout.client.retry(rollout.id, tenants=["t1"])
    rollout.client.retry(rollout.id)
    assert (rollout.look().status, rollout.changed) == ("FAILED", ["t0", "t1"])

    prometheus.values["t0"] = HEALTHY
    rollout.client.retry(rollout.id)
    assert (rollout.look().status, rollout.changed) == ("RUNNING", ["t0", "t1", "t1"])


def test_a_retry_that_sleeps_does_not_start_once_a_gate_has_failed(clock, rollout, prometheus):
    clock.set(at(1, day=1))
    start_with_a_failure(rollout, window={"from": "01:00", "to": "05:00"})
    clock.set(at(12, day=1))
    rollout.client.retry(rollout.id)
    prometheus.values["t0"] = BROKEN
    assert rollout.look().status == "FAILED"

    clock.set(at(1, day=2))
    assert (rollout.look().status, rollout.changed) == ("FAILED", ["t0", "t1"])


def test_a_tenant_that_is_redone_during_the_last_look_is_watched_again(clock, rollout, prometheus):
    rollout.start(2, waves=[{"name": "all", "bake": "1h"}], after=[probe("after")])

    def redo_t0(seen):
        reply = prometheus._answer(seen)
        if AGE_LABEL not in seen.body.decode():
            prometheus.target.on("/", prometheus._answer)
            for action in (rollout.client.rollback, rollout.client.retry):
                action(rollout.id, tenants=["t0"])
                rollout.bench.drain()
            prometheus.values["t0"] = BROKEN
        return reply

    prometheus.target.on("/", redo_t0)
    rollout.end_bake()
    clock.set(at(14))

    assert (rollout.look().status, rollout.changed) == ("FAILED", ["t0", "t1", "t0"])
    assert rollout.bench.keys("after") == []
