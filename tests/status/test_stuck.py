"""A plan that waits for a required version needs a person only while the plan that brings it does."""

from tests.support.bench import probe
from tests.support.plans import plan, stage


def test_a_plan_that_requires_a_paused_one_needs_a_person_until_that_is_resumed(bench):
    bench.serve()
    bench.client.pause(first := bench.submit(plan(stage("a", probe("a")), name="schema", version="1")))
    second = bench.ended(plan(stage("b", probe("b")), name="app", requires={"schema": "1"}))
    assert bench.client.status(second).needs_person

    bench.client.resume(first)

    assert not bench.client.status(second).needs_person
    bench.drain()
    assert bench.status(second) == "COMPLETED"
