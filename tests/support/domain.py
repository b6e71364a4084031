"""Builds Tasks, Plans and Schedules in known states, in memory, for the decision tables of tests/domain."""

from collections import Counter

import pytest

from executor.domain.failure import Failure, FailureType
from executor.domain.plan import Plan, Tally
from executor.domain.plan import control as plan_control
from executor.domain.plan.lifecycle import advance_lifecycle
from executor.domain.plan.state import Origin
from executor.domain.plan.tally import counters_of
from executor.domain.plan.waves import deal
from executor.domain.request import Action, Request
from executor.domain.schedule import control as schedule_control
from executor.domain.schedule.attempts import AttemptResult, conclude, settle
from executor.domain.schedule.firing import fire
from executor.domain.schedule.spec import ScheduleSpec
from executor.domain.schedule.state import PlanCopy
from executor.domain.spec import PlanDefinition
from executor.domain.task import Task
from executor.domain.task.control import Setting, control, obey
from tests.support.plans import stage

NOW = 1_798_761_600_000  # 2027-01-01T00:00:00Z
SECOND, MINUTE = 1000, 60_000
STAGES = ("a", "b")


def table(text):
    """Runs a test for each row. `row` is the row's first cell, and `expected` has the rest by column."""
    columns, *rows = (line.split() for line in text.strip().splitlines())
    cases = [pytest.param(row, dict(zip(columns, cells, strict=True)), id=row) for row, *cells in rows]
    return pytest.mark.parametrize(("row", "expected"), cases)


def request(action, at=NOW, **flags):
    return Request(Action(action), "ann", at, **flags)


def events_since(aggregate, version):
    return [event.type for event in aggregate.unsaved[version:]]


# Tasks


def failure(stage="b", code="HTTP_400", type=FailureType.EXECUTION):
    return Failure(type, code, "it went wrong", stage)


def act(task, action, setting=None, **flags):
    # Two requests of one person never have the same time.
    control(task, request(action, NOW + task.version, **flags), setting or Setting(NOW))


def start_stage(task, name):
    task.start_stage(name, 60, NOW)


def run_stage(task, name, **ending):
    start_stage(task, name)
    task.end_stage(NOW, last=name == STAGES[-1], **ending)


def start_undo_part(task, part):
    task.plan_undo(part, ["restore"], NOW)
    start_stage(task, part)


def _skip_all(task):
    for name in STAGES:
        run_stage(task, name, skipped=True)


def _undo_all(task):
    for part in ("undo b", "undo a"):
        start_undo_part(task, part)
        task.end_stage(NOW, last=part == "undo a")


_BUSY = Setting(NOW, busy=True)
# Each state, by the state that it follows and what happens in between.
TASK_STATES = {
    "pending": (None, None),
    "in_preflight": (None, lambda task: start_stage(task, "preflight")),
    "preflight_failed": ("in_preflight", lambda task: task.fail(failure("preflight"), NOW)),
    "held_untouched": ("pending", lambda task: act(task, "pause")),
    "cancelled_untouched": ("pending", lambda task: act(task, "cancel")),
    "superseded": ("pending", lambda task: task.supersede("later-0", NOW)),
    "skipped": ("pending", _skip_all),
    "between_stages": ("pending", lambda task: run_stage(task, "a")),
    "held": ("between_stages", lambda task: act(task, "pause")),
    "resuming": ("held", lambda task: act(task, "resume")),
    "paused_with_plan": ("between_stages", lambda task: task.stand_by(NOW, paused=True)),
    "cancelled": ("between_stages", lambda task: act(task, "cancel")),
    "in_stage": ("between_stages", lambda task: start_stage(task, "b")),
    "pause_requested": ("in_stage", lambda task: act(task, "pause", _BUSY)),
    "cancel_requested": ("in_stage", lambda task: act(task, "cancel", _BUSY)),
    "rollback_requested": ("in_stage", lambda task: act(task, "rollback", _BUSY)),
    "terminated": ("in_stage", lambda task: act(task, "cancel", terminate=True)),
    "completed": ("in_stage", lambda task: task.end_stage(NOW, last=True)),
    "failed": ("in_stage", lambda task: task.fail(failure(), NOW)),
    "dropped": ("failed", lambda task: act(task, "drop")),
    "retried": ("failed", lambda task: act(task, "retry")),
    "undoing_itself": ("failed", lambda task: obey(task, NOW, undo_failure=True)),
    "undid_itself": ("undoing_itself", _undo_all),
    "rolling_back": ("completed", lambda task: act(task, "rollback")),
    "rolled_back": ("rolling_back", _undo_all),
    "in_undo": ("rolling_back", lambda task: start_undo_part(task, "undo b")),
    "undo_failed": ("in_undo", lambda task: task.fail(failure("undo b"), NOW)),
    "undo_dropped": ("undo_failed", lambda task: act(task, "drop")),
    "undo_retried": ("undo_failed", lambda task: act(task, "retry")),
}


def task_in(state, wave=0):
    """Returns the Task `p-0`, whose stages are `a` and `b`, in one of TASK_STATES."""
    before, change = TASK_STATES[state]
    if before:
        task = task_in(before, wave)
    else:
        task = Task.create("p-0", {"id": "acme"}, NOW, wave, preflight=state == "in_preflight")
    if change:
        change(task)
    return task


# Plans


def tally(*waves):
    """Counts Tasks. Each argument lists the states of one wave's Tasks, as in "completed failed"."""
    tasks = [task_in(state, wave) for wave, states in enumerate(waves) for state in states.split()]
    return Tally(Counter(counter for task in tasks for counter in counters_of(task)))


def definition(**keys):
    return PlanDefinition.model_validate({"name": "change", "version": "1", "stages": [stage("a")], **keys})


def ready_plan(tenants=2, **keys):
    written = definition(**keys)
    waves, _ = deal(written, [{"id": f"t{number}"} for number in range(tenants)])
    plan = Plan.create(
        "p", written, waves, [], Origin("ann", "ann", "trace", None, None, None, "digest"), NOW
    )
    plan.accept(NOW)
    return plan


def running_plan(tenants=2, **keys):
    """Returns a plan that has started, and has reached its first wave."""
    plan = ready_plan(tenants, **keys)
    untouched = ["pending " * wave.size for wave in plan.waves]
    act_on_plan(plan, "start", *untouched)
    advance(plan, *untouched)
    return plan


def act_on_plan(plan, action, *waves, **flags):
    counts, asked = tally(*waves), request(action, **flags)
    if action == "approve":
        plan_control.approve(plan, counts, asked, None)
    elif action == "update":
        plan_control.update(plan, counts, asked, {"max_concurrency": 99})
    else:
        plan_control.control(plan, counts, asked)


def advance(plan, *waves, after=0, idle=True, confirmed=True):
    """Advances the plan, `after` milliseconds after a Task last ended."""
    advance_lifecycle(plan, tally(*waves), NOW + after, last_end=NOW, idle=idle, confirmed=confirmed)


_WITH_APPROVAL = {"waves": [{"name": "canary", "size": 1}, {"name": "rest", "approve": True}]}
# Each state, by the plan's keys, a person's action, and the states that its Tasks then reach.
PLAN_STATES = {
    "ready": ({}, None, ["pending pending"]),
    "running": ({}, None, ["in_stage pending"]),
    "running_failing": ({}, None, ["failed in_stage"]),
    "paused": ({}, "pause", ["paused_with_plan pending"]),
    "awaiting_approval": (_WITH_APPROVAL, None, ["completed", "pending"]),
    "cancelling": ({}, "cancel", ["failed cancel_requested"]),
    "rolling_back": ({}, "rollback", ["rolling_back cancelled_untouched"]),
    "completed": ({}, None, ["completed completed"]),
    "partly_failed": ({}, None, ["completed failed"]),
    "failed": ({}, None, ["failed failed"]),
    "over_budget": ({"max_failures": 0}, None, ["failed pending"]),
    "cancelled": ({}, "cancel", ["completed cancelled"]),
    "rolled_back": ({}, "rollback", ["rolled_back cancelled_untouched"]),
    "rollback_failed": ({}, "rollback", ["rolled_back undo_failed"]),
}


def plan_in(state):
    """Returns a plan of two tenants in one of PLAN_STATES, and the states of its Tasks by wave."""
    keys, action, waves = PLAN_STATES[state]
    plan = ready_plan() if state == "ready" else running_plan(**keys)
    if action:
        act_on_plan(plan, action, "pending pending")
    advance(plan, *waves)
    return plan, waves


# Schedules

A_TASK = {"name": "shop.reindex"}
A_PLAN = PlanCopy("change", "digest", [], 2)


def at(minute, second=0):
    return NOW + minute * MINUTE + round(second * SECOND)


def asked(minute, second=0):
    return schedule_control.Asked("ann", at(minute, second))


def schedule_spec(**keys):
    return ScheduleSpec.model_validate({"name": "often", "cron": "* * * * *", "task": A_TASK, **keys})


def new_schedule(plan=None, enabled=None, **keys):
    """Returns the schedule `s`, added at minute 0. By default it calls a task each minute, from minute 1."""
    return schedule_control.create("s", schedule_spec(**keys), plan, enabled, asked(0))


def tick(schedule, minute, second=0, beat_since=NOW):
    """Does what a beat does at that time."""
    now = at(minute, second)
    settle(schedule, now)
    if not fire(schedule, now, beat_since):
        settle(schedule, now)


def end_attempt(schedule, minute, second=0, **result):
    """Ends the attempt of the oldest open execution. Without an `error`, it has succeeded."""
    now = at(minute, second)
    conclude(schedule, schedule.open[0], AttemptResult(now, **result), now)
    settle(schedule, now)


def history(schedule):
    """Returns each record as its minutes and status, such as "1 SUCCESS" or "2-4 SKIPPED"."""
    lines = []
    for execution in schedule.unsaved_executions:
        times = dict.fromkeys((execution.scheduled_for, execution.scheduled_until or execution.scheduled_for))
        minutes = "-".join(f"{(time - NOW) / MINUTE:g}" for time in times)
        lines.append(f"{minutes} {execution.status}")
    return lines
