"""Follows the running executions of schedules, so that they go on even while no beat runs."""

from executor.engine.upkeep.service import Service
from executor.schedules.engine import ScheduleEngine
from executor.schedules.tick import tick


def execution_follower(engine: ScheduleEngine) -> Service:
    relays = engine.relays()

    def follow() -> None:
        relays.start()
        tick(engine, firing=False)

    # Every worker runs it, because an execution's plan may be waiting to be started, retried or timed out.
    return Service("execution-follower", 0.5, follow, on_stop=relays.stop)
