"""`bench` stands in for the broker and the workers, so that a test chooses the order of events."""

from dataclasses import replace

import pytest

from executor import Client
from executor.domain.outcomes import Fault
from executor.domain.source import Source
from executor.engine import upkeep
from executor.engine.admit import admit
from executor.engine.submit import Submitter, submit
from executor.ledger.claims import Commit
from executor.ledger.queue_state import QueueState
from executor.planfile.check import check
from executor.steps.base import BaseStep, Effect
from executor.steps.built_in import BUILT_IN
from tests.support.plans import stage


class Killed(BaseException):
    """Stands for the death of a worker."""

    @classmethod
    def throw(cls):
        raise cls


class Bench:
    def __init__(self, system, client, redis):
        self.system, self.client, self.redis = system, client, redis
        self.sent, self.confirms = [], True
        self.engine = system.engine = replace(system.engine, broker=self)
        self.runner = system.stage_runner()
        # Each call of a `probe` step, and by name what such a step does.
        self.calls, self.probes = [], {}

    def send(self, chains):
        self.sent += [task.stage_message for task, _ in chains]

    def mark_failed(self, message, why):
        pass

    def submit(self, spec, key=None, submitter="test", **options):
        return submit(
            self.engine,
            check(Source(spec), {}, self.system.settings, dict),
            key,
            Submitter("test", submitter),
            **options,
        )

    def take(self):
        """The messages that have gone out since the last call."""
        upkeep.advance_plans(self.engine)
        while self.confirms and self.redis.zcount("executor:unconfirmed", 0, self.system.connection.now()):
            self.system.confirmer().confirm_due([""])
            upkeep.advance_plans(self.engine)
            if any(
                confirmation.error
                for id in self.engine.fleet.active()
                for confirmation in self.engine.plans.get(id).confirming.values()
            ):
                break
        admit(self.engine)
        messages, self.sent = self.sent, []
        return messages

    def run(self, message):
        return self.runner.run(message).outcome

    def drain(self):
        """Runs stages until nothing is sent, and returns their messages."""
        done = []
        while messages := self.take():
            done += messages
            for message in messages:
                self.run(message)
        return done

    def ended(self, spec):
        plan_id = self.submit(spec)
        self.drain()
        return plan_id

    def begin(self, message, token="token", timeout=60):
        """Claims a stage, and returns the commit that would start it."""
        claim = self.system.tasks.claim(message, token)
        claim.task.start_stage("only", timeout, claim.now)
        return Commit(message, claim.task, QueueState.LEASED, claim.workspace, False, True)

    def serve(self, *queue_names):
        """As if a worker took the usual queues, and those of these values of `queue`."""
        queues = [
            "executor.stages",
            "executor.rollback",
            *(f"executor.stages.{queue_name}" for queue_name in queue_names),
        ]
        self.system.backlog.register("bench", queues, 1)
        for workers in self.redis.keys("executor:*workers"):
            self.redis.zincrby(workers, 3_600_000, "bench")

    def expire_lease(self, message):
        assert self.redis.zadd("executor:leased", {message.task_id: 0}, xx=True, ch=True)

    def expire_lock(self, tenant):
        assert self.redis.delete(f"executor:lock:{tenant}")

    def wake(self):
        """As if every wait were over."""
        for task_id in self.redis.zrange("executor:waiting", 0, -1):
            self.redis.zadd("executor:waiting", {task_id: 0})

    def journal(self, task_id):
        return self.system.tasks.journals([task_id])[task_id]

    def task(self, plan_id):
        return self.client.tasks(plan_id)[0]

    def statuses(self, plan_id):
        return [task.status for task in self.client.tasks(plan_id)]

    def status(self, plan_id):
        return self.client.status(plan_id).status

    def fail(self, name, *tenants, **error):
        """From now on the probe fails for these tenants, or for all."""

        def act(context):
            if not tenants or context.tenant["id"] in tenants:
                raise Fault("broken", **{"code": "BROKEN", **error})

        self.probes[name] = act

    def once(self, name, meanwhile):
        """Calls `meanwhile` in the middle of the probe's next run."""

        def act(_):
            del self.probes[name]
            meanwhile()

        self.probes[name] = act

    def ran(self, tenant="t0"):
        return [name for name, context in self.calls if context.tenant["id"] == tenant]

    def keys(self, name):
        return [context.idempotency_key for called, context in self.calls if called == name]


def probe(name, **keys):
    return {"type": "probe", "name": name, **keys}


def probed(*names):
    """A stage for each name, with a probe of that name."""
    return [stage(name, probe(name)) for name in names]


@pytest.fixture
def bench(redis, monkeypatch):
    class Probe(BaseStep):
        name: str
        reads: bool = False

        @classmethod
        def effect(cls, spec):
            return Effect.NONE if spec.get("reads") else Effect.LASTING

        def run(self, context):
            bench.calls.append((self.name, context))
            return bench.probes.get(self.name, lambda _: None)(context)

    monkeypatch.setitem(BUILT_IN, "probe", Probe)
    with Client() as own:
        bench = Bench(own._system.get(), own, redis)
        yield bench


def sweep(bench):
    while bench.system.backlog.sweep():
        pass


def end_retention(bench, plan_id):
    bench.redis.hset(f"executor:plan:{plan_id}", "drop_at", 0)
    bench.redis.zadd("executor:sweeps", {plan_id: 0})
    sweep(bench)
