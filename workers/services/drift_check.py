"""Replays a sample of Tasks from their events, and reports a plan whose stored state differs."""

from functools import partial

from executor.client.system import System
from executor.engine.upkeep.service import Service
from executor.replay.replay import check_a_sample

# Redis allows the fleet one check in `drift_check_seconds`. A round only asks whether that time has passed.
_SHORTEST_INTERVAL, _LONGEST_INTERVAL = 0.5, 5


def drift_check(system: System) -> Service:
    seconds = system.settings.drift_check_seconds
    interval = min(max(seconds, _SHORTEST_INTERVAL), _LONGEST_INTERVAL)
    check = partial(check_a_sample, system.engine, system.stored_plans, seconds)
    return Service("drift-check", interval, check, leader_only=True)
