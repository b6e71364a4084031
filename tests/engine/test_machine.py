"""Random orders of everything that workers, faults and people can do to two plans, on the real ledger."""

import os
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from executor import NotFound, PlanStatus, Refused, TaskStatus
from executor.domain.events import Event, EventType
from executor.domain.outcomes import StepError, Wait
from executor.domain.plan import Plan
from executor.domain.task import Task, task_id
from executor.ledger.queue_state import QueueState
from tests.support.bench import Killed, probe
from tests.support.clock import at, clock
from tests.support.plans import plan, stage

__all__ = ["clock"]

TENANTS = ["t0", "t1", "t2"]
FIELDS = [
    {"id": "t0", "db": "a", "zone": "eu", "days": "daily"},
    {"id": "t1", "db": "a", "zone": "", "days": "mon"},
    {"id": "t2", "db": "b", "zone": "eu", "days": "mon,wed,fri"},
]
BEFORE = {"t0": "old", "t2": "older"}
WAVES = [{"name": "first", "size": 1}, {"name": "second", "size": 2}]
STAGES = [
    stage(
        "one",
        {"type": "redis_write", "key": "cfg", "field": "{{ tenant.id }}", "value": "{{ plan.id }}"},
        probe("one"),
        {"type": "publish", "channel": "changed", "message": "{{ tenant.id }}"},
        rollback=[probe("undo")],
    ),
    stage("two", probe("two", reads=True)),
]
# So that even a short run acts on plans that are under way.
START = ["succeeds", "succeeds", "fails"]
PROBES = ["preflight", "one", "two", "undo"]

specs = st.fixed_dictionaries(
    {
        "retry": st.just({"delay": "1m"}),
        "max_concurrency": st.integers(1, 3),
        "max_concurrency_per": st.sampled_from([{}, {}, {"db": 1}, {"db": 2, "zone": 1}]),
        "queue": st.sampled_from([None, None, "{{ tenant.zone }}"]),
        "priority": st.sampled_from(["normal", "normal", "low"]),
        "on_failure": st.sampled_from(["keep", "keep", "rollback", "rollback_all"]),
        "on_conflict": st.sampled_from(["wait", "wait", "skip"]),
        "waves": st.sampled_from([[], WAVES, [WAVES[0], {**WAVES[1], "approve": True}]]),
        "max_failures": st.sampled_from([None, 1, 3]),
        "preflight": st.sampled_from([[], [probe("preflight", reads=True)]]),
        "window": st.sampled_from([None, None, {"days": "{{ tenant.days }}"}]),
    }
)
choices = st.sampled_from([{}, {}, {}, {"wave": "second"}, *({"tenants": [tenant]} for tenant in TENANTS)])
actions = st.tuples(
    st.sampled_from([0, 0, 1]),
    st.sampled_from(
        [
            *[("pause", {}), ("resume", {}), ("retry", {}), ("rollback", {})] * 2,
            *[
                ("cancel", {}),
                ("cancel", {"terminate": True}),
                ("rollback", {"terminate": True}),
                ("retry", {"from_start": True}),
            ],
            *[("start", None), ("approve", None), ("update", None), ("drop", None)],
        ]
    ),
    choices,
)
fates = st.sampled_from(["succeeds"] * 5 + ["fails", "fails", "hiccups", "waits", "dies"])


def true_start_limit(record, task):
    plan = record.plan
    reasons = {
        "stop_request": plan.directive,
        "not_started": plan.status is PlanStatus.READY,
        "paused": plan.paused,
        "failure_budget": task.fresh and plan.over_budget(record.tally),
        "wave": task.fresh and task.wave >= plan.opened,
    }
    return next((kind for kind, applies in reasons.items() if applies), None)


class Ledger(RuleBasedStateMachine):
    bench = clock = None
    seen = Counter()  # noqa: RUF012

    @initialize(first=specs, second=specs, hold=st.booleans(), start=st.permutations(START))
    def submit(self, first, second, hold, start):
        bench = self.bench
        bench.redis.flushdb()
        bench.redis.hset("cfg", mapping=BEFORE)
        bench.sent.clear()
        self.frozen = None
        self.go_to_day(0)
        self.queue, self.fate, self.meanwhile = [], "succeeds", None
        self.owner_of_key, self.checked_at = {}, None
        bench.probes = dict.fromkeys(PROBES, self.step)
        self.plans = [
            bench.submit(plan(*STAGES, tenants=FIELDS, name="cfg", version="1", **first)),
            bench.submit(plan(*STAGES, tenants=FIELDS[::-1], name="cfg", version="2", **second), hold=hold),
        ]
        for fate in start:
            self.run_a_stage(0, fate, None, False)

    def go_to_day(self, day):
        self.day = day
        self.clock.set(at(12, day))

    def is_closed(self, task):
        """Tells whether a freeze or a window should keep the Task from starting now."""
        open_on = {"t0": range(7), "t1": [0], "t2": [0, 2, 4]}[task.tenant_id]
        is_frozen = self.frozen is not None and task.tenant_id in (self.frozen or TENANTS)
        return is_frozen or (task.window is not None and self.day % 7 not in open_on)

    @rule(days=st.sampled_from([0, 1, 2]), frozen=st.sampled_from([None, None, [], ["t0"], ["t1", "t2"]]))
    def windows_and_freezes_change_under_queued_messages(self, days, frozen):
        self.work()
        if days:
            self.go_to_day(self.day + days)
        self.change_the_freeze(frozen)
        self.run_all_that_is_queued("succeeds")

    def change_the_freeze(self, tenants):
        """None lifts the freeze, and an empty list freezes every tenant."""
        with suppress(NotFound):
            self.bench.client.freezes.lift("machine")
        if tenants is not None:
            self.bench.client.freezes.add("machine", reason="test", tenants=tenants or None)
        self.frozen = tenants

    def step(self, context):
        name, tenant = self.bench.calls[-1][0], context.tenant["id"]
        assert self.bench.client.tenant(tenant).held_by == context.plan.id
        owner = (context.plan.id, tenant, name)
        assert self.owner_of_key.setdefault(context.idempotency_key, owner) == owner
        if meanwhile := self.meanwhile:
            self.meanwhile = None
            self.act(meanwhile)
        if self.fate == "dies":
            raise Killed
        if self.fate in ("fails", "hiccups"):
            raise StepError("broken", transient=self.fate == "hiccups")
        return Wait(60) if self.fate == "waits" else None

    def work(self):
        self.queue += self.bench.take()
        return self.queue

    @rule(which=st.integers(0, 5), fate=fates, meanwhile=st.none() | st.none() | actions, twice=st.booleans())
    def run_a_stage(self, which, fate, meanwhile, twice):
        # Not a precondition: what Hypothesis draws must not depend on the ledger's clock.
        if not self.work():
            return
        message = self.queue.pop(which % len(self.queue))
        self.fate, self.meanwhile = fate, meanwhile
        [before] = self.bench.engine.tasks.read([message.task_id])
        with suppress(Killed):
            self.bench.run(message)
        if before.task.status is TaskStatus.PENDING and self.is_closed(before.task):
            [after] = self.bench.engine.tasks.read([message.task_id])
            assert after.task.version == before.task.version
            self.seen["turned back"] += 1
        self.fate, self.meanwhile = "succeeds", None
        if twice:
            assert self.bench.run(message) in ("twin", "duplicate")

    @rule(fate=fates)
    def run_all_that_is_queued(self, fate):
        for _ in list(self.work()):
            self.run_a_stage(0, fate, None, False)
            fate = "succeeds"

    @rule()
    def time_passes(self):
        for leased in self.bench.redis.zrange("executor:leased", 0, -1):
            self.bench.redis.zadd("executor:leased", {leased: 0})
        self.bench.system.backlog.recover()
        self.bench.wake()

    @rule(action=actions)
    def act(self, action):
        which, (name, flags), choice = action
        client, plan_id = self.bench.client, self.plans[which]
        if "wave" in choice and not client.status(plan_id).waves:
            choice = {}
        calls = {
            "update": lambda: client.update(plan_id, max_failures=3, priority="high"),
            "drop": lambda: client.drop(plan=plan_id),
        }
        call = calls.get(name) or (
            lambda: getattr(client, name)(plan_id, **{} if flags is None else flags | choice)
        )
        before = self.history_lengths()
        try:
            call()
        except Refused as refusal:
            self.seen["refused"] += 1
            if "Allowed: " not in str(refusal) or self.history_lengths() != before:
                raise
            return
        self.seen[name] += 1
        # A second approval is for the next wave, if that waits by now. A failed undo may be tried again.
        stuck = name == "rollback" and TaskStatus.ROLLBACK_FAILED in client.status(plan_id).counts
        if name != "approve" and not stuck:
            after = self.history_lengths()
            with suppress(Refused):
                call()
            assert self.history_lengths() == after

    def history_lengths(self):
        return [self.bench.redis.xlen(f"executor:plan:{plan_id}:events") for plan_id in self.plans]

    @invariant()
    def the_ledger_is_sound(self):
        writes = self.bench.redis.info("persistence")["rdb_changes_since_last_save"]
        if writes == self.checked_at:
            return
        self.checked_at = writes
        engine, values = self.bench.engine, self.bench.redis.hgetall("cfg")
        by_tenant = {tenant: [] for tenant in TENANTS}
        for plan_id in self.plans:
            record = engine.plans.get(plan_id)
            tasks = list(engine.tasks.read(task_id(plan_id, at) for at in range(len(TENANTS))))
            events = list(self.bench.client.events(plan_id))
            self.check_counters(record, tasks)
            self.check_locks(record, tasks)
            self.check_start_limits(record, tasks)
            self.check_throttles(record, tasks)
            self.check_closures(record, tasks)
            self.check_ending(record, tasks)
            assert self.bench.client.replay(plan_id).differences == []
            self.check_order(record.plan, events)
            for stored in tasks:
                by_tenant[stored.task.tenant_id].append(stored.task)
        for tenant, tasks in by_tenant.items():
            value = values.get(tenant)
            undone = {task.plan_id for task in tasks if task.status is TaskStatus.ROLLED_BACK}
            assert value not in undone
            if not any(task.tried or task.progress for task in tasks if task.plan_id not in undone):
                assert value == BEFORE.get(tenant)
            if any(task.status is TaskStatus.COMPLETED for task in tasks):
                assert value in self.plans
            self.check_version(tenant, tasks, value)

    def check_version(self, tenant, tasks, value):
        """The record is judged by what the tenant really has."""
        record = self.bench.engine.versions.of_tenant(tenant, ["cfg"]).get("cfg")
        self.seen[record and record.state.value] += 1
        if record is None:
            assert value == BEFORE.get(tenant)
            assert all(task.status is not TaskStatus.COMPLETED for task in tasks)
        elif record.state == "current":
            assert value == record.reached.plan_id
        else:
            [task] = (task for task in tasks if task.id == record.unfinished.task_id)
            assert task.status.ended == (record.state == "partial")
            assert task.status is not TaskStatus.COMPLETED

    def check_counters(self, record, tasks):
        """Replay checks the rest."""
        assert record.queue_states == Counter((stored.queue_state, stored.why) for stored in tasks)
        assert record.in_flight <= record.plan.max_concurrency
        for name, cap in record.plan.max_concurrency_per.items():
            groups = Counter(stored.task.tenant[name] for stored in tasks if stored.queue_state.has_slot)
            assert max(groups.values(), default=0) <= cap

    def check_locks(self, record, tasks):
        for stored in tasks:
            holds = stored.holder == stored.task.id
            assert (stored.queue_state is QueueState.ENDED) == stored.task.status.ended
            assert (
                stored.queue_state is QueueState.LEASED
                or (stored.queue_state is QueueState.HELD) == stored.task.held
            )
            assert holds or not stored.task.begun
            assert not holds or not (stored.task.status.ended or record.plan.status.ended)
            assert stored.queue_state is not QueueState.BLOCKED or (
                stored.holder and not record.plan.status.ended
            )

    def check_start_limits(self, record, tasks):
        assert self.bench.redis.hexists(f"executor:plan:{record.plan.id}", "start_limits")
        ready = Counter()
        for stored in tasks:
            if stored.queue_state is not QueueState.ENDED and not stored.task.undo:
                kind = next((limit.kind for limit in record.start_limits if limit.stops(stored.task)), None)
                assert kind == true_start_limit(record, stored.task)
                ready[kind] += stored.queue_state in (QueueState.READY, QueueState.ASLEEP)
                self.seen[kind] += 1
        assert all(limit.ready == ready[limit.kind] for limit in record.start_limits)

    def check_throttles(self, record, tasks):
        plan, redis = record.plan, self.bench.redis
        with_slots = [stored.task for stored in tasks if stored.queue_state.has_slot]

        def is_in_a_full_group(task):
            return any(
                sum(other.tenant[field] == task.tenant[field] for other in with_slots) >= cap
                for field, cap in plan.max_concurrency_per.items()
            )

        for partition in record.partitions:
            startable = [
                stored.task
                for stored in tasks
                if stored.queue_state is QueueState.READY
                and (stored.task.queue, bool(stored.task.undo)) == (partition.queue_name, partition.undo)
                and (partition.undo or not (plan.status.ended or true_start_limit(record, stored.task)))
                and (partition.undo or stored.task.begun or self.frozen != [])
            ]
            assert partition.startable == len(startable)
            if not startable:
                continue
            prefix = "undo:" * partition.undo + f"to:{partition.queue_name}:" * bool(partition.queue_name)
            kind = redis.hget(f"executor:plan:{plan.id}", f"throttle:{prefix}")
            assert kind == (partition.throttle.kind if partition.throttle else "")
            assert (kind == "max_concurrency") == (len(with_slots) >= plan.max_concurrency)
            assert kind != "group" or all(map(is_in_a_full_group, startable))
            # Tasks without a reason wait for nothing but admission.
            assert kind or redis.zscore(f"executor:{prefix}admissible", plan.id) is not None
            self.seen[kind] += 1

    def check_closures(self, record, tasks):
        plan = record.plan
        for stored in tasks:
            if stored.queue_state is QueueState.ASLEEP:
                assert stored.task.status is TaskStatus.PENDING
                assert stored.holder != stored.task.id
                may_start = not (
                    plan.status.ended or true_start_limit(record, stored.task) or self.is_closed(stored.task)
                )
                assert not may_start or self.bench.redis.zscore("executor:alarms", plan.id) <= record.now
                self.seen["asleep"] += 1
        waiting = [
            stored
            for stored in tasks
            if stored.task.status is TaskStatus.PENDING and stored.task.wave < max(plan.opened, 1)
        ]
        closed = (
            0
            if plan.status.ended or plan.directive
            else sum(self.is_closed(stored.task) for stored in waiting)
        )
        blockers = self.bench.client.status(plan.id).blockers
        assert sum(blocker.count for blocker in blockers if blocker.kind in ("freeze", "window")) == closed

    def check_ending(self, record, tasks):
        status, statuses = record.plan.status, {stored.task.status for stored in tasks}
        self.seen.update([status, *(f"Task {status}" for status in statuses)])
        assert self.bench.redis.exists(f"celery-task-meta-{record.plan.id}") == status.ended
        assert status is not PlanStatus.COMPLETED or statuses == {TaskStatus.COMPLETED}
        if status is PlanStatus.ROLLED_BACK:
            assert all(
                stored.task.status is TaskStatus.ROLLED_BACK or not stored.task.tried for stored in tasks
            )

    def check_order(self, plan, events):
        """No stage starts against a request, a closed wave or the budget, or once it is checkpointed."""
        then, tasks = Plan(id=plan.id), {}
        for event in events:
            aggregate = tasks.setdefault(event.task_id, Task(id=event.task_id)) if event.task_id else then
            if event.type in ("TaskStageStarted", "TaskPreflightStarted"):
                assert then.goes_forward
                assert aggregate.wave < then.opened
                assert aggregate.request is None
                assert event.data["stage"] not in (
                    aggregate.checkpoint.completed_stages if aggregate.checkpoint else ()
                )
                failed = Counter(task.wave for task in tasks.values() if task.counted)
                failed[None] = failed.total()
                assert not aggregate.fresh or all(failed[wave] <= most for wave, most in then.budgets.items())
            aggregate.apply(Event(EventType(event.type), 1, event.data, event.sequence))

    def settle_down(self):
        while True:
            self.time_passes()
            if not self.work():
                return
            self.run_all_that_is_queued("succeeds")

    def teardown(self):
        """With a person's help every plan comes to an end, and can then be undone exactly."""
        if not hasattr(self, "plans"):
            return
        self.change_the_freeze(None)
        self.go_to_day(self.day + 7 - self.day % 7)
        for _ in range(3):
            for which in (0, 1):
                for name in ("start", "approve"):
                    self.act((which, (name, None), {}))
                for choice in ({}, *({"tenants": [tenant]} for tenant in TENANTS)):
                    self.act((which, ("resume", {}), choice))
            self.settle_down()
        assert all(self.bench.status(plan_id).ended for plan_id in self.plans)
        self.the_ledger_is_sound()

        for which in (0, 1, 0):
            for tenant in TENANTS:  # A dropped dead letter has to be named.
                self.act((which, ("rollback", {}), {"tenants": [tenant]}))
            self.act((which, ("rollback", {}), {}))
            self.settle_down()
        self.the_ledger_is_sound()
        assert self.bench.redis.hgetall("cfg") == BEFORE
        assert not self.bench.redis.keys("executor:lock:*") + self.bench.redis.keys("executor:unfinished")


@pytest.mark.timeout(0 if "MACHINE_EXAMPLES" in os.environ else 300)
def test_the_ledger_keeps_its_invariants_in_any_order(bench, clock):
    Ledger.bench, Ledger.clock, clock.queue_names = bench, clock, ["eu"]
    budget = settings(
        max_examples=int(os.environ.get("MACHINE_EXAMPLES", 30)),
        stateful_step_count=30,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )

    run_state_machine_as_test(seed(int(os.environ.get("MACHINE_SEED", 1)))(Ledger), settings=budget)

    of_plans = {"READY", "PAUSED", "COMPLETED", "FAILED", "CANCELLED", "ROLLING_BACK", "ROLLED_BACK"}
    of_tasks = {f"Task {status}" for status in ("PAUSED", "FAILED", "CANCELLED", "ROLLED_BACK")}
    assert Ledger.seen.keys() >= {*of_plans, *of_tasks, "refused", "retry", "approve"}
    assert Ledger.seen.keys() >= {
        "not_started",
        "paused",
        "failure_budget",
        "wave",
        "max_concurrency",
        "group",
        "asleep",
        "turned back",
    }
