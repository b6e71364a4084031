"""When a command runs again, and when its `undo` and its stage's `rollback` steps run."""

from pathlib import Path

import pytest

from executor.steps.command.tries import Tries
from tests.support.bench import Killed, probe
from tests.support.commands import command, note, notes
from tests.support.plans import NOTHING, plan, stage
from tests.support.waiting import until

UP, DOWN = note("up"), note("down")
CHECK = probe("check", reads=True)
FAILS_UNTIL_MENDED = "[ -e mended ]"


@pytest.fixture
def act(bench, finish):
    """Takes an action on a Task's plan, and returns the Task once that has had its effect."""

    def act(action, task, **options):
        getattr(bench.client, action)(task.plan_id, **options)
        return finish(task.plan_id)

    return act


def test_an_undo_runs_with_the_variables_of_its_step_but_not_its_input(run, act):
    step = command(UP, undo=note("$VALUE $(cat)"), env={"VALUE": "{{ tenant.id }}"}, stdin="input")

    task = act("rollback", run(step))

    assert (task.status, task.not_undone, notes()) == ("ROLLED_BACK", [], ["up", "t0"])


@pytest.mark.parametrize(("ending", "how"), [("exit 1", "failed"), ("kill -9 $$", "was interrupted")])
def test_only_the_commands_that_succeeded_are_undone(run, ending, how):
    steps = [command(UP, undo=note("first")), command(ending, undo=DOWN), command(UP, undo=DOWN)]

    task = run(*steps, on_failure="rollback")

    assert (task.status, notes()) == ("ROLLED_BACK", ["up", "first"])
    assert task.not_undone == [f"only: the command `sh -c {ending} sh` {how}, so its `undo` was passed over"]


def test_a_command_without_an_undo_is_listed_unless_it_only_reads(run, act):
    task = act("rollback", run(command(":"), command("true", read_only=True)))

    assert task.not_undone == ["only: the command `sh -c : sh`"]


def test_a_retry_repeats_reads_but_no_command_that_succeeded_and_keeps_its_output(run, act):
    steps = [
        command(note("read"), read_only=True),
        command(f"{UP}; echo 42", id="a", undo=DOWN),
        command(f"{FAILS_UNTIL_MENDED} && {note('$1')}", "{{ steps.a.json }}", undo=note("last")),
    ]
    task = run(*steps)
    Path("mended").touch()

    task = act("retry", task)

    assert (task.status, notes()) == ("COMPLETED", ["read", "up", "read", "42"])
    assert (act("rollback", task).not_undone, notes()[4:]) == ([], ["last", "down"])


def test_a_retry_runs_an_interrupted_command_again(run, act):
    task = run(command(f"{UP}; {FAILS_UNTIL_MENDED} || kill -9 $$"))
    Path("mended").touch()

    assert (act("retry", task).status, notes()) == ("COMPLETED", ["up", "up"])


def test_a_retry_from_the_start_or_after_an_undo_runs_it_again(bench, run, act):
    bench.fail("check")
    task = act("retry", run(command(UP, undo=DOWN), CHECK), from_start=True)
    assert notes() == ["up", "up"]
    act("rollback", task)
    assert notes()[2:] == ["down"]

    task = act("retry", run(command(UP, undo=DOWN), CHECK, on_failure="rollback"))

    assert (task.status, notes()[3:]) == ("ROLLED_BACK", ["up", "down", "up", "down"])


def test_a_command_whose_input_has_changed_runs_again_and_each_run_is_undone(bench, run, act):
    bench.fail("check")
    count = command("echo >> count; wc -l < count", id="n", read_only=True)
    step = command(note("up$VALUE"), undo=note("down$VALUE"), env={"VALUE": "{{ steps.n.json }}"})

    act("rollback", act("retry", run(count, step, CHECK)))

    assert notes() == ["up1", "up2", "down2", "down1"]


@pytest.mark.parametrize(("exit_code", "failure"), [(0, None), (3, "EXIT_3")])
def test_a_command_is_not_repeated_if_its_worker_dies_just_after_it(
    bench, finish, monkeypatch, exit_code, failure
):
    end = Tries.end
    plan_id = bench.submit(plan(stage("only", command(f"{UP}; exit {exit_code}"))))
    (message,) = bench.take()
    with monkeypatch.context() as patch:
        patch.setattr(Tries, "end", lambda *given: (end(*given), Killed.throw()))
        with pytest.raises(Killed):
            bench.run(message)
    bench.expire_lease(message)
    bench.system.backlog.recover()

    task = finish(plan_id)
    assert (task.status, notes()) == ("FAILED" if failure else "COMPLETED", ["up"])
    assert (task.failure and task.failure.code) == failure


def test_a_command_that_loses_its_worker_as_time_runs_out_has_an_unknown_outcome(bench, finish, monkeypatch):
    plan_id = bench.submit(plan(stage("only", command(UP, grace=0), timeout=1)))
    (message,) = bench.take()
    with monkeypatch.context() as patch:
        patch.setattr(Tries, "end", lambda *_: Killed.throw())
        with pytest.raises(Killed):
            bench.run(message)
    (record,) = bench.engine.tasks.read([message.task_id])
    until(lambda: bench.system.connection.now() > record.task.current.deadline)
    bench.expire_lease(message)
    bench.system.backlog.recover()

    assert (finish(plan_id).failure.code, notes()) == ("OUTCOME_UNKNOWN", ["up"])


def test_a_retried_rollback_repeats_only_what_failed(run, act):
    steps = [command(":", undo=f"{note('first')}; {FAILS_UNTIL_MENDED}"), command(":", undo=note("second"))]
    rollback = [command(note("rollback")), command("[ -e mended-too ]")]

    task = act("rollback", run(*steps, stage_keys={"rollback": rollback}))
    assert (task.status, task.failure.code) == ("ROLLBACK_FAILED", "EXIT_1")
    Path("mended").touch()
    assert act("retry", task).status == "ROLLBACK_FAILED"
    Path("mended-too").touch()

    assert act("retry", task).status == "ROLLED_BACK"
    assert notes() == ["second", "first", "first", "rollback"]


def test_an_interrupted_undo_is_repeated_only_by_a_person(run, act):
    task = run(command(UP, undo=f"{DOWN}; {FAILS_UNTIL_MENDED} || kill -9 $$", idempotent=True))

    task = act("rollback", task)
    assert (task.status, task.failure.code, notes()) == ("ROLLBACK_FAILED", "OUTCOME_UNKNOWN", ["up", "down"])
    Path("mended").touch()

    assert (act("retry", task).status, notes()[2:]) == ("ROLLED_BACK", ["down"])


@pytest.mark.parametrize(("ending", "code"), [("exit 1", "EXIT_1"), ("kill -9 $$", "OUTCOME_UNKNOWN")])
@pytest.mark.parametrize("as_rollback_step", [False, True])
def test_rollback_all_does_not_repeat_an_undo_that_went_wrong(
    bench, finish, act, ending, code, as_rollback_step
):
    undo = f'[ "$TENANT_ID" = t0 ] || exit 0; {DOWN}; {FAILS_UNTIL_MENDED} || {ending}'
    keys = {"rollback": [command(undo)]} if as_rollback_step else {}
    only = stage("only", command(":", undo=None if as_rollback_step else undo), CHECK, **keys)
    waves = [{"name": "first", "size": 1}, {"name": "rest", "approve": True}]
    task = finish(bench.submit(plan(only, tenants=2, waves=waves, on_failure="rollback_all")))
    assert act("rollback", task, tenants=["t0"]).status == "ROLLBACK_FAILED"
    bench.fail("check")

    task = act("approve", task)

    assert bench.statuses(task.plan_id) == ["ROLLBACK_FAILED", "ROLLED_BACK"]
    assert (task.failure.code, notes()) == (code, ["down"])
    Path("mended").touch()
    assert (act("retry", task).status, notes()) == ("ROLLED_BACK", ["down", "down"])


@pytest.mark.parametrize(
    ("script", "rollback_if", "runs"),
    [
        ("true", None, True),
        ("true", "completed", True),
        ("false", None, False),
        ("false", "completed", False),
        ("false", "begun", True),
        ("kill -9 $$", None, False),
    ],
)
def test_a_command_in_rollback_needs_a_completed_stage_by_default(run, act, script, rollback_if, runs):
    keys = {"rollback": [command(DOWN)], "rollback_if": rollback_if}

    task = act("rollback", run(command(script), stage_keys=keys))

    passed_over = "only: its `rollback` steps were passed over, because it did not complete"
    assert (task.status, notes()) == ("ROLLED_BACK", ["down"] * runs)
    assert task.not_undone == ([] if runs else [f"only: the command `sh -c {script} sh`", passed_over])


@pytest.mark.parametrize(("rollback_if", "runs"), [(None, True), ("completed", False)])
def test_other_rollback_steps_need_only_a_begun_stage_by_default(bench, run, rollback_if, runs):
    keys = {"rollback": [probe("back")], "rollback_if": rollback_if}

    task = run(command("false"), stage_keys=keys, on_failure="rollback")

    assert (bench.ran(), len(task.not_undone)) == ((["back"], 0) if runs else ([], 2))


def test_each_stage_is_rolled_back_by_how_far_it_came(bench, finish):
    def staged(name, script, **keys):
        return stage(name, command(script), rollback=[command(note(name))], **keys)

    stages = [staged("done", ":"), staged("skipped", ":", when="{{ false }}"), staged("failed", "false")]

    task = finish(bench.submit(plan(*stages, staged("unreached", ":"), on_failure="rollback")))

    assert (task.status, notes()) == ("ROLLED_BACK", ["done"])
    assert [effect.partition(":")[0] for effect in task.not_undone] == ["failed"] * 2


@pytest.mark.parametrize(
    ("first", "listed"), [({"type": "redis_write", "key": "k", "value": 1}, 1), (NOTHING, 0)]
)
def test_passed_over_rollback_steps_are_listed_if_the_stage_changed_anything(run, first, listed):
    check = command("false", read_only=True)

    task = run(first, check, stage_keys={"rollback": [command(DOWN)]}, on_failure="rollback")

    assert (task.status, notes(), len(task.not_undone)) == ("ROLLED_BACK", [], listed)


def test_a_stage_that_completes_at_a_retry_is_rolled_back(run, act):
    task = run(command(FAILS_UNTIL_MENDED), stage_keys={"rollback": [command(DOWN)]})
    Path("mended").touch()

    task = act("rollback", act("retry", task))

    assert (task.not_undone, notes()) == ([], ["down"])


def test_a_failed_command_with_its_own_undo_is_listed_although_rollback_steps_run(bench, run):
    task = run(command("false", undo=DOWN), stage_keys={"rollback": [probe("back")]}, on_failure="rollback")

    assert (bench.ran(), notes(), len(task.not_undone)) == (["back"], [], 1)


def test_a_read_in_the_preflight_leaves_nothing_in_the_journal(bench, run):
    task = run(CHECK, preflight=[command(UP, read_only=True)])

    assert (task.status, notes(), bench.journal(task.id)) == ("COMPLETED", ["up"], [])
