"""The client of the schedule commands."""

from executor.cli.client import Client
from executor.domain.errors import NotFound
from executor.schedules import select
from executor.schedules.describe import describe_sent
from executor.schedules.views import ExecutionView


class ScheduleClient(Client):
    def has_beat(self) -> bool:
        """Returns whether any beat is running. No view tells, as it is not a fact of one schedule."""
        return self._engine.schedules.has_beat()

    def sent_by(self, chosen: str | select.ScheduleSelection) -> list[ExecutionView]:
        """Returns the executions of these schedules that go on even if the schedules are stopped."""
        engine = self._actor.engine
        try:
            ids = [select.find(engine, chosen)] if isinstance(chosen, str) else list(chosen.ids(engine))
        except NotFound:  # The action then says so, and records it in the audit log.
            return []
        return [sent for schedule in engine.schedules.read(ids).schedules for sent in describe_sent(schedule)]
