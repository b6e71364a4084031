"""A stage whose first step is a write stores its start with the write's journal entry."""

import pytest

from executor.domain.outcomes import StepError
from executor.ledger.tasks import Tasks
from executor.steps.redis_write import step
from tests.support.plans import QUICK_RETRY, SECRET, event_types, plan, stage

WRITE = {"type": "redis_write", "key": "cfg", "value": "new"}


@pytest.fixture
def settings():
    return {"secret_token": SECRET}


def before_the_first_read(monkeypatch, act):
    observe = step.observe

    def meddled(*arguments):
        monkeypatch.setattr(step, "observe", observe)
        act()
        return observe(*arguments)

    monkeypatch.setattr(step, "observe", meddled)


def run_with_a_retry(bench, monkeypatch, write):
    def fail():
        raise StepError("down", transient=True)

    before_the_first_read(monkeypatch, fail)
    plan_id = bench.ended(plan(stage("a", write), retry=QUICK_RETRY))
    bench.wake()
    bench.drain()
    assert bench.status(plan_id) == "COMPLETED"
    assert "TaskStepRetryScheduled" in event_types(bench.client, plan_id)


def test_it_takes_two_commits(bench, monkeypatch):
    commit, commits = Tasks.commit, []
    monkeypatch.setattr(Tasks, "commit", lambda *given: commits.append(given[1]) or commit(*given))

    bench.ended(plan(stage("a", WRITE)))

    assert [(each.queue_state, bool(each.journal)) for each in commits] == [
        ("leased", True),
        ("ended", False),
    ]


@pytest.mark.parametrize("action", ["pause", "cancel"])
def test_nothing_is_written_after_an_action_that_came_during_the_read(bench, redis, monkeypatch, action):
    plan_id = bench.submit(plan(stage("a", WRITE)))
    before_the_first_read(monkeypatch, lambda: getattr(bench.client, action)(plan_id))

    bench.drain()

    assert not redis.exists("cfg")
    assert "TaskStageStarted" not in event_types(bench.client, plan_id)


def test_a_write_that_needed_a_retry_still_bars_an_older_plans_rollback(bench, redis, monkeypatch):
    older = bench.ended(plan(stage("a", WRITE)))
    run_with_a_retry(bench, monkeypatch, WRITE)

    bench.client.rollback(older)
    bench.drain()

    assert (bench.task(older).status, redis.get("cfg")) == ("ROLLBACK_FAILED", "new")


def test_a_secret_write_that_needed_a_retry_is_listed_as_secret(bench, redis, monkeypatch):
    run_with_a_retry(bench, monkeypatch, WRITE | {"value": "{{ secret('TOKEN') }}"})

    assert redis.scard("executor:secret_keys") == 1
