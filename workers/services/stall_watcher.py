"""Shows the unfinished plans to the notifications, which announce those that have stopped and do not end."""

import os
import time

from executor.client.system import System
from executor.domain.events import Millis
from executor.engine.upkeep.faults import for_each
from executor.engine.upkeep.service import Service
from executor.ledger.connection import millis
from executor.ledger.plan_record import PlanRecord
from executor.local.worker import ON_DEMAND_VARIABLE

# A round reads every unfinished plan. The more there are, the longer the pause after it.
_PAUSE_PER_SECOND_OF_WORK, _LONGEST_PAUSE = 50, 30


def stall_watcher(system: System) -> Service:
    notifications = system.notifications()
    started = due = time.monotonic()

    def watch_plan(found: tuple[PlanRecord, Millis]) -> None:
        record, last_event = found
        # A plan that stood still while every worker was down is about to go on.
        still_for = min(record.now - last_event, millis(time.monotonic() - started))
        for notification in notifications:
            notification.watch(record, still_for)

    def watch() -> None:
        for_each(system.plans.read(system.fleet.active()), watch_plan)

    def watch_if_due() -> None:
        nonlocal due
        if (began := time.monotonic()) >= due:
            watch()
            due = began + min((time.monotonic() - began) * _PAUSE_PER_SECOND_OF_WORK, _LONGEST_PAUSE)

    # An on-demand worker is stopped as soon as its plan needs a person, and no other worker follows it.
    on_stop = watch if ON_DEMAND_VARIABLE in os.environ else None
    return Service("stall-watcher", 1, watch_if_due, on_stop=on_stop, leader_only=True)
