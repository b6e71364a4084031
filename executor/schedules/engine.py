"""The engine that runs schedules."""

from dataclasses import dataclass

from executor.broker.results import Results
from executor.engine.engine import Engine
from executor.schedules.store import ScheduleStore


@dataclass(frozen=True)
class ScheduleEngine(Engine):
    """Adds to the engine the stored schedules, and the results of the Celery tasks that they send."""

    schedules: ScheduleStore
    results: Results
