"""Random orders of everything that can happen to a plan and its Tasks."""

from collections import Counter
from contextlib import contextmanager
from copy import deepcopy

from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from executor import PlanStatus, Refused, TaskStatus
from executor.domain.events import EventType
from executor.domain.failure import Failure, FailureType
from executor.domain.plan import Plan
from executor.domain.spec import Change
from executor.domain.task import Task
from executor.infrastructure.ledger.codec import EVENTS, PLAN, TASK
from tests.support.plans import stage

STAGES = ["switch", "verify"]
CHANGE = Change(name="change", version="1", stages=[stage(name) for name in STAGES])
FAILURE = Failure(FailureType.EXECUTION, "HTTP_500", "broken", "switch")
tasks = st.sampled_from([0, 1])


class Rollout(RuleBasedStateMachine):
    endings = Counter()  # noqa: RUF012

    def __init__(self):
        super().__init__()
        self.now = 1000
        self.plan = Plan.create("plan", CHANGE, 2, "trace", "someone", self.now)
        self.plan.accept(self.now)
        self.plan.start(self.now)
        self.tasks = [Task.create(f"plan-{at}", {"id": f"t{at}"}, self.now) for at in range(2)]
        self.owner_of_key = {}

    @property
    def counts(self):
        return Counter(task.status for task in self.tasks)

    @contextmanager
    def trying(self, aggregate):
        """What is refused changes nothing, and nor does anything change what has ended."""
        before = deepcopy(aggregate)
        try:
            yield aggregate
        except Refused:
            assert (aggregate, aggregate.unsaved) == (before, before.unsaved)
        if before.status.ended:
            assert aggregate == before

    @rule(by=st.integers(-50, 5000))
    def clock_moves(self, by):
        self.now += by

    @rule(at=tasks, skipped=st.booleans())
    def go_on(self, at, skipped):
        with self.trying(self.tasks[at]) as task:
            if task.progress is None:
                task.start_stage(STAGES[task.stage % len(STAGES)], 60, self.now)
            elif task.progress.step == 0 and not skipped:
                task.complete_step(self.now)
            else:
                task.end_stage(self.now, last=task.stage == len(STAGES) - 1, skipped=skipped)

    @rule(at=tasks)
    def retry(self, at):
        with self.trying(self.tasks[at]) as task:
            key = task.idempotency_key
            task.schedule_retry(FAILURE, 1, self.now)
            assert task.idempotency_key == key

    @rule(at=tasks, losses=st.integers(1, 5))
    def lose_worker(self, at, losses):
        with self.trying(self.tasks[at]) as task:
            task.lose_worker("switch", losses, self.now)
            assert (task.status is TaskStatus.FAILED) == (losses == 5)

    @rule(at=tasks, action=st.sampled_from(["pause", "pause", "fail", "cancel"]))
    def stop(self, at, action):
        with self.trying(self.tasks[at]) as task:
            getattr(task, action)(*{"pause": [], "fail": [FAILURE], "cancel": ["why"]}[action], self.now)

    @rule(pause=st.booleans())
    def control(self, pause):
        with self.trying(self.plan) as plan:
            if pause:
                plan.pause("someone", None, self.now)
            else:
                plan.resume(self.counts, "someone", None, self.now)

    @rule()
    def settle(self):
        with self.trying(self.plan) as plan:
            plan.settle(self.counts, self.now)
        assert plan.status.ended == all(task.status.ended for task in self.tasks)

    @invariant()
    def stored_events_and_stored_state_give_the_same(self):
        for aggregate, codec in [(self.plan, PLAN), *((task, TASK) for task in self.tasks)]:
            replayed = type(aggregate)(id=aggregate.id)
            for event in EVENTS.decode(EVENTS.encode(aggregate.unsaved)):
                replayed.apply(event)
            assert replayed == aggregate == codec.decode(codec.encode(aggregate))
            times = [event.at for event in aggregate.unsaved]
            assert times == sorted(times)

    @invariant()
    def stages_start_once_and_in_order(self):
        for task in self.tasks:
            started = [it.data["stage"] for it in task.unsaved if it.type is EventType.STAGE_STARTED]
            assert started == STAGES[: len(started)]
            assert (task.status is TaskStatus.COMPLETED) == (task.stage == len(STAGES))
            assert (task.status is TaskStatus.FAILED) == (task.failure is not None)
            assert task.progress is None or task.status is TaskStatus.RUNNING

    @invariant()
    def no_two_steps_share_a_key(self):
        for task in filter(lambda task: task.progress, self.tasks):
            step = (task.id, task.stage, task.progress.step)
            assert self.owner_of_key.setdefault(task.idempotency_key, step) == step

    @invariant()
    def an_ended_plan_tells_the_truth(self):
        truth = [PlanStatus.FAILED, PlanStatus.PARTIAL_FAILED, PlanStatus.COMPLETED]
        assert not self.plan.status.ended or self.plan.status is truth[self.counts[TaskStatus.COMPLETED]]

    def teardown(self):
        self.endings[self.plan.status] += 1


def test_the_domain_keeps_its_invariants_in_any_order():
    budget = settings(max_examples=250, stateful_step_count=60, deadline=None, database=None)

    run_state_machine_as_test(seed(20261225)(Rollout), settings=budget)

    assert Rollout.endings.keys() >= {"COMPLETED", "PARTIAL_FAILED", "FAILED", "PAUSED"}
