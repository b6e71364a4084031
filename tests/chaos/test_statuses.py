"""The checker fails a status that the targets do not bear out."""

from dataclasses import replace

import pytest

from chaos.checker import check
from chaos.checker.verdict import Rule
from chaos.evidence import JOBS, LEDGER, Act, Command, Fault, Kind, Loss, Sent
from chaos.plans import EFFECTS
from executor import TaskStatus


@pytest.fixture
def full_task(story):
    """Returns a Task that has run every kind of step."""
    (task,) = story.plan("a", "t0", stages=list(EFFECTS))
    task.run()
    return task


def interrupt(task, stage, step, *, unsettled=True, worker="default-0", **request):
    """Requests a rollback while the Task's request in that stage is still at the target."""
    task.event("TaskStageStarted", stage=stage)
    if step == "1":
        task.event("TaskStepCompleted", stage=stage, step=0)
    task.request(stage, step, worker=worker)
    if unsettled:
        task.event("TaskStepUnsettled", key="k", effect=f"{stage}: its step")
    task.event("TaskRollbackRequested", **request)
    task.event("TaskStageInterrupted")


def test_every_kind_of_step_and_its_undo_pass_and_are_counted(story, full_task):
    full_task.undo()
    verdict = check(story.evidence)
    assert verdict.violations == []
    for kind in ("acks", "Celery tasks", "custom steps"):
        assert (verdict.seen[f"{kind} run"], verdict.seen[f"{kind} undone"]) == (1, 1)


@pytest.mark.parametrize("stage", ["switch", "migrate", "reindex"])
@pytest.mark.parametrize("status", [409, 500])
def test_completed_with_a_step_that_never_succeeded(story, full_task, stage, status):
    requests = story.evidence.requests
    requests[:] = [
        replace(request, status=status, took_effect=None) if request.unit == stage else request
        for request in requests
    ]
    assert story.broken == {Rule.COMPLETED}


@pytest.mark.parametrize(
    ("status", "retry", "broken"),
    [(200, {}, set()), (500, {}, {Rule.COMPLETED}), (200, {"from_start": True}, {Rule.COMPLETED})],
)
def test_completed_by_a_celery_task_that_ran_after_a_forced_cancel(story, status, retry, broken):
    (task,) = story.plan("a", "t0", stages=["reindex"])
    task.event("TaskStageStarted", stage="reindex")
    task.event("TaskStepUnsettled", key="k", effect="reindex: its step")
    story.evidence.diary.acts.append(Act("terminate", "a", story.tick(), confirmed=True))
    task.event("TaskCancelRequested", force=True, terminate=True)
    task.event("TaskStageInterrupted")
    task.event("TaskCancelled")
    task.request("reindex", worker=JOBS, status=status)
    task.event("TaskRetryStarted", **retry)
    task.event("TaskStageStarted", stage="reindex")
    task.event("TaskStepSettled", key="k")
    task.event("TaskStageCompleted", stage="reindex")
    task.event("TaskCompleted")
    assert story.broken == broken


def test_completed_before_the_step_took_effect(story, full_task):
    full_task.take_effect("reindex")
    assert story.broken == {Rule.COMPLETED, Rule.SETTLED}


@pytest.mark.parametrize(
    ("status", "broken"), [(TaskStatus.FAILED, set()), (TaskStatus.COMPLETED, {Rule.COMPLETED})]
)
def test_completed_with_a_write_that_its_server_has_lost(story, status, broken):
    _, second = story.plan("a", "t0", "t1", stages=[])
    story.evidence.diary.losses.append(Loss("a", lost=["t1"], kept=["t0"]))
    second.is_(status)
    assert story.broken == broken


def test_a_repeat_may_be_answered_for_a_request_that_took_effect_before_it(story, task):
    task.event("TaskStageStarted", stage="prepare")
    task.request(took_effect=0)
    task.finish()
    assert story.broken == set()


def test_an_ack_that_passed_a_stale_gateway(story, full_task):
    story.evidence.adoptions[0] = replace(story.evidence.adoptions[0], at=story.tick())
    assert story.broken == {Rule.COMPLETED}


def test_an_undo_that_left_the_gateway_on_the_new_value(story, full_task):
    full_task.undo()
    story.evidence.adoptions.pop()
    assert story.broken == {Rule.UNLISTED}


def test_a_request_with_no_way_back_must_be_listed(story, full_task):
    full_task.undo(not_undone=[])
    assert story.broken == {Rule.UNLISTED}


@pytest.mark.parametrize(("listed", "broken"), [(["migrate: migrate"], set()), ([], {Rule.UNLISTED})])
def test_a_custom_step_whose_undo_a_deploy_removed_must_be_listed(story, full_task, listed, broken):
    full_task.undo(not_undone=["verify: POST", *listed])
    story.evidence.requests[:] = [
        request for request in story.evidence.requests if request.unit != "undo migrate"
    ]
    assert story.broken == broken


@pytest.mark.parametrize(
    ("listed", "afterwards", "broken"),
    [
        (["prepare: POST may still take effect"], None, set()),
        ([], "prepare: it was still running", set()),
        (["switch: POST may still take effect"], None, {Rule.UNLISTED}),
        ([], None, {Rule.UNLISTED}),
    ],
)
def test_a_request_that_its_undo_overtook_must_be_listed(story, task, listed, afterwards, broken):
    interrupt(task, "prepare", "0")
    task.undo(["prepare"], not_undone=listed)
    task.take_effect("prepare")
    if afterwards:
        task.event("TaskEffectLeft", effect=afterwards)
    assert story.broken == broken


@pytest.mark.parametrize(("unsettled", "broken"), [(True, set()), (False, {Rule.SETTLED})])
def test_a_cancelled_task_must_record_a_request_that_can_still_take_effect(story, task, unsettled, broken):
    interrupt(task, "prepare", "0", unsettled=unsettled)
    task.event("TaskCancelled")
    task.is_(TaskStatus.CANCELLED)
    task.take_effect("prepare")
    assert story.broken == broken


@pytest.mark.parametrize(("stage", "step", "worker"), [("migrate", "1", "default-0"), ("reindex", "0", JOBS)])
@pytest.mark.parametrize(
    ("request_", "fault", "broken"),
    [
        ({}, None, {Rule.SETTLED}),
        ({}, (Kind.KILL_WORKER, "default-1"), {Rule.SETTLED}),
        ({}, (Kind.KILL_REDIS, LEDGER), set()),
        ({"force": True}, None, set()),
    ],
)
def test_a_live_worker_is_waited_for_unless_forced(story, task, stage, step, worker, request_, fault, broken):
    interrupt(task, stage, step, worker=worker, **request_)
    task.undo([stage], not_undone=[f"{stage}: its step may still take effect"])
    task.take_effect(stage)
    if fault:
        story.evidence.faults.append(Fault(*fault, 0, story.now))
    assert story.broken == broken


@pytest.mark.parametrize(
    ("stage", "step", "worker", "unsettled", "broken"),
    [
        ("migrate", "1", "default-0", True, set()),
        ("migrate", "1", "default-0", False, {Rule.SETTLED}),
        ("reindex", "0", JOBS, True, {Rule.SETTLED}),
    ],
)
def test_only_a_custom_step_is_ended_by_a_terminate(story, task, stage, step, worker, unsettled, broken):
    interrupt(task, stage, step, worker=worker, unsettled=unsettled, terminate=True)
    task.undo([stage], not_undone=[f"{stage}: its step may still take effect"])
    task.take_effect(stage)
    assert story.broken == broken


def test_nothing_excuses_a_celery_task_that_runs_twice(story, task):
    task.event("TaskStageStarted", stage="reindex")
    task.request("reindex", worker=JOBS)
    story.fault(Kind.KILL_REDIS, LEDGER)
    task.event("TaskWorkerLost")
    task.request("reindex", worker=JOBS)
    task.is_(TaskStatus.CANCELLED)
    assert story.broken == {Rule.REPEAT}


@pytest.mark.parametrize(
    ("shared", "broken"),
    [({"name": "release"}, {Rule.VERSION}), ({"scope": "routing"}, {Rule.VERSION}), ({}, set())],
)
def test_an_older_plan_over_a_newer_one(story, shared, broken):
    (older,), (newer,) = story.plan("a", "t0", **shared), story.plan("b", "t0", **shared)
    newer.run()
    older.run()
    assert story.broken == broken


@pytest.mark.parametrize(
    ("between", "broken"),
    [
        (lambda older, newer: newer.undo(), set()),
        (lambda older, newer: older.event("TaskRetryStarted", force=True), set()),
        (lambda older, newer: older.event("TaskRetryStarted"), {Rule.VERSION}),
    ],
)
def test_only_force_or_a_rollback_of_the_newer_excuses_the_older(story, between, broken):
    (older,), (newer,) = story.plan("a", "t0", name="release"), story.plan("b", "t0", name="release")
    newer.run()
    between(older, newer)
    older.run()
    assert story.broken == broken


@pytest.mark.parametrize(
    ("answer", "broken"),
    [
        ({"plan": "a"}, set()),
        ({"error": "no room"}, set()),
        ({}, {Rule.UNANSWERED}),
        ({"plan": "unknown"}, {Rule.LOST}),
    ],
)
def test_a_send_task_request_has_an_answer(story, task, answer, broken):
    task.run()
    story.evidence.sent.append(Sent("request", "a a", **answer))
    assert story.broken == broken


@pytest.mark.parametrize(("reached", "broken"), [(0, set()), (1, {Rule.PART_DONE}), (2, set())])
def test_a_killed_command_reaches_all_of_its_tasks_or_none(story, reached, broken):
    tasks = story.plan("a", "t0", "t1", stages=[])
    story.evidence.diary.commands.append(Command("cancel", "a", "killed", ["t0", "t1"], part_done=True))
    for at, task in enumerate(tasks):
        task.event("TaskCancelled", reason="killed" if at < reached else "another action")
    assert story.broken == broken
