"""A schedule's retry is not a person's."""

import pytest

from executor.steps.command.tries import Tries
from tests.schedules.test_plans import AT_ONCE, Fleet
from tests.support.bench import Killed
from tests.support.commands import command, note, notes
from tests.support.plans import plan, stage
from tests.support.waiting import until


@pytest.mark.parametrize("on_failure", ["keep", "rollback"])
def test_a_schedule_repeats_a_command_that_failed_but_not_one_that_was_interrupted(bench, on_failure):
    step = command(f'{note("$TENANT_ID")}; [ "$TENANT_ID" = t0 ] && kill -9 $$; exit 1')
    fleet = Fleet(bench)

    fleet.fire(plan(stage("only", step), tenants=2, on_failure=on_failure), retry=AT_ONCE)

    assert (fleet.ended().status, sorted(notes())) == ("FAILED", ["t0", "t1", "t1", "t1"])


def test_an_execution_is_not_retried_if_only_a_person_can_go_on(bench):
    fleet = Fleet(bench)

    fleet.fire(plan(stage("only", command("kill -9 $$"))), retry=AT_ONCE)

    assert (fleet.ended().status, fleet.execution.retry_count) == ("FAILED", 0)


def test_a_schedule_does_not_repeat_a_lost_workers_command_after_a_time_out(bench, monkeypatch):
    fleet = Fleet(bench)
    fleet.fire(plan(stage("only", command(note("up"), grace=0), timeout=2)), retry=AT_ONCE)
    fleet.take()[0].make(fleet.check)
    (message,) = bench.take()
    with monkeypatch.context() as patch:
        patch.setattr(Tries, "end", lambda *_: Killed.throw())
        with pytest.raises(Killed):
            bench.run(message)
    (record,) = bench.engine.tasks.read([message.task_id])
    until(lambda: bench.system.connection.now() > record.task.current.deadline)
    bench.expire_lease(message)
    bench.system.backlog.recover()
    until(lambda: (bench.wake(), bench.drain(), bench.task(message.plan_id).status.ended)[-1])

    assert (fleet.ended().status, notes()) == ("FAILED", ["up"])
