"""Custom steps and `celery_task`. The submitter does not have their module."""

import json

import pytest

from executor import InvalidPlan
from tests.support.plans import plan, stage
from tests.support.processes import WITH_OWN_CODE, Worker
from tests.support.target import Reply
from tests.support.waiting import until

MIGRATE = {"type": "migrate", "database": "db_{{ tenant.id }}"}


def calls(redis, what):
    return [json.loads(call) for call in redis.lrange(f"calls:{what}", 0, -1)]


def test_a_step_gets_its_fields_and_keeps_its_state_through_waits_and_retries(run, redis, target):
    report = {"type": "http", "url": target.url, "json": "{{ steps.it }}"}

    task = run({**MIGRATE, "id": "it", "batches": "{{ tenant.n }}", "flaky": True}, report, tenant={"n": "3"})

    made = calls(redis, task.plan_id)
    assert [(call["database"], call["done"], call["attempt"]) for call in made] == [
        ("db_t0", 1, 1),
        ("db_t0", 2, 2),
        ("db_t0", 3, 2),
    ]
    assert (len({call["key"] for call in made}), json.loads(target.seen[0].body)) == (
        1,
        {"rows": 3, "tenant": "t0"},
    )
    assert redis.llen(f"executor:journal:{task.id}") == 1


def test_undo_is_given_what_the_run_left(run, client, redis):
    task = run({**MIGRATE, "batches": 2})

    undone = client.rollback(task.plan_id, wait=True, timeout=60)

    assert (undone.status, undone.not_undone, undone.beyond_undo) == ("ROLLED_BACK", 0, [])
    assert calls(redis, task.plan_id)[2:] == [{"undone": 2, "output": {"rows": 2, "tenant": "t0"}}]


def test_the_step_that_failed_is_undone_and_one_without_undo_is_reported(run, redis):
    task = run(
        {"type": "mint", "seed": "s"},
        {**MIGRATE, "flaky": True},
        on_failure="rollback",
        retry={"max_retries": 0},
    )

    assert (task.status, task.failure.code, task.not_undone) == ("ROLLED_BACK", "STEP_ERROR", ["only: mint"])
    assert calls(redis, task.plan_id)[1:] == [{"undone": 1, "output": None}]


def test_a_crash_fails_the_stage_and_is_logged_with_its_traceback(run, shared):
    failure = run({"type": "mint", "seed": "abc", "then": "crash"}).failure

    assert (failure.code, failure.message) == ("STEP_CRASHED", "RuntimeError: cannot store minted-cba")
    until(lambda: 'own_code.py", line' in shared[1].logs())


def test_the_workers_schema_checks_a_plan(client):
    wrong = {"type": "migrate", "databse": "a", "batches": 0, "mode": "soon", "flaky": "perhaps"}

    with pytest.raises(InvalidPlan) as invalid:
        client.submit(plan(stage("a", wrong, {"type": "migrat"})))

    assert sorted(str(problem).removeprefix("stages[0].steps") for problem in invalid.value.problems) == [
        "[0].batches: 0 is less than the minimum of 1",
        "[0].database: is required",
        "[0].databse: unknown key; did you mean 'database'?",
        "[0].flaky: 'perhaps' is not of type 'boolean'",
        "[0].mode: 'soon' is not one of ['online', 'offline']",
        "[1].type: unknown step type 'migrat'; did you mean 'migrate'?",
    ]


def test_the_schema_refuses_nothing_that_the_step_takes(run, client):
    assert run({**MIGRATE, "Batches": "1", "flaky": "no", "since": "2026-01-01"}).status == "COMPLETED"
    assert (
        run({"type": "mint", "seed": 7, "id": "a"}, {**MIGRATE, "batches": "{{ steps.a | length }}"}).status
        == "COMPLETED"
    )
    assert run({**MIGRATE, "database": "UPPER"}).failure.message == "migrate: database: must be in lower case"
    assert client.diff(plan(stage("a", MIGRATE))).groups[0].new == '{"database":"db_{tenant}"}'


@pytest.fixture(scope="module")
def users_worker(shared):
    env = {**WITH_OWN_CODE, "EXECUTOR_REDIS_URL": shared[0].url}
    worker = Worker(
        shared[0].folder, "--queues=celery,shop", pool="threads", env=env, app="tests.support.own_code"
    )
    yield worker
    worker.teardown()


REINDEX = {"type": "celery_task", "name": "shop.reindex", "args": ["{{ tenant.id }}"]}


def test_a_celery_task_is_called_and_waited_for(output, users_worker):
    result = output({**REINDEX, "queue": "shop", "kwargs": {"token": "{{ secret('TOKEN') }}"}})

    assert result["result"] == {"indexed": "t0"}


def test_a_celery_task_that_failed_is_called_anew_by_a_retry_and_one_that_succeeded_is_not(
    run, client, redis, users_worker, target
):
    target.on("/", Reply(400), Reply())
    task = run({**REINDEX, "kwargs": {"fail_first": True}}, {"type": "http", "url": target.url})
    assert (task.failure.code, task.failure.message.endswith("ValueError: the index is locked")) == (
        "TASK_FAILED",
        True,
    )

    assert [client.retry(task.plan_id, wait=True, timeout=60).status for _ in range(2)] == [
        "FAILED",
        "COMPLETED",
    ]

    assert (
        len({call["id"] for call in calls(redis, f"{task.id}-0-0-0")})
        == len(calls(redis, f"{task.id}-0-0-0"))
        == 2
    )


def test_a_celery_task_that_no_worker_takes_times_out_and_leaves_the_queue(run, redis):
    failure = run({**REINDEX, "queue": "nobody"}, stage_keys={"timeout": "2s"}).failure

    assert (failure.code, "shop.reindex" in failure.message) == ("STAGE_TIMEOUT", True)
    assert redis.llen("nobody") == 0


@pytest.mark.parametrize(
    "keys", [{"name": "executor.submit_plan"}, {"name": "celery.map"}, {"queue": "executor:lock:t0"}]
)
def test_executors_own_tasks_and_keys_are_refused(run, keys):
    with pytest.raises(InvalidPlan, match="own"):
        run({**REINDEX, **keys})
