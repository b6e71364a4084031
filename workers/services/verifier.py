"""Verifies the tenants on this worker's queues, for `executor verify`."""

from collections.abc import Callable, Collection

from executor.client.system import System
from executor.engine.upkeep.service import Service
from executor.steps.custom.isolation import StepProcesses


def verifier(
    system: System,
    queues: Callable[[], Collection[str]],
    capacity: Callable[[], int],
    processes: StepProcesses,
) -> Service:
    # A target may hang for long, and forks must not wait for it. So this service has a System of its own.
    return System(system.settings, system.store).verifier(queues, capacity, processes).service()
