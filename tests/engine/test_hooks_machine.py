"""Random orders of what workers, faults and people can do to a plan that has hooks, on the real ledger.

HOOKS_RUNS and HOOKS_SEED choose more runs, or others. A failure prints its seed and its story.
"""

import os
import random
from collections import Counter
from contextlib import suppress

import pytest

from executor import PlanStatus, Refused, TaskStatus
from executor.domain.hook import Hook
from executor.domain.outcomes import StepError, Wait
from executor.ledger.plans import Plans
from tests.support.bench import Killed, probe
from tests.support.hooks import undoable
from tests.support.plans import plan, stage

TENANTS = ["t0", "t1"]
FIELDS = [{"id": "t0", "db": "a", "zone": "eu"}, {"id": "t1", "db": "a", "zone": "us"}]
WAVES = [{"name": "first", "size": 1}, {"name": "second", "size": 1}]
OPTIONS = {
    "max_concurrency": [1, 2],
    "max_concurrency_per": [{}, {"db": 1}],
    "queue": [None, None, "{{ tenant.zone }}"],
    "on_failure": ["keep", "keep", "rollback", "rollback_all"],
    "on_conflict": ["wait", "skip"],
    "waves": [[], WAVES, [WAVES[0], {**WAVES[1], "approve": True}]],
    "max_failures": [None, 0, 2],
}
ACTIONS = [
    *[("pause", {}), ("resume", {}), ("resume", {}), ("retry", {}), ("retry", {})] * 2,
    *[("retry", {"from_start": True}), ("cancel", {}), ("cancel", {"terminate": True})],
    *[("rollback", {}), ("rollback", {"terminate": True, "force": True})],
    *[("start", None), ("approve", None), ("update", None), ("drop", None)],
]
FATES = ["succeeds"] * 7 + ["fails", "fails", "hiccups", "waits", "dies"]


class Run:
    def __init__(self, bench, seed, seen):
        self.bench, self.client, self.seen, self.random = bench, bench.client, seen, random.Random(seed)
        self.story, self.queue, self.faulty, self.nested = [f"seed {seed}"], [], True, False
        # The steps that may have had an effect, those that have succeeded, and the latest step to run.
        self.effects, self.done, self.last = set(), set(), None
        self.id, self.completed = None, set()

    def submit(self):
        bench, choice = self.bench, self.random.choice
        bench.redis.flushdb()
        bench.sent.clear()
        bench.serve("eu", "us")
        names = ["before", "a", "after", "finally", "undo before", "undo a", "undo after"]
        bench.probes = dict.fromkeys(names, self.step)
        hooks = {"before": undoable("before"), "after": undoable("after"), "finally": [probe("finally")]}
        self.hooks = {name: steps for name, steps in hooks.items() if self.chance(0.85)}
        options, hold = {name: choice(values) for name, values in OPTIONS.items()}, self.chance(0.1)
        self.story.append(f"{list(self.hooks)} {options} {hold=}")
        spec = plan(stage("a", probe("a"), rollback=[probe("undo a")]), tenants=FIELDS)
        self.id = bench.submit(spec | options | self.hooks | {"retry": {"delay": "1m"}}, hold=hold)

    def chance(self, share):
        return self.random.random() < share

    def expect(self, rule, holds):
        assert holds, "\n".join([rule, *self.story])

    @property
    def record(self):
        return self.bench.engine.plans.get(self.id)

    def step(self, context):
        name, tenant = self.bench.calls.pop()[0], context.tenant["id"]
        fate = self.random.choice(FATES) if self.faulty else "succeeds"
        self.story.append(f"{name} {tenant} {context.plan.status or ''}: {fate}")
        self.seen[name] += 1
        self.check_order(name, tenant)
        self.last, effect = (name, context.plan.status), (name.removeprefix("undo "), tenant)
        self.done.discard(effect)
        if name in ("before", "a", "after"):
            self.effects.add(effect)
        if self.faulty and self.chance(0.2):
            self.act()
        if fate == "dies":
            raise Killed
        if fate in ("fails", "hiccups"):
            raise StepError("broken", transient=fate == "hiccups")
        if fate == "waits":
            return Wait(60)
        (self.effects.discard if name.startswith("undo") else self.done.add)(effect)
        return None

    def check_order(self, name, tenant):
        record = self.record
        at_work = {stored.task.hook for stored in record.hooks_at_work}
        has_before = "before" not in self.hooks or ("before", "(before)") in self.done
        if name == "before":
            self.expect("before runs alone", at_work == {Hook.BEFORE})
            self.expect("before runs first", all(step == "before" for step, _ in self.effects))
        elif name == "a":
            self.expect("tenants follow before", has_before)
            self.expect("tenants run while no hook does", not at_work)
        elif name == "after":
            self.expect("after follows before", has_before)
            self.expect("after follows every tenant", record.counts[TaskStatus.COMPLETED] == len(TENANTS))
        elif name == "finally":
            self.expect("finally runs alone", at_work == {Hook.FINALLY} and not record.in_flight)
            self.expect("a plan that never started runs no hook", record.plan.running_since)
        elif name == "undo before":
            dropped = record.tally.dropped
            self.expect("before is undone last", dropped or self.effects <= {(name[5:], tenant)})
        if name in ("before", "after"):
            self.expect("a hook completes once", name not in self.completed)
        hooks = record.tally.hooks.items()
        self.completed |= {hook for hook, task in hooks if task.status is TaskStatus.COMPLETED}

    def act(self, action=None, choice=None):
        name, flags = action or self.random.choice(ACTIONS)
        if choice is None:
            choice = {"tenants": [self.random.choice(TENANTS)]} if self.chance(0.3) else {}
        at = len(self.story)
        self.story.append(f"  > {name} {flags or ''} {choice or ''}")
        try:
            if name == "update":
                self.client.update(self.id, max_failures=2)
            elif name == "drop":
                self.client.drop(plan=self.id)
            else:
                getattr(self.client, name)(self.id, **{} if flags is None else flags | choice)
        except Refused as refusal:
            self.story[at] += " refused"
            self.expect(f"a refusal is the caller's: {refusal}", "Tenant (" not in str(refusal))

    def race(self, write):
        """Lets another process act between the read of a plan and its write."""

        def raced(plans, *arguments, **keys):
            if self.id and self.faulty and not self.nested and self.chance(0.12):
                self.nested = True
                self.story.append("  (between a read and its write)")
                self.random.choice([self.act, self.work])()
                self.nested = False
            return write(plans, *arguments, **keys)

        return raced

    def work(self):
        messages = self.bench.take()  # A race inside this call may add to the queue.
        self.queue += messages
        return self.queue

    def run_a_stage(self):
        if self.work():
            message = self.queue.pop(self.random.randrange(len(self.queue)))
            with suppress(Killed):
                self.bench.run(message)
            if self.faulty and self.chance(0.1):
                self.queue.append(message)

    def time_passes(self):
        redis = self.bench.redis
        for leased in redis.zrange("executor:leased", 0, -1):
            redis.zadd("executor:leased", {leased: 0})
        self.bench.system.backlog.recover()
        # The wait for a resume is left, because the plan must end that itself.
        for waiting in redis.zrangebyscore("executor:waiting", 0, self.bench.engine.plans.now() + 3_600_000):
            redis.zadd("executor:waiting", {waiting: 0})

    def settle(self):
        for _ in range(50):
            self.time_passes()
            if not self.work():
                return self.check_ending()
            self.run_a_stage()
        return self.expect("the plan comes to rest", False)

    def check_ending(self):
        view = self.client.status(self.id)
        self.expect("a plan at rest has ended or needs a person", view.status.ended or view.needs_person)
        self.expect("it replays", self.client.replay(self.id).differences == [])
        if not view.status.ended:
            return
        self.seen[view.status] += 1
        self.expect("an ended plan has no hook at work", not self.record.hooks_at_work)
        self.expect("an ended plan holds no lock", not self.bench.redis.keys("executor:lock:*"))
        if view.status is PlanStatus.COMPLETED:
            wanted = {("a", tenant) for tenant in TENANTS} | {(name, f"({name})") for name in self.hooks}
            self.expect("COMPLETED means that every step has succeeded", self.done == wanted)
        if view.status is PlanStatus.ROLLED_BACK:
            self.expect("ROLLED_BACK means that nothing remains", not self.effects or view.leaves_effects)
        if "finally" in self.hooks and self.last and view.hooks[-1].status is TaskStatus.COMPLETED:
            self.expect("finally runs last, with the plan's status", self.last == ("finally", view.status))

    def go(self):
        self.submit()
        for _ in range(self.random.randrange(4, 22)):
            self.random.choices([self.run_a_stage, self.act, self.time_passes], [6, 2, 2])[0]()
        self.faulty = False
        self.settle()
        # With a person's help the plan completes, unless it was rolled back. Then it can be undone.
        for _ in range(5):
            view = self.client.status(self.id)
            if view.status is PlanStatus.COMPLETED or view.rollback_begun:
                break
            for name in ("start", "approve", "update"):
                self.act((name, None))
            for name in ("resume", "retry"):
                for choice in ({}, *({"tenants": [tenant]} for tenant in TENANTS)):
                    self.act((name, {}), choice)
            self.settle()
        else:
            self.expect("the plan can be completed", False)
        for choice in ({}, *({"tenants": [tenant]} for tenant in TENANTS), {}):
            if self.bench.status(self.id) is not PlanStatus.ROLLED_BACK:
                self.act(("rollback", {}), choice)
                self.settle()
        self.expect("the plan can be undone", self.bench.status(self.id) is PlanStatus.ROLLED_BACK)


@pytest.mark.timeout(0 if "HOOKS_RUNS" in os.environ else 300)
def test_hooks_keep_their_order_and_the_plan_ends(bench, monkeypatch):
    seen, first = Counter(), int(os.environ.get("HOOKS_SEED", 0))
    for seed in range(first, first + int(os.environ.get("HOOKS_RUNS", 20))):
        run = Run(bench, seed, seen)
        with monkeypatch.context() as patch:
            for write in ("save", "amend", "enqueue"):
                patch.setattr(Plans, write, run.race(getattr(Plans, write)))
            run.go()

    assert seen.keys() >= {"COMPLETED", "FAILED", "ROLLED_BACK", "undo before", "undo after", "finally"}
