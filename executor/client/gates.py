"""The client's method that reads what a plan's gates have found."""

from datetime import datetime

from executor.access.gates import LOOKS, gate_history
from executor.client.base import Base
from executor.status.gate_views import GateHistoryView


class Gates(Base):
    def gates(
        self, plan: str, *, wave: str | None = None, limit: int = LOOKS, before: datetime | None = None
    ) -> list[GateHistoryView]:
        """Returns the gates of every wave, or of one, each with its latest looks.

        `limit` is the most looks for each gate. For those before them, pass a gate's `earlier` as `before`.
        """
        return gate_history(self._actor.finder, plan, wave, limit, before)
