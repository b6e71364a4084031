"""A custom step that hangs, crashes or leaks harms only its own Task."""

import psutil
import pytest

from tests.support.plans import plan, post, stage
from tests.support.processes import WITH_OWN_CODE
from tests.support.waiting import until

WITH_UNRULY_STEPS = WITH_OWN_CODE | {"EXECUTOR_INCLUDE": "tests.support.unruly"}
UNRULY = {"type": "unruly", "act": "{{ tenant.id }}"}
IN_DOUBT = ["a: unruly may still take effect"]
every_pool = pytest.mark.parametrize("pool", ["default", "prefork", "threads"])


@pytest.fixture
def worker(start_worker, redis):
    worker = start_worker(env=WITH_UNRULY_STEPS, concurrency=7)
    until(lambda: redis.exists("executor:catalog"))
    return worker


def log_of(redis, tenant):
    return redis.lrange(f"log:{tenant}", 0, -1)


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_for_end_of(pids):
    assert pids
    until(lambda: not any(map(is_running, pids)), 20)


def test_a_step_is_ended_at_its_time_out_and_only_then_undone(worker, client, redis):
    acts = ["sleep", "deaf", "swallow", "program", "start-and-poll", "leak-and-poll", "poll"]
    spec = plan(stage("a", UNRULY, timeout="3s"), tenants=acts, on_failure="rollback", max_failures="100%")

    plan_id = client.wait(client.submit(spec).id, 60).id

    tasks = {task.tenant: task for task in client.tasks(plan_id)}
    assert {(task.status, task.failure.code) for task in tasks.values()} == {("ROLLED_BACK", "STAGE_TIMEOUT")}
    # Only a step that stops by itself is known to have left nothing under way.
    assert {act: tasks[act].not_undone for act in acts} == dict.fromkeys(acts, IN_DOUBT) | {"poll": []}
    assert [act for act in acts if "its outcome is unknown" not in tasks[act].failure.message] == ["poll"]
    assert log_of(redis, "sleep") == log_of(redis, "poll") == ["start", "finally", "undo {}"]
    assert log_of(redis, "deaf") == log_of(redis, "swallow") == ["start", "undo {}"]
    assert sum(map(is_running, redis.lrange("pids", 0, -1))) <= 1
    assert client.replay(plan_id).differences == []


@every_pool
def test_terminate_ends_a_step_and_the_program_that_it_has_started(worker, client, redis):
    plan_id = client.submit(plan(stage("a", UNRULY), tenants=["program"])).id
    until(lambda: redis.llen("pids") == 2)

    client.cancel(plan_id, terminate=True, wait=True, timeout=60)

    (task,) = client.tasks(plan_id)
    assert (task.status, task.not_undone) == ("CANCELLED", IN_DOUBT)
    wait_for_end_of(redis.lrange("pids", 0, -1))


@every_pool
def test_a_crash_fails_only_its_own_task(worker, client, redis, target):
    gate = target.hold("/b")
    bystanders = client.submit(
        plan(stage("a", UNRULY), stage("b", post(target, "b")), tenants=["gate", "nothing"])
    ).id
    until(lambda: target.seen and log_of(redis, "gate"))
    spec = plan(stage("a", UNRULY), tenants=["segfault", "exit"], on_failure="rollback", max_failures="100%")

    crashed = client.tasks(client.wait(client.submit(spec).id, 60).id)
    redis.rpush("go:gate", 1)
    gate.set()

    assert [(task.failure.code, task.not_undone) for task in crashed] == [("OUTCOME_UNKNOWN", IN_DOUBT)] * 2
    assert "Segmentation fault" in crashed[0].failure.message
    assert log_of(redis, "segfault") == ["start", "undo {'saved': True}"]
    assert client.wait(bystanders, 60).status == "COMPLETED"
    assert (log_of(redis, "gate"), len(target.seen)) == (["start", "finally"], 2)


def test_a_program_that_a_step_has_left_is_not_killed_with_another_tasks_step(worker, client, redis):
    spec = plan(stage("a", UNRULY, timeout="2s"), tenants=["start", "sleep"], max_concurrency=1)

    plan_id = client.wait(client.submit(spec).id, 60).id

    program = psutil.Process(int(redis.lindex("pids", 1)))
    survived = is_running(program.pid)
    program.kill()
    assert ([task.status for task in client.tasks(plan_id)], survived) == (["COMPLETED", "FAILED"], True)


def test_the_programs_of_a_step_that_is_cut_off_end_although_its_process_exits_cleanly(worker, client, redis):
    plan_id = client.wait(client.submit(plan(stage("a", UNRULY), tenants=["start-and-exit"])).id, 60).id

    assert client.tasks(plan_id)[0].failure.code == "OUTCOME_UNKNOWN"
    wait_for_end_of(redis.lrange("pids", 0, -1))


def test_a_step_does_not_outlive_the_fork_server(worker, client, redis):
    plan_id = client.submit(plan(stage("a", UNRULY), tenants=["program"], on_failure="keep")).id
    until(lambda: redis.llen("pids") == 2)

    psutil.Process(worker.process.pid).children()[0].kill()

    wait_for_end_of(redis.lrange("pids", 0, -1))
    assert until(lambda: client.tasks(plan_id)[0].not_undone) == IN_DOUBT


def test_a_step_with_invalid_fields_has_not_run_and_is_not_undone(worker, client, redis):
    spec = plan(stage("a", UNRULY), tenants=["unheard-of"], on_failure="rollback")

    (task,) = client.tasks(client.wait(client.submit(spec).id, 60).id)

    assert (task.failure.code, task.failure.message) == ("INVALID_STEP", "unruly: act: is no act")
    assert log_of(redis, "unheard-of") == []


def test_a_process_that_has_died_while_idle_fails_no_task(worker, client, redis):
    def run():
        return client.wait(client.submit(plan(stage("a", UNRULY), tenants=["nothing"])).id, 60).status

    assert run() == "COMPLETED"
    psutil.Process(int(pid := redis.lindex("pids", 0))).kill()
    until(lambda: not psutil.pid_exists(int(pid)))

    assert run() == "COMPLETED"


@pytest.mark.parametrize("whole_group", [True, False])
def test_no_process_outlives_a_killed_worker(worker, client, redis, whole_group):
    client.submit(plan(stage("a", UNRULY), tenants=["program", "deaf"]))
    until(lambda: redis.llen("pids") == 3)
    pids = [child.pid for child in psutil.Process(worker.process.pid).children(recursive=True)]

    worker.kill() if whole_group else worker.process.kill()

    assert set(map(int, redis.lrange("pids", 0, -1))) < set(pids)
    wait_for_end_of(pids)


@every_pool
def test_sigterm_ends_a_worker_whose_step_has_leaked_a_thread(worker, client, redis):
    assert client.wait(client.submit(plan(stage("a", UNRULY), tenants=["leak"])).id, 60).status == "COMPLETED"

    worker.kill("SIGTERM")

    assert worker.process.wait(60) == 0
    wait_for_end_of(redis.lrange("pids", 0, -1))


@every_pool
@pytest.mark.parametrize("settings", [{"shutdown_seconds": 1, "lease_seconds": 2}])
def test_a_shutdown_ends_at_its_deadline_and_the_step_is_repeated(worker, start_worker, client, redis):
    plan_id = client.submit(plan(stage("a", UNRULY), tenants=["gate"])).id
    until(lambda: log_of(redis, "gate"))

    worker.process.terminate()

    assert worker.process.wait(60) == 1
    wait_for_end_of(redis.lrange("pids", 0, -1))
    start_worker(env=WITH_UNRULY_STEPS)
    redis.rpush("go:gate", 1)
    assert client.wait(plan_id, 60).status == "COMPLETED"
    assert log_of(redis, "gate") == ["start", "start", "finally"]


def test_a_sigterm_to_every_process_lets_a_step_finish(worker, client, redis):
    """A service manager may signal each of a service's processes."""
    plan_id = client.submit(plan(stage("a", UNRULY), tenants=["gate"])).id
    until(lambda: log_of(redis, "gate"))
    main = psutil.Process(worker.process.pid)

    for process in [main, *main.children(recursive=True)]:
        process.terminate()
    redis.rpush("go:gate", 1)

    assert worker.process.wait(60) == 0
    assert client.tasks(plan_id)[0].status == "COMPLETED"


@pytest.mark.parametrize("settings", [{"lease_seconds": 2}])
def test_a_step_is_ended_when_its_lease_is_lost(worker, client, redis, redis_server):
    client.submit(plan(stage("a", UNRULY), tenants=["deaf"]))
    pids = until(lambda: redis.lrange("pids", 0, -1))

    redis_server.kill()

    wait_for_end_of(pids)
