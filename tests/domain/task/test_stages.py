import pytest

from executor.domain.task.stages import parts_to_come, stage_statuses
from tests.support.domain import NOW, STAGES, act, failure, run_stage, start_undo_part, table, task_in


@table("""
                    a            b
    pending         NOT_BEGUN    NOT_BEGUN
    in_preflight    NOT_BEGUN    NOT_BEGUN
    between_stages  COMPLETED    NOT_BEGUN
    in_stage        COMPLETED    RUNNING
    terminated      COMPLETED    INTERRUPTED
    failed          COMPLETED    FAILED
    completed       COMPLETED    COMPLETED
    skipped         SKIPPED      SKIPPED
    rolling_back    COMPLETED    COMPLETED
    in_undo         COMPLETED    ROLLING_BACK
    undo_failed     COMPLETED    ROLLBACK_FAILED
    rolled_back     ROLLED_BACK  ROLLED_BACK
    undid_itself    ROLLED_BACK  ROLLED_BACK
""")
def test_the_status_of_each_stage(row, expected):
    assert stage_statuses(task_in(row), STAGES) == expected


def test_a_stage_whose_effect_remains_is_not_shown_as_rolled_back():
    task = task_in("rolling_back")
    task.leave("a: POST /mail", NOW)
    task.finish(NOW)
    assert stage_statuses(task, STAGES) == {"a": "NOT_UNDONE", "b": "ROLLED_BACK"}


@pytest.mark.parametrize(
    ("state", "parts"),
    [
        ("completed", ["undo b", "undo a", "announce", "after_rollback"]),
        ("failed", ["undo b", "undo a", "announce", "after_rollback"]),
        ("in_stage", ["undo b", "undo a", "announce", "after_rollback"]),
        ("between_stages", ["undo a", "announce", "after_rollback"]),
        ("skipped", []),
        ("pending", []),
    ],
)
def test_an_undo_takes_the_stages_that_began_last_first(state, parts):
    task = task_in(state)
    act(task, "rollback")
    assert parts_to_come(task, STAGES) == parts


def test_an_undo_leaves_out_a_stage_that_was_skipped():
    task = task_in("pending")
    run_stage(task, "a", skipped=True)
    run_stage(task, "b")
    act(task, "rollback")
    assert parts_to_come(task, STAGES) == ["undo b", "announce", "after_rollback"]


@pytest.mark.parametrize(
    ("done", "parts"),
    [
        ("undo b", ["undo a", "announce", "after_rollback"]),
        # `undo b` had no steps, so it was never begun.
        ("undo a", ["announce", "after_rollback"]),
        ("after_rollback", []),
    ],
)
def test_an_undo_goes_on_after_its_last_finished_part(done, parts):
    task = task_in("rolling_back")
    start_undo_part(task, done)
    task.end_stage(NOW, last=False)
    assert parts_to_come(task, STAGES) == parts


def test_a_retried_undo_goes_on_from_the_part_that_failed():
    task = task_in("in_undo")
    task.end_stage(NOW, last=False)
    start_undo_part(task, "undo a")
    task.fail(failure("undo a"), NOW)
    act(task, "retry", from_start=True)
    assert parts_to_come(task, STAGES) == ["undo a", "announce", "after_rollback"]
