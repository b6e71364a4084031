"""The checker admits a repeat or a late request only for the causes that the guarantees name."""

import pytest

from chaos.checker.verdict import Rule
from chaos.evidence import Act, Fault, Kind
from executor import TaskStatus

CAUSES = {
    Kind.KILL_AMID_SUBMITS,
    Kind.KILL_WORKER,
    Kind.KILL_CHILD,
    Kind.FREEZE_WORKER,
    Kind.KILL_REDIS,
    Kind.FILL_REDIS,
}


def repeat_after(task, kind, victim="default-0", **fields):
    task.begin()
    task.story.fault(kind, victim)
    task.event("TaskWorkerLost")
    task.request(**fields)


def test_a_request_after_the_checkpoint_fails_whatever_was_killed(story, task):
    task.run()
    story.fault(Kind.KILL_WORKER)
    task.request()
    assert story.broken == {Rule.CHECKPOINT, Rule.STRAY, Rule.REPEAT}


def test_a_checkpointed_stage_fails_even_if_the_ledger_starts_it_again(story, task):
    task.run()
    task.event("TaskRetryStarted")
    task.run()
    assert story.broken == {Rule.CHECKPOINT}


def test_a_step_that_runs_before_it_is_due(story, task):
    task.begin()
    task.request("undo switch", "request")
    task.finish()
    assert story.broken == {Rule.STRAY}


@pytest.mark.parametrize("kind", Kind)
def test_only_a_lost_worker_or_ledger_excuses_a_repeat(story, task, kind):
    repeat_after(task, kind)
    task.finish()
    assert story.broken == (set() if kind in CAUSES else {Rule.REPEAT})


def test_the_death_of_another_worker_excuses_nothing(story, task):
    repeat_after(task, Kind.KILL_WORKER, "default-1")
    task.finish()
    assert story.broken == {Rule.REPEAT}


def test_one_lost_worker_excuses_one_repeat(story, task):
    repeat_after(task, Kind.KILL_WORKER)
    task.request()
    task.finish()
    assert story.broken == {Rule.REPEAT}


@pytest.mark.parametrize(
    ("status", "broken"), [(503, set()), (409, set()), (200, {Rule.REPEAT}), (400, {Rule.REPEAT})]
)
def test_only_a_transient_answer_excuses_a_retry(story, task, status, broken):
    task.event("TaskStageStarted", stage="prepare")
    task.request(status=status)
    task.event("TaskStepRetryScheduled")
    task.request()
    task.finish()
    assert story.broken == broken


def test_a_repeat_with_another_key(story, task):
    repeat_after(task, Kind.KILL_WORKER, key="another")
    task.finish()
    assert story.broken == {Rule.KEY}


def test_a_key_that_outlives_an_undo(story, task):
    task.run()
    task.undo()
    task.event("TaskRetryStarted")
    task.run()
    task.is_(TaskStatus.COMPLETED)
    assert story.broken == {Rule.KEY}


@pytest.mark.parametrize(("requests", "writes", "passes"), [(1, 0, True), (2, 0, False), (0, 1, False)])
def test_a_worker_that_wakes_may_send_one_request_and_no_write(story, task, requests, writes, passes):
    task.begin()
    frozen_at = story.tick()
    task.finish()
    for _ in range(requests):
        task.request()
    for _ in range(writes):
        task.write("prepare", "a by default-0")
    story.evidence.faults.append(Fault(Kind.FREEZE_WORKER, "default-0", frozen_at, story.now))
    assert (Rule.STRAY not in story.broken) == passes


@pytest.mark.parametrize(("act", "broken"), [("terminate", set()), ("cancel", {Rule.STRAY})])
def test_only_a_terminate_may_leave_a_request_on_its_way(story, task, act, broken):
    task.event("TaskStageStarted", stage="prepare")
    story.evidence.diary.acts.append(Act(act, "a", story.tick(), confirmed=True))
    task.event("TaskStageInterrupted")
    task.request()
    task.is_(TaskStatus.CANCELLED)
    assert story.broken == broken
