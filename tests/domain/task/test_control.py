import pytest

from executor import Refused
from executor.domain.task.control import Setting, obey
from tests.support.domain import NOW, act, failure, run_stage, start_stage, table, task_in

BUSY = Setting(NOW, busy=True)


def outcome(state, action, setting=None, **flags):
    """Returns the Task's new status, or `noted` if it records the action and keeps its status.

    It is `no` if the action is refused, and `.` if the action is accepted and changes nothing.
    """
    task = task_in(state)
    before = task.copy()
    try:
        act(task, action, setting, **flags)
    except Refused:
        assert task == before
        return "no"
    if task == before:
        return "."
    once = task.copy()
    act(task, action, setting, **flags)
    assert task == once, "the repeat has recorded something"
    return "noted" if task.status is before.status else task.status


@table("""
                         pause   resume    cancel     retry         rollback      drop
    pending              PAUSED  .         CANCELLED  no            CANCELLED     no
    held_untouched       .       PENDING   CANCELLED  no            CANCELLED     no
    between_stages       PAUSED  .         CANCELLED  no            ROLLING_BACK  no
    in_stage             noted   .         noted      no            ROLLING_BACK  no
    held                 .       RESUMING  CANCELLED  no            ROLLING_BACK  no
    resuming             PAUSED  .         CANCELLED  no            ROLLING_BACK  no
    retried              PAUSED  .         CANCELLED  .             ROLLING_BACK  no
    completed            no      no        no         no            ROLLING_BACK  no
    preflight_failed     no      no        no         PENDING       .             noted
    failed               no      no        no         PENDING       ROLLING_BACK  noted
    dropped              no      no        no         PENDING       ROLLING_BACK  .
    cancelled            no      no        .          PENDING       ROLLING_BACK  no
    cancelled_untouched  no      no        .          PENDING       .             no
    rolling_back         no      no        no         no            .             no
    undoing_itself       no      no        no         no            .             no
    rolled_back          no      no        no         PENDING       .             no
    undid_itself         no      no        no         PENDING       .             no
    undo_failed          no      no        no         ROLLING_BACK  ROLLING_BACK  noted
    undo_retried         no      no        no         .             .             no
""")
def test_what_each_action_does_and_that_its_repeat_records_nothing(row, expected):
    assert {action: outcome(row, action) for action in expected} == expected


@table("""
                        pause  resume  cancel  retry  rollback  drop
    in_preflight        noted  .       noted   no     noted     no
    between_stages      noted  .       noted   no     noted     no
    in_stage            noted  .       noted   no     noted     no
    pause_requested     .      noted   noted   no     noted     no
    cancel_requested    no     no      .       no     noted     no
    rollback_requested  no     no      no      no     .         no
    in_undo             no     no      no      no     .         no
""")
def test_an_action_waits_for_the_worker_that_has_the_task(row, expected):
    assert {action: outcome(row, action, BUSY) for action in expected} == expected


@pytest.mark.parametrize(
    ("state", "action", "flags", "setting", "expected"),
    [
        ("in_stage", "cancel", {"terminate": True}, {}, "CANCELLED"),
        ("in_stage", "cancel", {"terminate": True}, {"busy": True}, "noted"),
        ("cancel_requested", "cancel", {"terminate": True}, {"busy": True}, "noted"),
        ("rollback_requested", "rollback", {"force": True}, {"busy": True}, "noted"),
        ("rolling_back", "rollback", {"force": True}, {}, "noted"),
        ("paused_with_plan", "resume", {}, {"plan_paused": True}, "no"),
        ("failed", "retry", {}, {"plan_rolled_back": True}, "no"),
        ("rolled_back", "retry", {}, {"plan_rolled_back": True}, "no"),
        ("undo_failed", "retry", {}, {"plan_rolled_back": True}, "ROLLING_BACK"),
        ("failed", "retry", {}, {"superseded_by": "later"}, "no"),
        ("failed", "retry", {"force": True}, {"superseded_by": "later"}, "PENDING"),
        ("failed", "retry", {}, {"stale_at": NOW - 1}, "PENDING"),
        ("failed", "retry", {}, {"stale_at": NOW}, "no"),
        ("failed", "retry", {"from_start": True}, {"stale_at": NOW}, "PENDING"),
        ("rolled_back", "retry", {}, {"stale_at": NOW}, "PENDING"),
    ],
)
def test_how_options_and_circumstances_change_an_action(state, action, flags, setting, expected):
    assert outcome(state, action, Setting(NOW, **setting), **flags) == expected


@pytest.mark.parametrize(
    ("state", "action", "message"),
    [
        ("completed", "retry", "is COMPLETED, so `retry` does not apply. Allowed: rollback."),
        ("failed", "pause", "is FAILED, so `pause` does not apply. Allowed: retry, rollback."),
        ("rolling_back", "cancel", "is ROLLING_BACK, so `cancel` does not apply. Allowed: nothing."),
        (
            "cancel_requested",
            "pause",
            "is RUNNING with a cancel on its way, so `pause` does not apply. Allowed: rollback.",
        ),
    ],
)
def test_a_refusal_gives_the_state_and_what_is_allowed(state, action, message):
    with pytest.raises(Refused) as refusal:
        act(task_in(state), action)
    assert str(refusal.value) == f"Tenant acme {message}"


@table("""
                        in_mid_stage  after_stage   after_last_stage  after_failure
    in_stage            RUNNING       RUNNING       COMPLETED         FAILED
    pause_requested     RUNNING       PAUSED        COMPLETED         FAILED
    cancel_requested    RUNNING       CANCELLED     COMPLETED         FAILED
    rollback_requested  ROLLING_BACK  ROLLING_BACK  ROLLING_BACK      ROLLING_BACK
""")
def test_what_becomes_of_a_request_when_the_worker_releases_the_task(row, expected):
    tasks = {moment: task_in(row) for moment in expected}
    tasks["after_stage"].end_stage(NOW, last=False)
    tasks["after_last_stage"].end_stage(NOW, last=True)
    tasks["after_failure"].fail(failure(), NOW)
    for task in tasks.values():
        obey(task, NOW, undo_failure=False)
    assert {moment: task.status for moment, task in tasks.items()} == expected


@pytest.mark.parametrize(
    ("state", "status"),
    [("failed", "ROLLING_BACK"), ("preflight_failed", "VALIDATION_FAILED"), ("cancelled", "CANCELLED")],
)
def test_on_failure_undoes_only_a_task_that_failed_in_a_stage(state, status):
    task = task_in(state)
    obey(task, NOW, undo_failure=True)
    assert task.status == status


def test_a_task_that_was_paused_by_name_can_be_resumed_while_its_plan_stays_paused():
    task = task_in("held")
    act(task, "resume", Setting(NOW, plan_paused=True))
    assert (task.status, task.held) == ("RESUMING", False)


def test_a_rollback_waits_for_a_celery_task_that_is_still_running():
    task = task_in("in_stage")
    task.unsettle("shop.reindex", NOW, watched="celery-id")
    act(task, "rollback")
    obey(task, NOW, undo_failure=False)
    assert task.status == "RUNNING"
    task.settle("celery-id", NOW)
    obey(task, NOW, undo_failure=False)
    assert task.status == "ROLLING_BACK"


@pytest.mark.parametrize(
    ("state", "flags", "next_stage", "stages_to_undo"),
    [
        ("failed", {}, 1, [0, 1]),
        ("cancelled", {}, 1, [0]),
        ("failed", {"from_start": True}, 0, [0, 1]),
        ("rolled_back", {}, 0, []),
    ],
)
def test_where_a_retry_goes_on_from(state, flags, next_stage, stages_to_undo):
    task = task_in(state)
    act(task, "retry", **flags)
    assert (task.stage, sorted(task.tried)) == (next_stage, stages_to_undo)


def test_a_retry_of_an_untouched_tenant_repeats_its_preflight():
    task = task_in("in_preflight")
    task.end_stage(NOW, last=False)
    start_stage(task, "a")
    task.fail(failure("a"), NOW, untried=True)
    act(task, "retry")
    assert task.phase == "preflight"


@pytest.mark.parametrize(
    ("state", "in_bulk", "wave_open", "waits"),
    [
        ("failed", True, True, False),
        ("rolled_back", False, True, False),
        ("rolled_back", True, True, True),
        ("cancelled_untouched", False, False, True),
    ],
)
def test_whether_a_retried_task_waits_for_its_wave_and_the_budget(state, in_bulk, wave_open, waits):
    task = task_in(state)
    act(task, "retry", Setting(NOW, wave_open=wave_open), in_bulk=in_bulk)
    assert task.fresh is waits


def test_a_retried_task_counts_as_failed_until_it_completes_or_is_cancelled():
    completed, cancelled = task_in("retried"), task_in("retried")
    assert completed.counted
    run_stage(completed, "b")
    act(cancelled, "cancel")
    assert (completed.counted, cancelled.counted) == (False, False)
