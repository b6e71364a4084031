"""Sums up the plans, queues and workers of the whole fleet, for the metrics and for `doctor`."""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from executor.domain.errors import Damaged, NewerFormat
from executor.domain.events import Millis
from executor.domain.plan.lifecycle import bake_ends_at
from executor.domain.rate import seconds_between
from executor.domain.states import PlanStatus, TaskStatus
from executor.ledger.admission import QueueRecord
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.ledger.queue_state import QueueState
from executor.status.hooks import thawed_hooks
from executor.status.plan_blockers import overdue_steps
from executor.status.plans import shown_counts
from executor.status.stuck import stuck_among
from executor.status.workers import unserved


@dataclass
class Standing:
    ledger: Ledger
    queues: list[QueueRecord]
    # The plans that have not ended.
    active: list[PlanRecord] = field(default_factory=list)
    plans: Counter[str] = field(default_factory=Counter)
    tasks: Counter[str] = field(default_factory=Counter)
    # By queue: the Tasks that wait in the ledger, and those of them that a free worker could start now.
    backlog: Counter[str] = field(default_factory=Counter)
    wanted: Counter[str] = field(default_factory=Counter)
    # The longest that a plan which should be moving has gone without an event.
    idle_seconds: float = 0

    @property
    def workers(self) -> list[str]:
        return sorted({name for queue in self.queues for name in queue.workers})

    @property
    def unserved(self) -> dict[str, list[str]]:
        """Returns the ids of the plans that need each queue with no worker. It may read their Tasks."""
        plans: dict[str, list[str]] = {}
        for record in self.active:
            with suppress(NewerFormat, Damaged):
                for queue in unserved(self.ledger, record):
                    plans.setdefault(queue, []).append(record.plan.id)
        return plans

    @property
    def overdue(self) -> list[str]:
        """Describes the steps that are running past their time-outs."""
        return [
            f"in plan {record.plan.name} ({record.plan.id}), {step.text}"
            for record in self.active
            for step in overdue_steps(record)
        ]


def survey(ledger: Ledger) -> Standing:
    standing = Standing(ledger, ledger.backlog.queues())
    for name, number in ledger.fleet.ended().items():
        kind, _, status = name.partition(":")
        (standing.plans if kind == "plans" else standing.tasks)[status] += number
    idle: dict[str, Millis] = {}
    for record, last_event_at in ledger.plans.read(ledger.fleet.active()):
        if not record.plan.status.ended:
            _add(standing, record)
            if _should_move(record):
                idle[record.plan.id] = record.now - max(last_event_at, record.closures.woke_at)
    stuck = stuck_among(ledger, (record for record in standing.active if record.plan.id in idle))
    standing.idle_seconds = max([0, *(idle[plan_id] for plan_id in idle.keys() - stuck)]) / 1000
    return standing


def _add(standing: Standing, record: PlanRecord) -> None:
    plan = record.plan
    standing.active.append(record)
    standing.plans[plan.status] += 1
    standing.tasks.update(shown_counts(record, plan.all_waves))
    free = plan.max_concurrency - record.in_flight
    if plan.rate and not record.only_undoes:
        free = min(free, math.ceil(1 / seconds_between(plan.rate)))
    is_due_to_wake = record.closures.asleep and not (record.sleeps or record.in_flight)
    for partition in record.partitions:
        standing.backlog[partition.queue] += partition.startable + partition.runnable
        standing.wanted[partition.queue] += partition.runnable + (
            0 if partition.throttle else min(partition.startable, free)
        )
        # Sleeping Tasks that are due need a worker to wake them, even in a fleet that has shrunk to none.
        if is_due_to_wake and not partition.undo:
            standing.wanted[partition.queue] = max(standing.wanted[partition.queue], 1)
    for stored in thawed_hooks(record):
        queue = record.partition(stored.task.queue, undo=False).queue
        standing.wanted[queue] = max(standing.wanted[queue], 1)


def _should_move(record: PlanRecord) -> bool:
    """Tells whether the plan waits for no person, bake, window, freeze, rate or stage.

    A stage has its own time-out.
    """
    plan = record.plan
    if plan.status in (PlanStatus.READY, PlanStatus.PAUSED) and not (
        plan.directive or TaskStatus.ROLLING_BACK in record.counts
    ):
        return False
    baking = (bake_ends_at(plan, record.tally, record.last_end) or 0) > record.now
    in_stage = record.tally.in_stage and record.at(QueueState.LEASED, QueueState.WAITING)
    in_hook = any(stored.task.progress for stored in record.hooks_at_work)
    return not (baking or record.sleeps or (record.workers and (record.paced or in_stage or in_hook)))
