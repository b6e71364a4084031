"""Step code that changes while a rollback is under way."""

import pytest

from executor import Step, Wait, step
from executor.steps.custom import registry
from tests.support.plans import NOTHING, plan, stage

STAGES = [
    stage("one", {"type": "redis_write", "key": "one", "value": "new"}),
    stage("two", {"type": "redis_write", "key": "two", "value": "new"}, {"type": "flag"}),
    stage("three", {"type": "flag"}),
]


@pytest.fixture
def deploy(monkeypatch):
    """Returns the list in which each `undo` notes the state that its run left."""
    undone = []

    def deploy(*, with_undo):
        class Flag(Step):
            def run(self, context):
                context.state["before"] = "off"

        class Reversible(Flag):
            def undo(self, context):
                if not context.state:
                    context.state["waited"] = True
                    return Wait(60)
                undone.append(context.run_state)
                return None

        monkeypatch.setattr(registry, "_registered", {})
        step("flag")(Reversible if with_undo else Flag)
        return undone

    return deploy


@pytest.mark.parametrize("rounds", range(4))
@pytest.mark.parametrize("at_first", [True, False])
def test_each_step_is_undone_or_listed_whenever_its_undo_comes_or_goes(bench, deploy, at_first, rounds):
    deploy(with_undo=at_first)
    plan_id = bench.ended(plan(*STAGES))
    bench.client.rollback(plan_id)
    for _ in range(rounds):
        bench.wake()
        for message in bench.take():
            bench.run(message)

    undone = deploy(with_undo=not at_first)
    for _ in range(3):
        bench.wake()
        bench.drain()

    task = bench.task(plan_id)
    assert (task.status, bench.redis.mget("one", "two")) == ("ROLLED_BACK", [None, None])
    assert undone == [{"before": "off"}] * (2 - len(task.not_undone))
    assert task.stage_statuses.count("NOT_UNDONE") == len(task.not_undone)
    assert bench.client.replay(plan_id).differences == []


@pytest.mark.parametrize("begun", [False, True])
def test_a_removed_undo_is_listed_even_if_its_stage_has_rollback_steps(bench, deploy, begun):
    deploy(with_undo=True)
    plan_id = bench.ended(plan(stage("a", {"type": "flag"}, rollback=[NOTHING])))
    bench.client.rollback(plan_id)
    if begun:
        bench.drain()

    deploy(with_undo=False)
    bench.wake()
    bench.drain()

    assert (bench.status(plan_id), bench.task(plan_id).not_undone) == ("ROLLED_BACK", ["a: flag"])
    assert bench.client.replay(plan_id).differences == []
