"""A user that Redis 7 makes with `ACL SETUSER` may use no Pub/Sub channel, unless it is given some."""

import pytest

from tests.support.plans import plan, stage


@pytest.fixture
def without_channels(redis):
    redis.execute_command("ACL", "SETUSER", "default", "resetchannels")


def test_a_submit_queues_its_stage(without_channels, client, redis):
    client.submit(plan())

    assert redis.llen("executor.stages") == 1


def test_a_commit_is_written_whole(without_channels, bench, redis):
    plan_id = bench.ended(plan(stage("one"), stage("two")))

    assert bench.status(plan_id) == "COMPLETED"
    assert not redis.exists("executor:leased", "executor:lock:t0")
    assert redis.zrange("executor:sweeps", 0, -1) == [plan_id]


@pytest.mark.parametrize("granted", [[], ["&/0.celery*", "&celery-task-meta-*"]])
def test_doctor_finds_a_user_with_too_few(redis, client, granted):
    redis.execute_command("ACL", "SETUSER", "default", "resetchannels", *granted)

    [finding] = [finding for finding in client.doctor() if finding.status == "fault"]

    assert "allchannels" in finding.message
