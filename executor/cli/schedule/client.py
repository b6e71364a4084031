"""The client of the schedule commands."""

from executor.cli.client import Client


class ScheduleClient(Client):
    def has_beat(self) -> bool:
        """Returns whether any beat is running. No view tells, as it is not a fact of one schedule."""
        return self._engine.schedules.has_beat()
