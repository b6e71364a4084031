import pytest

from executor import PlanStatus, Refused, TaskStatus
from executor.domain.states import (
    PLAN_TRANSITIONS,
    TASK_TRANSITIONS,
    ExecutionStatus,
    ScheduleStatus,
    move_plan,
    move_schedule,
    move_task,
)

PLAN_MOVES = {
    "CREATED": "VALIDATING",
    "VALIDATING": "READY",
    "READY": "RUNNING CANCELLED",
    "RUNNING": "PAUSED COMPLETED PARTIAL_FAILED FAILED CANCELLED ROLLING_BACK",
    "PAUSED": "RUNNING COMPLETED PARTIAL_FAILED FAILED CANCELLED ROLLING_BACK",
    "COMPLETED": "RUNNING ROLLING_BACK",
    "PARTIAL_FAILED": "RUNNING ROLLING_BACK",
    "FAILED": "RUNNING ROLLING_BACK",
    "CANCELLED": "RUNNING ROLLING_BACK",
    "ROLLING_BACK": "ROLLED_BACK FAILED",
    "ROLLED_BACK": "",
}
TASK_MOVES = {
    "CREATED": "PENDING CANCELLED",
    "PENDING": "VALIDATING RUNNING PAUSED FAILED CANCELLED ROLLING_BACK",
    "VALIDATING": "PENDING RUNNING VALIDATION_FAILED FAILED CANCELLED ROLLING_BACK",
    "VALIDATION_FAILED": "PENDING",
    "RUNNING": "PAUSED COMPLETED FAILED CANCELLED ROLLING_BACK",
    "PAUSED": "PENDING RESUMING FAILED CANCELLED ROLLING_BACK",
    "RESUMING": "RUNNING PAUSED FAILED CANCELLED ROLLING_BACK",
    "COMPLETED": "FAILED ROLLING_BACK",
    "FAILED": "PENDING ROLLING_BACK",
    "CANCELLED": "PENDING ROLLING_BACK",
    "ROLLING_BACK": "ROLLED_BACK ROLLBACK_FAILED",
    "ROLLED_BACK": "PENDING ROLLBACK_FAILED",
    "ROLLBACK_FAILED": "ROLLING_BACK",
}
SCHEDULE_MOVES = {
    "ACTIVE": "PAUSED FAILED COMPLETED CANCELLED",
    "PAUSED": "ACTIVE COMPLETED CANCELLED",
    "FAILED": "ACTIVE COMPLETED CANCELLED",
    "COMPLETED": "ACTIVE",
    "CANCELLED": "ACTIVE",
}


@pytest.mark.parametrize(
    ("states", "move", "moves"),
    [
        (PlanStatus, move_plan, PLAN_MOVES),
        (TaskStatus, move_task, TASK_MOVES),
        (ScheduleStatus, move_schedule, SCHEDULE_MOVES),
    ],
)
def test_only_the_listed_moves_are_allowed(states, move, moves):
    for current in states:
        for target in states:
            if target in moves[current].split():
                assert move(current, target) is target
            else:
                with pytest.raises(Refused, match=f"is {current}, so it cannot become {target}"):
                    move(current, target)


@pytest.mark.parametrize(
    ("states", "quality", "expected"),
    [
        (PlanStatus, "ended", "COMPLETED PARTIAL_FAILED FAILED CANCELLED ROLLED_BACK"),
        (TaskStatus, "ended", "COMPLETED VALIDATION_FAILED FAILED CANCELLED ROLLED_BACK ROLLBACK_FAILED"),
        (TaskStatus, "failed", "VALIDATION_FAILED FAILED ROLLBACK_FAILED"),
        (ScheduleStatus, "ended", "COMPLETED CANCELLED"),
        (ExecutionStatus, "ended", "SUCCESS FAILED TIMEOUT SKIPPED"),
    ],
)
def test_which_states_are_ends_and_failures(states, quality, expected):
    assert {state for state in states if getattr(state, quality)} == set(expected.split())


@pytest.mark.parametrize(
    ("states", "table"), [(PlanStatus, PLAN_TRANSITIONS), (TaskStatus, TASK_TRANSITIONS)]
)
def test_every_state_can_be_reached_and_can_come_to_an_end(states, table):
    def reach(state):
        found = {state}
        for _ in states:
            found |= {target for source in found for target in table[source]}
        return found

    assert reach(states.CREATED) == set(states)
    assert all(any(target.ended for target in reach(state)) for state in states)


def test_a_move_that_is_not_in_the_table_is_refused():
    with pytest.raises(Refused, match="ROLLING_BACK, so it cannot become RUNNING"):
        move_plan(PlanStatus.ROLLING_BACK, PlanStatus.RUNNING)
    with pytest.raises(Refused, match="PENDING, so it cannot become COMPLETED"):
        move_task(TaskStatus.PENDING, TaskStatus.COMPLETED)
