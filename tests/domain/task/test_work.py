import pytest

from executor import Refused
from executor.domain.failure import FailureType
from tests.support.domain import MINUTE, NOW, act, events_since, failure, run_stage, start_stage, task_in


def test_the_events_of_a_task_that_passes_its_preflight_and_runs_its_stages():
    task = task_in("in_preflight")
    task.end_stage(NOW, last=False)
    start_stage(task, "a")
    task.complete_step(NOW)
    task.end_stage(NOW, last=False)
    run_stage(task, "b", skipped=True)
    assert events_since(task, 0) == [
        "TaskCreated",
        "TaskPreflightStarted",
        "TaskPreflightPassed",
        "TaskStarted",
        "TaskStageStarted",
        "TaskStepCompleted",
        "TaskStageCompleted",
        "TaskStageStarted",
        "TaskStageSkipped",
        "TaskCompleted",
    ]
    assert (task.checkpoint.completed_stages, task.checkpoint.skipped_stages) == (("a",), ("b",))


@pytest.mark.parametrize("state", ["in_stage", "held", "completed", "failed", "cancelled", "rolled_back"])
def test_no_stage_starts_on_a_task_that_is_in_one_or_has_stopped(state):
    with pytest.raises(Refused):
        start_stage(task_in(state), "b")


@pytest.mark.parametrize(
    ("state", "reported", "status", "recorded"),
    [
        ("in_stage", "EXECUTION", "FAILED", "EXECUTION"),
        ("in_stage", "TIMEOUT", "FAILED", "TIMEOUT"),
        ("in_preflight", "EXECUTION", "VALIDATION_FAILED", "VALIDATION"),
        ("in_preflight", "INFRASTRUCTURE", "VALIDATION_FAILED", "INFRASTRUCTURE"),
        ("in_undo", "EXECUTION", "ROLLBACK_FAILED", "ROLLBACK"),
    ],
)
def test_a_failure_is_named_for_the_phase_that_it_ends(state, reported, status, recorded):
    task = task_in(state)
    task.fail(failure(type=FailureType(reported)), NOW)
    assert (task.status, task.latest_failure.type, task.dead) == (status, recorded, True)


def test_a_failed_preflight_does_not_say_that_nothing_was_touched_if_an_earlier_attempt_did():
    task = task_in("in_preflight")
    task.end_stage(NOW, last=False)
    start_stage(task, "a")
    task.fail(failure("a"), NOW)
    act(task, "retry", from_start=True)
    start_stage(task, "preflight")
    task.fail(failure("preflight"), NOW)
    assert task.status == "FAILED"


@pytest.mark.parametrize(
    ("steps_completed", "untried", "tried"),
    [(0, False, {0: 1}), (0, True, {}), (2, False, {0: 3}), (2, True, {0: 2})],
)
def test_a_failed_step_is_to_be_undone_unless_it_certainly_had_no_effect(steps_completed, untried, tried):
    task = task_in("pending")
    start_stage(task, "a")
    for _ in range(steps_completed):
        task.complete_step(NOW)
    task.fail(failure("a"), NOW, untried=untried)
    assert task.tried == tried


def test_each_step_has_its_own_count_of_retries_and_the_last_ten_errors_are_kept():
    task = task_in("in_stage")
    for number in range(12):
        task.schedule_retry(failure(code=str(number)), 1, NOW)
    assert task.current.retries == 12
    task.complete_step(NOW)
    assert (task.current.retries, task.attempts) == (0, 12)
    assert [int(earlier.failure.code) for earlier in task.history] == [2, 3, 4, 5, 6, 7, 8, 9, 10, 11]


@pytest.mark.parametrize(
    ("losses", "watched", "code"), [(4, None, None), (5, None, "POISON"), (5, "celery-id", None)]
)
def test_the_fifth_lost_worker_fails_the_task_unless_it_only_waits_for_a_celery_task(losses, watched, code):
    task = task_in("in_stage")
    task.unsettle("the step", NOW, watched=watched)
    task.lose_worker("b", losses, NOW)
    assert (task.failure and task.failure.code) == code


@pytest.mark.parametrize(
    ("settled", "end", "not_undone"),
    [
        (False, "fail", ["b: POST /index may still take effect"]),
        (False, "cancel", ["b: POST /index may still take effect"]),
        (False, "rollback", ["b: POST /index may still take effect"]),
        (True, "fail", []),
        (True, "rollback", []),
    ],
)
def test_a_stopped_task_lists_a_step_whose_outcome_is_unknown(settled, end, not_undone):
    task = task_in("in_stage")
    task.unsettle("POST /index", NOW)
    if settled:
        task.settle(task.idempotency_key, NOW)
    if end == "fail":
        task.fail(failure(), NOW)
    else:
        act(task, end, terminate=True)
    if end == "rollback":
        task.finish(NOW)
    assert task.not_undone == not_undone


@pytest.mark.parametrize(("after", "listed"), [(60 * MINUTE - 1, 1), (60 * MINUTE, 0)])
def test_a_try_that_its_repeat_may_have_overtaken_is_listed_for_an_hour(after, listed):
    task = task_in("in_stage")
    task.doubt_earlier_try("POST /index", NOW)
    task.fail(failure(), NOW + after)
    assert len(task.not_undone) == listed


def test_what_an_undo_left_behind_outlasts_a_retry():
    task = task_in("rolling_back")
    task.leave("a: POST /mail", NOW)
    task.leave("a: POST /mail", NOW)
    task.finish(NOW)
    act(task, "retry")
    act(task, "rollback")
    task.finish(NOW)
    assert (task.status, task.not_undone) == ("ROLLED_BACK", ["a: POST /mail"])


@pytest.mark.parametrize(("stages_kept", "next_stage"), [([], 0), (["a"], 1)])
def test_a_lost_write_fails_a_completed_task_back_to_that_stage(stages_kept, next_stage):
    task = task_in("completed")
    task.lose_write(failure(code="WRITE_LOST"), stages_kept, NOW)
    assert (task.status, task.stage) == ("FAILED", next_stage)


def test_a_lost_restore_makes_the_whole_undo_run_again():
    task = task_in("rolled_back")
    task.lose_write(failure(code="WRITE_LOST"), [], NOW)
    assert (task.status, task.undo.done) == ("ROLLBACK_FAILED", ())
