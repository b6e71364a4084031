"""An execution and its plan. These tests play the workers' part."""

import json
from base64 import b64decode
from dataclasses import replace
from datetime import timedelta
from unittest import mock

import pytest

from executor.engine import actions
from executor.planfile.check import check
from executor.schedules.plans import PlanAttempt
from executor.schedules.tick import tick
from tests.support.bench import Killed, probed
from tests.support.plans import plan, stage
from tests.support.schedules import YEARLY
from tests.support.target import Reply
from tests.support.waiting import until

AT_ONCE = {"max_retries": 2, "delay": 0}
DAY = 86_400_000


class Fleet:
    def __init__(self, bench):
        self.bench, self.client, self.schedules = bench, bench.client, bench.client.schedules

    def fire(self, spec=None, **keys):
        self.schedules.add(
            {"name": "it", "cron": YEARLY, "plan": spec or plan(*probed("a", "b"), tenants=2), **keys}
        )
        return self.schedules.trigger("it")

    def take(self):
        """The attempts that have been sent since the last call."""
        inbox, attempts = self.bench.system.inbox, []
        while kept := inbox.take():
            inbox.discard(kept.id)
            _, kwargs, _ = json.loads(b64decode(json.loads(kept.message)["body"]))
            attempts.append(PlanAttempt(self.bench.engine, **kwargs))
        return attempts

    def check(self, source, narrowing):
        return check(source, {}, self.bench.system.settings, dict, narrowing=narrowing)

    def ended(self):
        def run_one_round():
            for attempt in self.take():
                attempt.make(self.check)
            self.bench.drain()
            tick(self.bench.engine, firing=False)
            return self.execution.status.ended

        until(run_one_round)
        return self.execution

    def second_attempt(self, tenants=2):
        """Returns the second attempt. The first has failed, and its cause has been removed."""
        self.begin_to_fail(tenants)
        self.bench.drain()
        self.poll()
        self.bench.probes.clear()
        return self.take()[0]

    def begin_to_fail(self, tenants=2):
        self.bench.fail("b")
        self.fire(
            plan(*probed("a", "b"), tenants=tenants), retry={"max_retries": 1, "delay": 0}, timeout="1h"
        )
        self.take()[0].make(self.check)

    def poll(self):
        self.bench.redis.zadd("executor:schedules:looks", {self.execution.schedule_id: 0})
        tick(self.bench.engine, firing=False)

    def slow_tick(self, meanwhile, later=0):
        """Things happen between its reading of the schedule and of the plan."""
        schedules, found = (
            self.bench.engine.schedules,
            self.bench.engine.schedules.read([self.execution.schedule_id]),
        )
        meanwhile()
        with mock.patch.object(schedules, "take", return_value=replace(found, now=found.now + later)):
            tick(self.bench.engine, firing=False)

    @property
    def execution(self):
        return self.schedules.history("it")[0]


@pytest.fixture
def fleet(bench):
    return Fleet(bench)


def test_a_plan_has_its_firing_and_its_schedules_priority(fleet, redis):
    write = {
        "type": "redis_write",
        "key": "out",
        "value": "{{ plan.version }} {{ firing.time }} {{ firing.payload.a }}",
    }
    spec = plan(stage("a", write), version="v{{ firing.date }}", priority="low")
    at = fleet.fire(spec, payload={"a": "{{ 1 }}"}, priority="high", timezone="Etc/GMT-14").scheduled_for

    ended = fleet.ended()

    version = f"v{at + timedelta(hours=14):%Y-%m-%d}"
    assert redis.get("out") == f"{version} {at:%Y-%m-%dT%H:%M:%SZ} {{{{ 1 }}}}"
    assert (ended.status, ended.result) == ("SUCCESS", {"status": "COMPLETED", "counts": {"COMPLETED": 1}})
    assert [(view.id, view.version, view.priority) for view in fleet.client.plans()] == [
        (ended.plan_id, version, "high")
    ]


def test_tenants_from_a_url_are_read_at_each_firing_with_the_workers_secrets(fleet, target, monkeypatch):
    source = {"url": f"{target.url}/?day={{{{ firing.date }}}}", "headers": {"X": '{{ secret("CMDB") }}'}}
    target.on("/", Reply(503), Reply(200, ["a"]), Reply(200, ["a", "b"]))
    fleet.fire({**plan(), "tenants": source}, retry=AT_ONCE)
    assert target.requests() == []
    monkeypatch.setenv("EXECUTOR_SECRET_CMDB", "token")

    first = fleet.ended()
    fleet.schedules.trigger("it")

    assert (first.status, first.retry_count, fleet.ended().status) == ("SUCCESS", 1, "SUCCESS")
    assert [view.total for view in fleet.client.plans()] == [2, 1]


def test_a_retry_goes_on_with_the_same_plan_from_its_checkpoint(fleet, bench):
    bench.fail("b", "t1")
    fleet.fire(retry=AT_ONCE)

    ended = fleet.ended()

    assert (ended.status, ended.retry_count, len(fleet.client.plans())) == ("FAILED", 2, 1)
    assert ended.error == f"plan {ended.plan_id} is PARTIAL_FAILED; 1 x BROKEN: broken"
    assert (bench.ran("t0"), bench.ran("t1")) == (["a", "b"], ["a", "b", "b", "b"])


@pytest.mark.parametrize(("action", "status", "runs"), [("rollback", "FAILED", 1), ("retry", "SUCCESS", 2)])
def test_what_a_person_does_to_the_plan_between_attempts_is_respected(fleet, bench, action, status, runs):
    attempt = fleet.second_attempt()

    getattr(fleet.client, action)(fleet.execution.plan_id)
    attempt.make(fleet.check)

    assert (fleet.ended().status, bench.ran("t1").count("b")) == (status, runs)


def test_a_plan_that_a_person_cancels_is_not_retried(fleet, bench):
    bench.fail("a", "t0")
    bench.once("b", lambda: fleet.client.cancel(fleet.execution.plan_id))
    fleet.fire(plan(*probed("a", "b", "c"), tenants=2), retry=AT_ONCE)

    ended = fleet.ended()

    assert (ended.status, ended.retry_count, ended.result["status"]) == ("FAILED", 0, "CANCELLED")


def test_an_attempt_that_is_cut_off_or_made_twice_makes_one_plan(fleet, bench, monkeypatch):
    fleet.fire()
    (attempt,) = fleet.take()
    with monkeypatch.context() as patch:
        patch.setattr("executor.schedules.plans.adopt", lambda *_: Killed.throw())
        with pytest.raises(Killed):
            attempt.make(fleet.check)
    assert (bench.drain(), [view.status for view in fleet.client.plans()]) == ([], ["READY"])
    fleet.schedules.add({"name": "it", "cron": YEARLY, "plan": plan()})

    assert attempt.make(fleet.check) == attempt.make(fleet.check) == fleet.ended().plan_id
    assert (attempt.make(fleet.check), bench.ran()) == (fleet.execution.plan_id, ["a", "b"])
    assert [view.status for view in fleet.client.plans()] == ["COMPLETED"]


@pytest.mark.parametrize("action", ["pause", "delete"])
def test_a_plan_that_is_being_submitted_as_its_schedule_stops_touches_no_tenant(fleet, bench, action):
    fleet.fire()
    (attempt,) = fleet.take()

    def slowly(source, narrowing):
        getattr(fleet.schedules, action)("it")
        return fleet.check(source, narrowing)

    plan_id = attempt.make(slowly)
    bench.drain()

    assert (bench.status(plan_id), bench.ran()) == ("CANCELLED", [])


def test_a_retry_that_is_cut_off_is_finished_and_followed_even_after_a_pause(fleet, bench, monkeypatch):
    attempt, chunks = fleet.second_attempt(tenants=60), iter([actions.amend, lambda *_: Killed.throw()])
    with monkeypatch.context() as patch:
        patch.setattr(actions, "amend", lambda *arguments: next(chunks)(*arguments))
        with pytest.raises(Killed):
            attempt.make(fleet.check)
    bench.drain()
    fleet.schedules.pause("it")

    attempt.make(fleet.check)

    assert (fleet.ended().status, fleet.execution.result["counts"]) == ("SUCCESS", {"COMPLETED": 60})
    assert bench.ran("t0") == bench.ran("t59") == ["a", "b", "b"]


def test_a_retry_whose_worker_was_lost_is_not_made_a_day_late(fleet, bench):
    attempt, schedules = fleet.second_attempt(), bench.engine.schedules
    with mock.patch.object(actions, "retry_failed_by", side_effect=Killed), pytest.raises(Killed):
        attempt.make(fleet.check)
    read, tomorrow = schedules.read, bench.engine.plans.now() + DAY

    with mock.patch.object(schedules, "read", lambda ids: replace(read(ids), now=tomorrow)):
        attempt.make(fleet.check)

    assert (bench.drain(), fleet.execution.status) == ([], "TIMEOUT")


def test_a_plan_that_fails_during_a_tick_still_gets_its_retry(fleet, bench):
    fleet.begin_to_fail()
    fleet.slow_tick(bench.drain)
    bench.probes.clear()

    assert (fleet.ended().status, bench.ran()) == ("SUCCESS", ["a", "b", "b"])


def test_a_slow_tick_does_not_cancel_the_next_attempt_by_the_deadline_of_the_last(fleet, bench):
    fleet.begin_to_fail()
    bench.drain()
    bench.probes.clear()

    fleet.slow_tick(lambda: (fleet.poll(), fleet.take()[0].make(fleet.check)), later=DAY)

    assert fleet.ended().status == "SUCCESS"


def test_a_retry_that_no_worker_had_begun_at_a_pause_is_not_made(fleet, bench):
    attempt = fleet.second_attempt()
    fleet.schedules.pause("it")

    plan_id = attempt.make(fleet.check)

    assert (bench.drain(), bench.status(plan_id), fleet.execution.status) == ([], "FAILED", "FAILED")


def test_of_two_copies_of_a_request_the_one_that_gets_through_counts(fleet):
    fleet.fire(retry={"delay": 600})
    (attempt,) = fleet.take()

    def slowly(source, narrowing):
        attempt.fail("its tenants' URL answered 503", final=False)
        return fleet.check(source, narrowing)

    plan_id = attempt.make(slowly)

    assert (fleet.ended().status, fleet.execution.plan_id, len(fleet.client.plans())) == (
        "SUCCESS",
        plan_id,
        1,
    )


def test_a_trigger_that_redis_gets_again_after_a_worker_has_acted_counts_once(fleet, bench, monkeypatch):
    connection = bench.system.connection
    run = connection.run

    def with_a_lost_answer(name, /, **input):
        if name == "schedules/save" and input["savings"][0]["messages"]:
            run(name, **input)
            fleet.take()[0].make(fleet.check)
        return run(name, **input)

    monkeypatch.setattr(connection, "run", with_a_lost_answer)
    fleet.fire(overlap="allow")

    assert len(fleet.schedules.history("it")) == 1


def test_a_schedule_says_that_its_plan_waits_for_a_person(fleet):
    fleet.fire(plan(waves=[{"name": "all", "approve": True}]))
    plan_id = fleet.take()[0].make(fleet.check)
    fleet.bench.drain()

    assert f"a person to approve wave all (plan {plan_id})" in fleet.schedules.get("it").waiting_for


def test_a_firing_that_no_worker_took_within_catch_up_is_never_run(clock, bench):
    clock.add(cron="0 1 * * *", plan=plan(), max_executions=1)
    clock.tick(3600)
    (late,) = Fleet(bench).take()
    clock.now = 7201

    assert late.make(Fleet(bench).check) is None
    assert (clock.story, clock.schedule.status, clock.schedule.execution_count) == (
        "3600 SKIPPED",
        "ACTIVE",
        0,
    )
