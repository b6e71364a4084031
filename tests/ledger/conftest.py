"""These tests stand in for the broker and the workers, so as to choose the order of events. Redis is real."""

from contextlib import closing
from dataclasses import replace

import pytest

from executor.application.admit import admit
from executor.application.checking.source import Source
from executor.application.records import Commit, Place
from executor.application.submit import submit
from executor.settings import Settings
from executor.wiring import LazySystem, check


class Bench:
    def __init__(self, system, client, redis):
        self.system, self.client, self.redis = system, client, redis
        self.sent = []
        self.ports = replace(system.ports, broker=self)
        self.runner = replace(system.stage_runner(), ports=self.ports)

    def send(self, chains):
        self.sent += [order for order, _, _ in chains]

    def submit(self, spec):
        return submit(self.ports, check(Source(spec), {}, self.system.settings), None, "test")

    def take(self):
        """The orders that have gone out since the last call."""
        admit(self.ports)
        orders, self.sent = self.sent, []
        return orders

    def run(self, order):
        return self.runner.run(order, chained=False).outcome

    def drain(self):
        """Runs stages until nothing is sent, and returns their orders."""
        done = []
        while orders := self.take():
            done += orders
            for order in orders:
                self.run(order)
        return done

    def begin(self, order, token="token", timeout=60):
        """Claims a stage, and returns the commit that would start it."""
        claim = self.system.tasks.claim(order, token)
        claim.task.start_stage("only", timeout, claim.now)
        return Commit(order, claim.task, Place.LEASED, claim.workspace, False, True)

    def expire_lease(self, order):
        assert self.redis.zadd("executor:leased", {order.task_id: 0}, xx=True, ch=True)

    def expire_lock(self, tenant):
        assert self.redis.delete(f"executor:lock:{tenant}")

    def task(self, plan_id):
        return self.client.tasks(plan_id)[0]


@pytest.fixture
def bench(client, redis):
    with closing(LazySystem(Settings.load())) as lazy:
        yield Bench(lazy.get(), client, redis)
