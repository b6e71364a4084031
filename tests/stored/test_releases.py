"""What each released format stored must open whole, and carry on."""

import json
from pathlib import Path

import pytest

from executor.ledger.codec import FORMAT
from tests.support.dumps import load, shown_by
from tests.support.processes import Beat
from tests.support.waiting import until


@pytest.fixture(params=range(1, FORMAT + 1))
def dump(request, redis):
    folder = Path(__file__).parent / f"format-{request.param}"
    load(redis, json.loads((folder / "redis.json").read_text()))
    return folder


def as_much_as(then, now):
    """A later release may show more fields."""
    if isinstance(then, dict):
        return {name: as_much_as(value, now[name]) for name, value in then.items()}
    if isinstance(then, list):
        return [as_much_as(*pair) for pair in zip(then, now, strict=True)]
    return now


def test_it_opens_whole(dump, client):
    then = json.loads((dump / "shown.json").read_text())

    assert as_much_as(then, shown_by(client)) == then
    assert all(then.values())
    assert [client.replay(shown["id"]).differences for shown in then["plans"]] == [[]] * len(then["plans"])
    assert client.audit.verify().intact
    assert next(iter(client.subscribe("billing", ["PlanCompleted"], timeout=10))).type == "PlanCompleted"


def test_its_tenants_have_the_versions_that_its_plans_gave_them(dump, client):
    def found(name):
        return [(row.version, row.state) for row in client.versions(name)]

    assert found("finished") == [("2", "current")] * 2
    assert found("failed") == [("2", "current"), (None, "partial")]
    assert found("paused") == [(None, "changing")]
    assert found("queued") == []
    client.restore(next(dump.glob("archive.*")))
    assert found("archived") == [("2", "current")] * 2


def test_its_plans_carry_on(dump, client, redis, start_worker):
    redis.delete("cfg:failed-b")
    client.restore(next(dump.glob("archive.*")))
    start_worker()

    assert client.wait("queued", timeout=60).status == "COMPLETED"
    assert client.resume("paused", wait=True).status == "COMPLETED"
    assert client.retry("failed", wait=True).status == "COMPLETED"
    for tenant in (f"{name}-{letter}" for name in ("queued", "paused", "failed") for letter in "ab"):
        assert (redis.llen(f"runs:{tenant}"), redis.hget(f"cfg:{tenant}", "unit")) == (1, "green")

    for name in ("finished", "archived"):
        assert client.rollback(name, wait=True).status == "ROLLED_BACK"
    assert redis.keys("runs:finished-?") + redis.keys("cfg:archived-?") == []
    assert (redis.keys("cfg:finished-?"), redis.hget("cfg:finished-a", "unit")) == (
        ["cfg:finished-a"],
        "blue",
    )


@pytest.mark.parametrize("dump", range(2, FORMAT + 1), indirect=True)
def test_its_guarded_plan_and_the_plan_that_requires_it_carry_on(dump, client, start_worker):
    start_worker()

    assert client.approve("guarded", wait=True).status == "COMPLETED"
    assert client.wait("dependent", timeout=60).status == "COMPLETED"


def test_its_schedule_fires_again(dump, client, redis, start_worker, tmp_path):
    start_worker()
    beat = Beat(tmp_path)
    try:
        until(lambda: redis.llen("runs:rotation-b") > 1)
    finally:
        beat.teardown()

    assert len(client.schedules.history("rotation")) > 1
