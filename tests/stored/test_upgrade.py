"""format-1-unfinished.json is a ledger that cffa068 left in mid-work. A tenant has its plan's name."""

import json
import re
import time
from pathlib import Path

import pytest

from executor import Client, Refused
from executor.ledger.connection import Connection
from tests.support.bench import Killed
from tests.support.dumps import load
from tests.support.plans import plan, stage

_TEXT = Path(__file__).with_name("format-1-unfinished.json").read_text()
_DUMPED_AT = 1_798_545_730_000
DUMP = json.loads(_TEXT)


@pytest.fixture
def old(redis, bench):
    """As if no time had passed since the dump: the stages in it have deadlines."""
    since = round(time.time() * 1000) - _DUMPED_AT
    load(redis, json.loads(re.sub(r"\b179854\d{7}\b", lambda at: str(int(at[0]) + since), _TEXT)))
    return bench


def test_every_plan_still_equals_its_events(redis, client):
    load(redis, DUMP)

    assert [client.replay(listed.id).differences for listed in client.plans()] == [[]] * 11
    assert (redis.keys("executor:changes:*"), client.status("skipped").skipped) == ([], 1)


def test_an_upgrade_that_is_cut_off_is_finished_by_the_next_process(redis, client, monkeypatch):
    load(redis, DUMP)
    run, fates = Connection.run, iter([None] * 4)

    def dying(self, name, /, **input):
        if name == "ledger/upkeep/upgrade_tasks" and next(fates, Killed):
            raise Killed
        return run(self, name, **input)

    with monkeypatch.context() as patch, Client() as first:
        patch.setattr(Connection, "run", dying)
        with pytest.raises(Killed):
            first.plans()

    assert [client.replay(listed.id).differences for listed in client.plans()] == [[]] * 11


@pytest.mark.parametrize(
    "sign", [("ZADD", "executor:workers", 9e12, "old@example"), ("HSET", "executor:beat", "seen", 9e12)]
)
def test_nothing_is_upgraded_while_the_earlier_release_runs(redis, client, sign):
    load(redis, DUMP)
    redis.execute_command(*sign)

    with pytest.raises(Refused, match="of an earlier release are running"):
        client.plans()

    assert not any('"format":2' in redis.hget(key, "state") for key in redis.keys("executor:task:*"))


def test_doctor_names_a_worker_of_the_earlier_release_that_starts_afterwards(old, redis):
    assert not any(finding.check == "release" for finding in old.client.doctor())

    redis.zadd("executor:workers", {"old@example": 9e12})

    (finding,) = (finding for finding in old.client.doctor() if finding.check == "release")
    assert (finding.status, "old@example" in finding.message, "bench" in finding.message) == (
        "fault",
        True,
        False,
    )


def test_a_rollback_goes_on_from_the_middle_of_a_part(old, redis):
    old.wake()
    old.drain()

    assert (old.status("halfway"), redis.mget(f"{letter}:halfway" for letter in "abc")) == (
        "ROLLED_BACK",
        ["old"] * 3,
    )
    assert redis.lrange("undone:halfway", 0, -1) == ["a", "b2", "b1", "c"]


def test_a_failed_rollback_goes_on_from_the_part_that_failed(old, redis):
    old.client.rollback("stuck", force=True)
    old.drain()

    assert (old.status("stuck"), redis.lrange("undone:stuck", 0, -1)) == ("ROLLED_BACK", ["a", "b"])


def test_an_older_version_does_not_go_over_a_newer_one(old, redis):
    (held,) = (listed.id for listed in old.client.plans() if listed.status == "READY")

    old.client.start(held)
    old.drain()

    assert (old.client.status(held).superseded, redis.get("route:routing")) == (1, "42")


@pytest.mark.parametrize(("later_key", "status"), [("other", "ROLLED_BACK"), ("cfg:shared", "FAILED")])
def test_only_a_related_plan_blocks_a_rollback(old, later_key, status):
    old.ended(plan(stage("a", {"type": "redis_write", "key": later_key, "value": "new"}), tenants=["shared"]))

    old.client.rollback("config")
    old.drain()

    assert old.status("config") == status


def test_a_diff_hides_what_a_sensitive_step_wrote(old):
    spec = plan(stage("a", {"type": "redis_write", "key": "token:rotate", "value": "x"}))

    assert old.client.diff(spec).groups[0].current == "[secret]"


def test_a_retry_tells_an_automatic_rollback_from_a_persons(old):
    assert old.client.retry("itself").status == "RUNNING"
    with pytest.raises(Refused, match="rolled back by a person"):
        old.client.retry("person")


def test_a_rollback_calls_back_a_celery_task_that_was_queued(old, redis):
    assert redis.llen("shop") == 1

    old.client.rollback("calling")
    old.drain()

    assert (old.status("calling"), redis.llen("shop")) == ("ROLLED_BACK", 0)


def test_versions_are_filled_in_from_what_each_task_did(redis, client):
    load(redis, DUMP)

    assert {row.name: row.state for row in client.versions()} == {
        **dict.fromkeys(["banner", "config", "rotate", "routing"], "current"),
        **dict.fromkeys(["calling", "halfway"], "changing"),
        "stuck": "partial",
    }


@pytest.mark.parametrize(("name", "state"), [("banner", "current"), ("stuck", "partial")])
def test_versions_are_filled_in_from_what_is_left_of_an_archived_plan(redis, client, name, state):
    load(redis, DUMP)
    [plan_id] = redis.zrange(f"executor:name:{name}", 0, -1)
    task, tenant = f"executor:task:{plan_id}-0", redis.hget(f"executor:task:{plan_id}-0", "tenant")
    # This is all that format 1 kept of an archived plan.
    redis.delete(task, f"executor:plan:{plan_id}:change", f"executor:name:{name}")
    redis.hset(task, "tenant", tenant)
    redis.hset(f"executor:plan:{plan_id}", "phase", "archived")
    redis.zrem(f"executor:tenant:{tenant}", f"{plan_id}-0")
    redis.zrem("executor:plans", plan_id)

    assert [(row.plan_id, row.state) for row in client.versions(name)] == [(plan_id, state)]
