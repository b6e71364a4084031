"""The engine that runs schedules."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from executor.broker.results import Results
from executor.engine.engine import Engine
from executor.schedules.app_calls import AppCalls
from executor.schedules.store import ScheduleStore

if TYPE_CHECKING:
    from executor.schedules.relay import Relays


@dataclass(frozen=True)
class ScheduleEngine(Engine):
    """Adds to the engine the stored schedules, and the results of the Celery tasks that they send."""

    schedules: ScheduleStore
    results: Results
    app_calls: AppCalls
    # Builds relays for the Celery apps in this process's settings. The caller starts and stops them.
    relays: Callable[[], Relays]
