from dataclasses import replace

import pytest

from executor.domain.plan import Plan
from executor.domain.schedule import control
from executor.domain.schedule.state import Schedule
from executor.domain.task import Task
from tests.support.domain import (
    NOW,
    PLAN_STATES,
    TASK_STATES,
    act,
    asked,
    at,
    end_attempt,
    new_schedule,
    plan_in,
    schedule_spec,
    task_in,
    tick,
)


def replay(blank, events):
    for event in events:
        blank.apply(event)
    return blank


@pytest.mark.parametrize("state", TASK_STATES)
def test_a_tasks_events_give_its_state(state):
    task = task_in(state)
    assert replay(Task(id=task.id), task.unsaved) == task


@pytest.mark.parametrize("state", PLAN_STATES)
def test_a_plans_events_give_its_state(state):
    plan, _ = plan_in(state)
    assert replay(Plan(id=plan.id), plan.unsaved) == plan


def test_a_schedules_events_give_its_state_after_each_change():
    schedule = new_schedule(overlap="queue")
    for change in (
        lambda: tick(schedule, 2),
        lambda: end_attempt(schedule, 2, 1, error="down"),
        lambda: tick(schedule, 2, 6),
        lambda: end_attempt(schedule, 2, 7),
        lambda: tick(schedule, 9, beat_since=at(8)),
        lambda: control.update(schedule, schedule_spec(cron="@hourly"), None, False, asked(10)),
        lambda: control.delete(schedule, asked(11)),
    ):
        version = schedule.version
        change()
        assert schedule.version > version
        assert replay(Schedule(id="s", spec=schedule_spec(name="other")), schedule.unsaved) == schedule


@pytest.mark.parametrize("sequence", [1, 3, None])
def test_an_event_that_is_not_the_next_is_refused(sequence):
    created, started, *_ = task_in("in_stage").unsaved
    task = replay(Task(id="p-0"), [created])
    with pytest.raises(ValueError, match="is at version 1"):
        task.apply(replace(started, sequence=sequence))
    assert (task.version, task.status) == (1, "PENDING")


def test_history_does_not_run_backwards_with_a_slow_clock():
    task = task_in("pending")
    task.start_stage("a", 60, NOW - 5)
    assert {event.at for event in task.unsaved} == {NOW}


def test_a_change_to_a_copy_leaves_the_original_as_it_was():
    task = task_in("in_stage")
    act(task.copy(), "rollback")
    assert task == task_in("in_stage")
    assert task.unsaved == task_in("in_stage").unsaved
