"""What the use cases of schedules and the ledger hand to each other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from executor.application.records import Mark
from executor.domain.events import Millis
from executor.domain.schedule.state import Schedule


@dataclass(frozen=True)
class Found:
    """Schedules as of one moment."""

    now: Millis
    schedules: list[Schedule]
    # By id, why each cannot be read.
    unreadable: dict[str, Exception]
    # Since when some beat has been running, if one is.
    watched_since: Millis | None
    # Milliseconds until more are due, if this was a look for those that are.
    next_in: int | None = None
    # By id, where each stands in the list that they are a page of.
    marks: Mapping[str, Mark] = field(default_factory=dict)


@dataclass(frozen=True)
class Saving:
    schedule: Schedule
    # When a beat is to look at its next firing, and when anyone is to look at its executions.
    fire_at: Millis | None
    look_at: Millis | None
    # A new plan, with its tenants.
    plan: dict[str, Any] | None = None
