"""A program never outlives its Task's hold on the tenant, whatever happens to its worker."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.commands import UNTIL_GO, WITH_SHELL, command, note, notes, processes, running
from tests.support.plans import plan, stage
from tests.support.waiting import until

# The grace is longer than the lease, so another worker has the Task while the program may still run.
LEASE, GRACE = 2, 3
# This notes each pid in `pids` that still runs.
OVERLAP = f"for pid in $(cat pids); do kill -0 $pid && {note('overlap')}; done; true"
# This prints more than a pipe holds when it gets TERM, and goes on.
STUBBORN = f"trap 'seq 100000; {note('term')}' TERM; sleep 300 & echo $$ $! >> pids; {UNTIL_GO}"
STUBBORN_AT_FIRST = f"if [ -e pids ]; then {OVERLAP}; {note('again')}; else {STUBBORN}; fi"


@pytest.fixture
def settings():
    return {**WITH_SHELL, "lease_seconds": LEASE}


@pytest.fixture(autouse=True)
def _releasing_every_program(tmp_path):
    yield
    (tmp_path / "go").touch()


def ended(client, plan_id):
    (task,) = client.tasks(client.wait(plan_id, 60).id)
    return task


@pytest.mark.parametrize(("pool", "signal"), [("default", "SIGKILL"), ("prefork", "SIGSTOP")])
def test_a_lost_workers_program_has_ended_before_another_repeats_it(client, start_worker, signal):
    first = start_worker()
    plan_id = client.submit(plan(stage("only", command(STUBBORN_AT_FIRST, grace=GRACE, idempotent=True)))).id
    processes(2)
    start_worker(pool="threads")

    first.kill(signal)

    task = ended(client, plan_id)
    assert (task.status, notes(), running()) == ("COMPLETED", ["term", "again"], [])


def test_a_lost_workers_program_is_not_repeated_and_has_ended_before_the_undo(client, start_worker):
    first = start_worker()
    steps = [
        command(":", undo=f"{OVERLAP}; {note('undone')}"),
        command(STUBBORN, grace=GRACE, undo=note("no")),
    ]
    plan_id = client.submit(plan(stage("only", *steps), on_failure="rollback")).id
    processes(2)

    # Only the main process is killed.
    first.process.kill()
    start_worker(pool="threads")

    task = ended(client, plan_id)
    assert (task.status, task.failure.code, notes()) == ("ROLLED_BACK", "OUTCOME_UNKNOWN", ["term", "undone"])
    (left,) = task.not_undone
    assert left.endswith("was interrupted, so its `undo` was passed over")


def test_a_cancel_frees_the_tenant_only_once_a_frozen_workers_program_has_ended(client, start_worker):
    frozen = start_worker(pool="threads")
    first = client.submit(plan(stage("only", command(STUBBORN, grace=GRACE)))).id
    processes(2)
    second = client.submit(plan(stage("only", command(f"{OVERLAP}; {note('next')}")))).id
    start_worker(pool="threads")

    frozen.kill("SIGSTOP")
    client.cancel(first, terminate=True)

    until(lambda: "because its worker was lost" in (client.tasks(first)[0].waiting_for or ""))
    frozen.kill("SIGCONT")
    assert (ended(client, second).status, notes()) == ("COMPLETED", ["term", "next"])
    task = ended(client, first)
    assert (task.status, task.not_undone) == ("CANCELLED", [])


@pytest.mark.parametrize("pool", ["default", "prefork", "threads"])
def test_a_terminate_gives_the_program_its_grace_and_then_undoes_the_tenant(client, start_worker):
    start_worker()
    tidy = f"trap 'sleep 0.3; {note('tidied')}; exit' TERM; sleep 300 & echo $$ $! >> pids; wait"
    steps = [command(":", undo=f"{OVERLAP}; {note('undone')}"), command(tidy, undo=note("no"))]
    plan_id = client.submit(plan(stage("only", *steps))).id
    processes(2)

    client.rollback(plan_id, terminate=True)

    task = ended(client, plan_id)
    assert (task.status, notes(), len(task.not_undone)) == ("ROLLED_BACK", ["tidied", "undone"], 1)


@pytest.mark.parametrize("pool", ["prefork"])
def test_celerys_terminate_ends_the_program_and_cancels_the_task(client, start_worker):
    start_worker()
    plan_id = client.submit(plan(stage("only", command("echo $$ >> pids; exec sleep 300", grace="10m")))).id
    processes(1)
    control = client._system.get().celery.control
    ((active,),) = until(lambda: control.inspect(limit=1).active()).values()

    control.revoke(active["id"], terminate=True)

    assert (ended(client, plan_id).status, running()) == ("CANCELLED", [])


@pytest.mark.parametrize("pool", ["threads"])
def test_a_forced_terminate_cuts_the_grace_short(client, start_worker):
    start_worker()
    steps = [command(":", undo=f"{OVERLAP}; {note('undone')}"), command(STUBBORN, grace="10m")]
    plan_id = client.submit(plan(stage("only", *steps))).id
    processes(2)

    client.rollback(plan_id, terminate=True, force=True)

    assert (ended(client, plan_id).status, notes()) == ("ROLLED_BACK", ["term", "undone"])


def test_a_rollback_lets_the_program_finish_and_then_undoes_it(bench):
    step = command(f"echo $$ >> pids; {UNTIL_GO}", undo=note("undone"), timeout=60)
    plan_id = bench.submit(plan(stage("only", step)))

    with ThreadPoolExecutor() as threads:
        drained = threads.submit(bench.drain)
        processes(1)
        bench.client.rollback(plan_id)
        Path("go").touch()
        drained.result()

    task = bench.task(plan_id)
    assert (task.status, task.not_undone, notes()) == ("ROLLED_BACK", [], ["undone"])
