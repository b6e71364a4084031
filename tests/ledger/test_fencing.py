"""Only the worker that holds the lease can write, and a script that is sent twice does no harm."""

import time
from dataclasses import replace

import pytest

from executor import Refused
from executor.ledger.claims import Lease, LeaseLost, Unclaimed
from executor.ledger.connection import Connection
from executor.ledger.errors import Outdated
from executor.ledger.queue_state import QueueState
from executor.templates.secrets import Secrets
from tests.support.plans import event_types, plan, stage


def test_a_stage_is_claimed_once(bench):
    bench.submit(plan())
    (message,) = bench.take()
    claim = bench.system.tasks.claim

    assert claim(message, "first").task == claim(message, "first").task
    assert claim(message, "second") == Unclaimed.TWIN
    assert claim(replace(message, epoch=0), "third") == Unclaimed.DUPLICATE


def test_a_lease_that_has_expired_can_be_neither_renewed_nor_committed_under(bench):
    plan_id = bench.submit(plan())
    (message,) = bench.take()
    commit = bench.begin(message)

    bench.expire_lease(message)

    assert bench.system.tasks.renew([Lease(message.task_id, "token")]) == {}
    with pytest.raises(LeaseLost):
        bench.system.tasks.commit(commit, "token")
    assert bench.system.backlog.recover() == [message]
    bench.begin(*bench.take(), token="successor")
    with pytest.raises(LeaseLost):
        bench.system.tasks.commit(commit, "token")
    assert event_types(bench.client, plan_id) == ["TaskCreated"]


def test_outside_a_step_no_lease_is_renewed_past_the_stages_time_out(bench):
    bench.submit(plan())
    (message,) = bench.take()

    first_end = bench.system.tasks.commit(bench.begin(message, timeout=1), "token").lease_end
    bench.redis.zadd("executor:leased", {message.task_id: first_end - 10_000})

    assert bench.system.tasks.renew([Lease(message.task_id, "token")]) == {
        "token": (first_end - 10_000, False, False)
    }


def test_a_slow_claim_dates_no_event_in_the_future(bench, monkeypatch):
    plan_id, run = bench.submit(plan()), Connection.run

    def slow(self, name, /, *raw, **input):
        time.sleep(0.5 if name == "ledger/task/claim" else 0)
        return run(self, name, *raw, **input)

    monkeypatch.setattr(Connection, "run", slow)
    bench.run(*bench.take())

    now = time.time()
    assert bench.task(plan_id).status == "COMPLETED"
    assert max(event.recorded_at.timestamp() for event in bench.client.events(plan_id)) <= now


def test_a_pause_between_claim_and_start_keeps_the_stage_from_starting(bench):
    plan_id = bench.submit(plan())
    commit = bench.begin(*bench.take())

    bench.client.pause(plan_id)

    with pytest.raises(Outdated):
        bench.system.tasks.commit(commit, "token")


def test_sending_every_script_twice_changes_nothing(bench, monkeypatch):
    once = Connection.run

    def twice(self, name, /, *raw, **input):
        first, second = once(self, name, *raw, **input), once(self, name, *raw, **input)
        # What the first admission marked as sent is otherwise left to recovery.
        return [second[0], first[1] + second[1]] if name == "ledger/admission/admit" else second

    spec = plan(stage("one"), stage("two"), tenants=300)
    plain = bench.submit(spec)
    bench.drain()
    monkeypatch.setattr(Connection, "run", twice)
    doubled = bench.submit(spec)
    bench.drain()

    assert bench.client.status(doubled).counts == {"COMPLETED": 300}
    histories = [sorted(event.type for event in bench.client.events(plan_id)) for plan_id in (plain, doubled)]
    assert histories[0] == histories[1]


def dying_before_the_stage_ends(bench, monkeypatch):
    """Runs a stage whose last commit is lost with its worker, and recovers it."""
    commit = bench.system.tasks.commit

    def die(change, token):
        if change.queue_state is not QueueState.LEASED:
            raise LeaseLost
        return commit(change, token)

    (message,) = bench.take()
    with monkeypatch.context() as patch:
        patch.setattr(bench.system.tasks, "commit", die)
        assert bench.run(message) == "abandoned"
    bench.expire_lease(message)
    bench.system.backlog.recover()
    return message


def test_a_repeated_write_does_not_take_its_own_value_for_the_one_before(bench, redis, monkeypatch):
    redis.set("cfg", "old")
    bench.submit(plan(stage("only", {"type": "redis_write", "key": "cfg", "value": "new"})))

    message = dying_before_the_stage_ends(bench, monkeypatch)
    assert redis.get("cfg") == "new"
    bench.drain()

    bench.client.rollback(message.plan_id)
    bench.drain()
    assert redis.get("cfg") == "old"


def test_a_repeated_push_pushes_once(bench, redis, monkeypatch):
    plan_id = bench.submit(
        plan(stage("only", {"type": "redis_write", "op": "lpush", "key": "jobs", "value": 1}))
    )

    dying_before_the_stage_ends(bench, monkeypatch)
    bench.drain()

    assert (bench.task(plan_id).status, redis.lrange("jobs", 0, -1)) == ("COMPLETED", ["1"])


def test_a_write_that_arrives_late_has_no_effect_and_is_tried_again(bench, redis, monkeypatch):
    write = {"type": "redis_write", "key": "cfg", "value": "new"}
    bench.submit(plan(stage("only", write), retry={"delay": 0}))

    with monkeypatch.context() as patch:
        patch.setattr("executor.steps.redis_write.scripts._MARGIN_SECONDS", 4)
        assert bench.run(*bench.take()) == "retrying"

    assert not redis.exists("cfg")
    assert (bench.run(*bench.take()), redis.get("cfg")) == ("completed", "new")


def test_a_lease_is_never_extended_without_its_lock(bench, redis):
    bench.submit(plan())
    commit = bench.begin(*bench.take())
    redis.expire("executor:lock:t0", 20)
    redis.zincrby("executor:leased", -10_000, commit.task.id)

    bench.system.tasks.commit(commit, "token")

    assert redis.ttl("executor:lock:t0") > 8000


def test_data_of_a_newer_format_is_refused(bench, redis):
    plan_id = bench.submit(plan())
    redis.hset(f"executor:plan:{plan_id}", "state", '{"format": 3, "value": "who knows"}')

    with pytest.raises(Refused, match=r"format 3.*Upgrade Executor"):
        bench.client.status(plan_id)


@pytest.mark.parametrize(
    ("message", "status"), [("other", "COMPLETED"), ("{{ steps.it.previous }}", "FAILED")]
)
def test_a_rotated_secret_fails_only_a_step_that_reads_an_output_which_held_it(bench, redis, message, status):
    redis.set("cfg", "old-token")
    write = {"type": "redis_write", "id": "it", "key": "cfg", "value": "{{ secret('TOKEN') }}"}
    plan_id = bench.submit(
        plan(stage("one", write), stage("two", {"type": "publish", "channel": "c", "message": message}))
    )

    for token in ("old-token", "new-token"):
        runner = replace(bench.runner, secrets=Secrets({"EXECUTOR_SECRET_TOKEN": token}))
        runner.run(*bench.take())

    task = bench.task(plan_id)
    assert task.status == status
    assert task.failure is None or "EXECUTOR_SECRET_TOKEN has changed" in task.failure.message
