"""The checker passes the history of a real plan with hooks, and fails it once the history is altered."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from chaos.checker.guards import check_guards
from chaos.checker.verdict import Rule, Verdict
from chaos.evidence import Freeze, GuardCall, PlanRecord
from chaos.guards import ASLEEP, HARMFUL
from tests.support.hooks import calls, hooked


@pytest.fixture
def record(bench):
    def record(**keys):
        id, client = bench.ended(hooked(**keys)), bench.client
        plan = PlanRecord(client.status(id), client.tasks(id), list(client.events(id)), client.replay(id))
        told = [GuardCall(id, what, what) for what in calls(bench)]
        return SimpleNamespace(guarded=[plan], guard_calls=told, freezes=[], messages=[id])

    return record


def broken(evidence):
    check_guards(evidence, verdict := Verdict())
    return verdict.broken


def test_a_true_history_passes(record):
    assert broken(record()) == set()


@pytest.mark.parametrize("hook", ["before", "finally"])
def test_a_hook_that_never_ended_fails(record, hook):
    (plan,) = (evidence := record()).guarded
    (task_id,) = [shown.task_id for shown in plan.view.hooks if shown.name == hook]
    plan.events = [
        event for event in plan.events if (event.task_id, event.type) != (task_id, "TaskCompleted")
    ]
    assert broken(evidence) == {Rule.HOOK}


def test_a_hook_that_the_target_heard_twice_or_never_fails(record):
    evidence = record()
    told = evidence.guard_calls
    for evidence.guard_calls in ([*told, replace(told[0], key="another")], told[1:]):
        assert broken(evidence) == {Rule.HOOK}


def test_a_harmful_plan_that_completed_fails(record):
    assert broken(record(version=HARMFUL)) == {Rule.GATE}


def test_a_start_outside_a_window_fails(record):
    assert broken(record(tenants=[f"t{ASLEEP}"])) == {Rule.TIME}


def test_a_start_during_a_freeze_fails(record):
    evidence = record()
    evidence.freezes = [Freeze(0, float("inf"))]
    assert broken(evidence) == {Rule.TIME}


def test_an_end_that_nobody_was_told_of_fails(record):
    evidence = record()
    evidence.messages = []
    assert broken(evidence) == {Rule.NOTIFIED}
