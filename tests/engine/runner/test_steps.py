"""Steps that exit, or that lose an instance between two tries."""

import sys

import pytest

from executor import Step, step
from tests.support.plans import plan, stage
from tests.support.target import Reply

ALL = {"type": "http", "method": "POST", "service": "gateway", "pick": "all"}


@step("exits")
class Exits(Step):
    code: int

    def run(self, context):
        sys.exit(self.code)


@pytest.mark.parametrize("code", [0, 2, -1])
def test_a_step_that_exits_has_crashed(bench, code):
    failure = bench.task(bench.ended(plan(stage("a", {"type": "exits", "code": code})))).failure

    assert (failure.code, f"sys.exit({code})" in failure.message) == ("STEP_CRASHED", True)


def test_pick_all_keeps_to_an_instance_that_discovery_drops_and_to_its_key(
    gateway, bench, target, monkeypatch
):
    target.on("/b", Reply(503), Reply())
    plan_id = bench.ended(plan(stage("a", ALL), retry={"max_retries": 3, "delay": "10s"}))
    service = bench.runner.types.resources.services["gateway"]
    monkeypatch.setattr(service, "instances", lambda: [target.url + "/a"])

    bench.wake()
    bench.drain()

    assert (bench.status(plan_id), target.paths()) == ("COMPLETED", ["/a/", "/b/", "/b/"])
    of_a, of_b, of_b_again = (seen.key for seen in target.seen)
    assert of_a != of_b == of_b_again
