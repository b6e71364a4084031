"""Each of the checker's rules fails on evidence that breaks it, and on no other."""

import pytest

from chaos.checker import check
from chaos.checker.vacuity import check_vacuity
from chaos.checker.verdict import Rule
from chaos.evidence import Kind, ScheduleRecord
from executor import ExecutionStatus, ExecutionView, PlanStatus, ReplayView, TaskStatus
from tests.support.story import moment


def overlap(*tasks):
    for task in tasks:
        task.begin()
    for task in tasks:
        task.finish()


def test_two_plans_that_take_turns_and_an_undo_pass(story):
    (first,), (second,) = story.plan("a", "t0"), story.plan("b", "t0")
    first.run()
    second.run()
    second.undo()
    assert check(story.evidence).violations == []


def test_two_plans_on_one_tenant(story):
    overlap(*story.plan("a", "t0"), *story.plan("b", "t0"))
    assert story.broken == {Rule.TENANT}


@pytest.mark.parametrize(("cap", "broken"), [(3, set()), (2, {Rule.CAP})])
def test_max_concurrency(story, cap, broken):
    overlap(*story.plan("a", "t0", "t1", "t2", cap=cap))
    assert story.broken == broken


@pytest.mark.parametrize(("neighbour", "broken"), [("t1", set()), ("t4", {Rule.CAP})])
def test_max_concurrency_per(story, neighbour, broken):
    overlap(*story.plan("a", "t0", neighbour, per={"db": 1}))
    assert story.broken == broken


@pytest.mark.parametrize(("rounds", "broken"), [(1, set()), (2, {Rule.CAP})])
def test_a_lowered_cap_spares_only_those_that_may_have_had_a_slot(story, rounds, broken):
    tasks = story.plan("a", *(f"t{number}" for number in range(2 * rounds)), cap=2)
    story.event(tasks[0].plan, "PlanUpdated", max_concurrency=1)
    for at in range(rounds):
        overlap(*tasks[2 * at : 2 * at + 2])
    assert story.broken == broken


@pytest.mark.parametrize(
    "flaw",
    [
        {"restores": False},
        {"found": {"switch": "never there"}},
        {"stages": ["prepare", "switch"]},
    ],
    ids=str,
)
def test_an_undo_that_is_not_exact(story, task, flaw):
    task.run()
    task.undo(**flaw)
    assert story.broken == {Rule.ROLLBACK}


def test_an_undo_without_its_rollback_steps(story, task):
    task.run()
    task.undo(tells=False)
    assert story.broken == {Rule.ROLLBACK, Rule.UNLISTED}


@pytest.mark.parametrize(("flags", "broken"), [({}, {Rule.ROLLBACK}), ({"force": True}, set())])
def test_an_undo_over_a_later_plans_value(story, task, flags, broken):
    task.run()
    story.plan("b", "t0")[0].run()
    task.undo(**flags)
    assert story.broken == broken


def test_a_plan_that_only_says_it_is_rolled_back(story, task):
    task.run()
    task.plan_is(status=PlanStatus.ROLLED_BACK)
    assert story.broken == {Rule.ROLLBACK}


def test_an_undo_that_blames_a_stranger(story, task):
    task.run()
    task.event("TaskRollbackFailed", failure={"code": "CHANGED"})
    assert story.broken == {Rule.ROLLBACK}


SPOILERS = {
    "a plan is gone": (Rule.LOST, lambda task, evidence: (evidence.plans.clear(), evidence.requests.clear())),
    "a Task is gone": (Rule.LOST, lambda task, evidence: task.plan.tasks.clear()),
    "a step never arrived": (Rule.COMPLETED, lambda task, evidence: evidence.requests.pop()),
    "a submit never succeeds": (
        Rule.STUCK,
        lambda task, evidence: evidence.diary.submissions[0].plan_ids.clear(),
    ),
    "a plan never ends": (Rule.STUCK, lambda task, evidence: task.plan_is(status=PlanStatus.RUNNING)),
    "a Task never ends": (Rule.STUCK, lambda task, evidence: task.is_(TaskStatus.RUNNING)),
    "a key gives two plans": (
        Rule.ONCE,
        lambda task, evidence: evidence.diary.submissions[0].plan_ids.append("b"),
    ),
    "the store differs from its log": (Rule.ROLLBACK, lambda task, evidence: evidence.values_after.clear()),
    "replay differs": (
        Rule.REPLAY,
        lambda task, evidence: setattr(
            task.plan, "replay", ReplayView.model_construct(consistent=False, differences=["status"])
        ),
    ),
    "a slot stays taken": (Rule.LEAK, lambda task, evidence: task.plan_is(in_flight=1)),
    "a worker dies": (Rule.MISHAP, lambda task, evidence: evidence.mishaps.append("it exited")),
}


@pytest.mark.parametrize("name", SPOILERS)
def test_a_sound_run_is_spoilt_if(story, task, name):
    rule, spoil = SPOILERS[name]
    task.run()
    spoil(task, story.evidence)
    assert story.broken == {rule}


@pytest.mark.parametrize(
    ("key", "expires", "leaks"),
    [
        ("executor:task:a-0", False, False),
        ("celery-task-meta-a", True, False),
        ("executor:lock:t0", True, True),
        ("executor:requests:wakeups", False, False),
        ("executor:requests", False, True),
        ("executor:plan:a:batches", False, True),
        ("executor:leased", False, True),
        ("executor.stages", False, True),
        ("executor:plan:a:groups", False, True),
        ("executor:plan:a:ready", False, True),
        ("executor:task:unknown-0", False, True),
    ],
)
def test_keys_that_are_left(story, task, key, expires, leaks):
    task.run()
    story.evidence.keys[key] = expires
    assert story.broken == ({Rule.LEAK} if leaks else set())


RAN, SKIPPED = (ExecutionStatus.SUCCESS, "a"), (ExecutionStatus.SKIPPED, None)


@pytest.mark.parametrize(
    ("records", "broken"),
    [
        ([RAN], set()),
        ([RAN, RAN], {Rule.ONCE}),
        ([(ExecutionStatus.RUNNING, "a")], {Rule.STUCK}),
        # In these two the plan also belongs to no firing.
        ([], {Rule.LOST, Rule.ONCE}),
        ([SKIPPED], {Rule.LOST, Rule.ONCE}),
    ],
)
def test_a_firing_has_one_record_and_one_plan(story, task, records, broken):
    task.run()
    task.plan_is(version=moment(4).isoformat())
    executions = [
        ExecutionView.model_construct(
            id="e", status=status, plan_id=plan, scheduled_for=moment(4), scheduled_until=None, error=None
        )
        for status, plan in records
    ]
    story.evidence.schedules.append(ScheduleRecord("a", [4], False, executions))
    assert story.broken == broken


def test_a_quiet_run_is_vacuous_in_just_what_it_lacked(story, task):
    task.run()
    task.undo()
    story.fault(Kind.KILL_REDIS)
    verdict = check(story.evidence)
    check_vacuity(story.evidence, verdict, faults=2, tenants=2)

    lacked = {why.removeprefix("it lacked ") for _, why in verdict.violations}
    assert verdict.broken == {Rule.VACUOUS}
    assert lacked >= {
        "2 faults",
        "the fault 'fill Redis'",
        "the action 'pause'",
        "a lost worker",
        "firings run",
        "the fault 'kill a command'",
        "the fault 'deploy other step code'",
        "the fault 'a Celery task takes effect late'",
        "acks run",
        "Celery tasks undone",
        "custom steps listed, whose undo a deploy removed",
        "effects listed, that took effect after the rollback",
        "send_task requests accepted",
        "Tasks superseded by a newer version",
    }
    assert not lacked & {"the fault 'kill Redis'", "values restored", "work on default"}
