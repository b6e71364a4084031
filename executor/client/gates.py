"""The client's method that reads what a plan's gates have found."""

from executor.client.base import Base
from executor.status.gate_views import GateView


class Gates(Base):
    def gates(self, plan: str) -> list[GateView]:
        """Returns the plan's gates."""
        return self._describe(self._actor.finder.select(plan)).gates
