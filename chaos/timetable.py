"""Adds a schedule, and calculates independently when it must fire."""

import math
import time
from datetime import UTC, datetime

from chaos import plans
from chaos.evidence import ScheduleRecord
from executor import Client


class Timetable:
    def __init__(self, client: Client, period: int, plan: plans.Spec, *, may_skip: bool) -> None:
        self._schedules, self._period, self._may_skip = client.schedules, period, may_skip
        self._name: str = plan["name"]
        added = self._schedules.add(plans.schedule(self._name, period, may_skip, plan))
        self._first = self._last = self._firing_after(added.created_at.timestamp())

    def close(self) -> None:
        """Ends the schedule after one more firing, because an update must leave it with a firing to come."""
        self._last = self._firing_after(time.time() + 1)
        self._schedules.update(self._name, end_date=datetime.fromtimestamp(self._last, UTC).isoformat())

    def ended(self) -> bool:
        return self._schedules.get(self._name).status.ended

    def record(self) -> ScheduleRecord:
        due = list(range(self._first, self._last + 1, self._period))
        return ScheduleRecord(
            self._name, due, self._may_skip, self._schedules.history(self._name, limit=1000)
        )

    def _firing_after(self, moment: float) -> int:
        return (math.floor(moment / self._period) + 1) * self._period
