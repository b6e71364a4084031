"""Redis rejects a write for a reason that does not pass: a right is lacking, or a key's type is wrong."""

import pytest

from executor import Unreachable
from executor.domain.errors import Rejected
from executor.engine import upkeep
from executor.ledger.claims import JournalEntry
from executor.ledger.retry_window import RetryWindow
from executor.steps.context.leased_task import WriteRejected
from tests.support.acl import KOMBU, LEDGER, QUEUES, RESULTS, allow
from tests.support.bench import probed
from tests.support.plans import plan, post, stage
from tests.support.waiting import until


def test_a_worker_without_the_result_keys_fails_the_task_and_the_plan_ends(
    redis, client, start_worker, target
):
    allow(redis, LEDGER, QUEUES, KOMBU, "~*.pidbox*")
    worker = start_worker(pool="threads")
    spec = plan(stage("one", post(target, "one")), stage("two", post(target, "two")))

    ended = client.wait(client.submit(spec).id, 20)

    failure = client.tasks(ended.id)[0].failure
    assert (ended.status, failure.type, failure.code) == ("FAILED", "INFRASTRUCTURE", "REDIS_REJECTED")
    assert "the script ledger/task/commit" in ended.failures[0].message
    assert target.paths() == ["/one/t0"]
    assert redis.zrange("executor:sweeps", 0, -1) == [ended.id]
    assert "Redis, keys: this user is denied celery-task-meta-*" in worker.logs()
    until(lambda: "the script ledger/task/commit" in worker.logs())

    with pytest.raises(Rejected):
        client.retry(ended.id)
    assert client.status(ended.id).status == "FAILED"
    allow(redis, "~*")
    assert client.retry(ended.id, wait=True, timeout=60).status == "COMPLETED"
    assert client.replay(ended.id).consistent


def test_a_doubt_is_kept_when_its_commit_is_rejected(bench):
    plan_id = bench.submit(plan(*probed("one", "two"), on_failure="keep"))
    [message] = bench.take()

    def doubt_and_fail_to_save(context):
        context.guard.doubt()
        raise WriteRejected("no")

    bench.probes["one"] = doubt_and_fail_to_save

    assert bench.run(message) == "failed"
    assert bench.task(plan_id).not_undone == ["one: probe may still take effect"]


def test_a_link_that_cannot_be_pushed_fails_the_task_and_its_step_counts_as_tried(bench, redis):
    plan_id = bench.submit(plan(*probed("one", "two"), on_failure="rollback"))
    [message] = bench.take()
    redis.set("executor.stages", "text")

    link = {"list": "executor.stages", "body": "", "channel": "events", "event": ""}
    assert bench.runner.run(message, link).outcome == "failed"

    assert not redis.keys("celery-task-meta-*")
    bench.drain()
    task = bench.task(plan_id)
    assert "WRONGTYPE" in task.failure.message
    assert (task.completed_stages, len(task.not_undone)) == ([], 1)


@pytest.mark.parametrize("settings", [{"lease_seconds": 2}])
def test_tasks_whose_queue_takes_no_message_fail_and_others_go_on(redis, client, start_worker):
    queues = "executor.stages.good,executor.stages,executor.rollback"
    start_worker("-Q", queues, pool="threads")
    redis.set("executor.stages.bad", "text")
    redis.zadd("executor:to:bad:workers", {"elsewhere": 2**50})
    spec = plan(tenants=["bad", "good"], queue="{{ tenant.id }}", on_failure="rollback")

    ended = client.wait(client.submit(spec).id, 30)

    assert ended.counts == {"COMPLETED": 1, "FAILED": 1}
    assert "the script ledger/task/send: WRONGTYPE" in ended.failures[0].message
    assert "executor.stages.bad" in next(
        finding.message for finding in client.doctor() if finding.check == "keys"
    )


def test_a_celery_task_whose_queue_is_denied_fails_at_once(bench, redis):
    allow(redis, LEDGER, QUEUES, RESULTS, KOMBU)

    plan_id = bench.ended(plan(stage("a", {"type": "celery_task", "name": "shop.reindex", "queue": "shop"})))

    failure = bench.task(plan_id).failure
    assert (bench.status(plan_id), failure.type, failure.code) == (
        "FAILED",
        "INFRASTRUCTURE",
        "REDIS_REJECTED",
    )
    assert "for each queue" in failure.message


def test_a_watcher_does_not_wait_for_a_rejection_to_pass():
    with pytest.raises(Rejected), RetryWindow(60).round():
        raise Rejected("NOPERM")


def test_the_repeat_of_half_a_commit_is_no_success(bench, redis):
    bench.submit(plan())
    [message] = bench.take()
    commit = bench.begin(message)
    commit.journal = JournalEntry(0, 0, {})
    redis.set(f"executor:journal:{message.task_id}", "text")

    for cause in ("WRONGTYPE", "half-way"):
        with pytest.raises(Rejected, match=cause):
            bench.system.tasks.commit(commit, "token")


def test_a_step_whose_journal_is_rejected_writes_nothing(bench, redis):
    plan_id = bench.submit(plan(stage("a", {"type": "redis_write", "key": "cfg", "value": "new"})))
    redis.set(f"executor:journal:{plan_id}-0", "text")

    bench.drain()

    assert (bench.task(plan_id).failure.code, redis.get("cfg")) == ("REDIS_REJECTED", None)


def test_if_not_even_the_failure_can_be_stored_the_task_waits_and_says_why(bench, redis):
    bench.serve()
    plan_id = bench.submit(plan(*probed("one")))
    events = f"executor:plan:{plan_id}:events"
    redis.rename(events, "aside")
    redis.set(events, "text")

    bench.drain()

    assert "WRONGTYPE" in bench.client.status(plan_id).waiting_for
    redis.rename("aside", events)
    bench.wake()
    bench.drain()
    assert (bench.status(plan_id), bench.ran()) == ("COMPLETED", ["one"])


def test_a_plan_that_is_rejected_holds_up_no_other(bench, redis):
    broken, sound = (bench.submit(plan(tenants=[tenant])) for tenant in "ab")
    redis.set(f"executor:plan:{broken}:counts", "text")
    redis.zadd("executor:due", {broken: 0, sound: 1})

    with pytest.raises(Rejected):
        upkeep.advance_plans(bench.engine)

    assert redis.zrange("executor:due", 0, -1) == [broken]


@pytest.mark.parametrize("fault", ["CONFIG SET min-replicas-to-write 1", "REPLICAOF 127.0.0.1 {port}"])
def test_what_passes_by_itself_is_not_a_rejection(client, redis, redis_server, fault):
    redis.execute_command(*fault.format(port=redis_server.port).split())

    with pytest.raises(Unreachable) as raised:
        client.submit(plan())

    assert raised.type is Unreachable


@pytest.mark.parametrize("lacking", [QUEUES, RESULTS, KOMBU])
def test_doctor_finds_a_user_that_lacks_keys(redis, client, lacking):
    allow(redis, *{LEDGER, QUEUES, RESULTS, KOMBU} - {lacking})

    [finding] = [finding for finding in client.doctor() if finding.status == "fault"]

    assert f"is denied {lacking.strip('~*')}" in finding.message


def test_a_task_keeps_its_tenant_while_a_rejection_keeps_it_from_its_celery_task(bench, redis):
    call = {"type": "celery_task", "name": "shop.reindex", "queue": "shop"}
    plan_id = bench.ended(plan(stage("a", call), on_failure="rollback"))
    allow(redis, LEDGER, QUEUES, KOMBU, "~shop*")

    bench.wake()
    bench.drain()

    allow(redis, "~*")
    assert (bench.statuses(plan_id), bench.client.tenant("t0").held_by is None) == (["RUNNING"], False)
    bench.client.rollback(plan_id)
    bench.drain()
    assert (bench.status(plan_id), redis.llen("shop")) == ("ROLLED_BACK", 0)
