"""How the whole fleet stands. It takes a read for each plan that has not ended."""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from executor.application.looking.blockers import is_stuck, overdue_steps, throttle, unserved
from executor.application.looking.plans import shown_counts
from executor.application.ports import Ports
from executor.application.records import Place
from executor.application.records.dispatch import QueueRecord
from executor.application.records.plans import PlanRecord
from executor.domain.errors import Damaged, NewerFormat, NotFound
from executor.domain.plan.course import bake_ends_at
from executor.domain.rate import seconds_between
from executor.domain.states import PlanStatus, TaskStatus


@dataclass
class Standing:
    queues: list[QueueRecord]
    plans: Counter[str] = field(default_factory=Counter)
    tasks: Counter[str] = field(default_factory=Counter)
    # By queue: the Tasks that wait in the ledger, and those of them that a free worker could start now.
    backlog: Counter[str] = field(default_factory=Counter)
    wanted: Counter[str] = field(default_factory=Counter)
    # For each queue that no worker serves, the plans that need it.
    unserved: dict[str, list[str]] = field(default_factory=dict)
    # The steps that are running past their time-outs, in words.
    overdue: list[str] = field(default_factory=list)
    # The longest that a plan which should be moving has gone without an event.
    idle_seconds: float = 0

    @property
    def workers(self) -> list[str]:
        return sorted({name for queue in self.queues for name in queue.workers})


def survey(ports: Ports) -> Standing:
    standing = Standing(ports.backlog.queues())
    for name, number in ports.fleet.ended().items():
        kind, _, status = name.partition(":")
        (standing.plans if kind == "plans" else standing.tasks)[status] += number
    for plan_id in ports.fleet.active():
        # One that is damaged, or has just gone, must not hide the others.
        with suppress(NotFound, NewerFormat, Damaged, ValueError):
            if not (record := ports.plans.get(plan_id)).plan.status.ended:
                _add(standing, ports, record)
    return standing


def _add(standing: Standing, ports: Ports, record: PlanRecord) -> None:
    plan = record.plan
    standing.plans[plan.status] += 1
    standing.tasks.update(shown_counts(record, plan.all_waves))
    free = plan.max_concurrency - record.in_flight
    if plan.rate and not record.only_undoes:
        free = min(free, math.ceil(1 / seconds_between(plan.rate)))
    for lane in record.lanes:
        standing.backlog[lane.queue] += lane.startable + lane.runnable
        standing.wanted[lane.queue] += lane.runnable + (
            0 if throttle(record, lane) else min(lane.startable, free)
        )
    standing.overdue += [f"in plan {plan.name} ({plan.id}), {it}" for it in overdue_steps(record)]
    for queue in unserved(ports, record):
        standing.unserved.setdefault(queue, []).append(plan.id)
    if _should_move(ports, record):
        idle = (record.now - ports.plans.last_event_at(plan.id)) / 1000
        standing.idle_seconds = max(standing.idle_seconds, idle)


def _should_move(ports: Ports, record: PlanRecord) -> bool:
    """It waits for no person, bake or rate, and for no stage, which has a time-out of its own."""
    plan = record.plan
    if plan.status in (PlanStatus.READY, PlanStatus.PAUSED) and not (
        plan.directive or TaskStatus.ROLLING_BACK in record.counts
    ):
        return False
    baking = (bake_ends_at(plan, record.tally, record.last_end) or 0) > record.now
    in_stage = record.tally.in_stage and record.at(Place.LEASED, Place.WAITING)
    return not (baking or is_stuck(ports, record) or (record.workers and (record.paced or in_stage)))
