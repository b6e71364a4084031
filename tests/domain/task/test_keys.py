import pytest

from executor.domain.task.keys import Rejection
from tests.support.domain import NOW, act, failure, run_stage, start_stage, start_undo_part, task_in


def sent_key(task):
    return task.unspent(task.idempotency_key)


def retry_stage_b(task, **flags):
    act(task, "retry", **flags)
    if task.stage == 0:
        run_stage(task, "a")
    start_stage(task, "b")


def test_each_step_of_the_preflight_the_stages_and_the_undo_has_its_own_key():
    task, keys = task_in("in_preflight"), []

    def run_two_steps(last=False):
        keys.append(sent_key(task))
        task.complete_step(NOW)
        keys.append(sent_key(task))
        task.end_stage(NOW, last=last)

    run_two_steps()
    for name in ("a", "b"):
        start_stage(task, name)
        run_two_steps(last=name == "b")
    act(task, "rollback")
    for part in ("undo b", "undo a"):
        start_undo_part(task, part)
        run_two_steps()
    assert len(set(keys)) == 10


def test_a_transient_retry_and_a_lost_worker_keep_the_key():
    task = task_in("in_stage")
    key = sent_key(task)
    task.schedule_retry(failure(), 1, NOW)
    task.lose_worker("b", 1, NOW)
    assert sent_key(task) == key


@pytest.mark.parametrize(
    ("state", "flags", "same"),
    [
        ("failed", {}, True),
        ("terminated", {}, True),
        ("failed", {"from_start": True}, False),
        ("rolled_back", {}, False),
        ("undid_itself", {}, False),
    ],
)
def test_a_retry_has_new_keys_only_if_the_work_is_to_be_done_anew(state, flags, same):
    task = task_in(state)
    retry_stage_b(task, **flags)
    assert (sent_key(task) == sent_key(task_in("in_stage"))) is same


@pytest.mark.parametrize("state", ["in_stage", "in_undo"])
@pytest.mark.parametrize(("code", "same"), [("HTTP_400", True), ("FAIL_WHEN", False)])
def test_a_retry_after_fail_when_starts_a_new_job(state, code, same):
    task = task_in(state)
    key, name = sent_key(task), task.current.stage
    task.fail(failure(name, code), NOW)
    act(task, "retry")
    start_stage(task, name)
    assert (sent_key(task) == key) is same


def test_a_retry_after_a_lost_write_has_new_keys():
    task = task_in("completed")
    task.lose_write(failure(code="WRITE_LOST"), ["a"], NOW)
    retry_stage_b(task)
    assert sent_key(task) != sent_key(task_in("in_stage"))


ENDINGS = {
    "5xx": lambda task: task.fail(failure(), NOW, rejection=Rejection(task.idempotency_key)),
    "4xx": lambda task: task.fail(failure(), NOW, rejection=Rejection()),
    "unsent": lambda task: task.fail(failure(), NOW, untried=True),
    "unknown": lambda task: task.fail(failure(), NOW),
    "terminated": lambda task: act(task, "cancel", terminate=True),
    "succeeded": lambda task: (task.complete_step(NOW), task.fail(failure(), NOW, untried=True)),
}


@pytest.mark.parametrize(
    ("runs", "suffix"),
    [
        ("5xx", "-r1"),
        ("5xx 5xx", "-r2"),
        ("4xx", ""),
        ("4xx 5xx", "-r1"),
        ("unsent 5xx", "-r1"),
        ("unknown 5xx", ""),
        ("terminated 5xx", ""),
        ("succeeded 5xx", ""),
        ("5xx unknown 5xx", "-r1"),
    ],
)
def test_a_5xx_replaces_a_key_unless_a_request_with_it_may_have_taken_effect(runs, suffix):
    task = task_in("in_stage")
    first = sent_key(task)
    for ending in runs.split():
        ENDINGS[ending](task)
        retry_stage_b(task)
    assert sent_key(task) == first + suffix


def test_an_instance_that_has_answered_keeps_its_key_while_another_gets_a_new_one():
    task = task_in("in_stage")
    task.fail(failure(), NOW, rejection=Rejection("second", kept_keys=("first",)))
    retry_stage_b(task)
    task.fail(failure(), NOW, rejection=Rejection("first"))
    assert (task.unspent("first"), task.unspent("second")) == ("first", "second-r1")
