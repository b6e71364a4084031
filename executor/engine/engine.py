"""The handle that the engine's functions take as their first argument."""

from dataclasses import dataclass

from executor.broker.dispatch import Broker
from executor.ledger.ledger import Ledger
from executor.telemetry.tracing import Tracer
from executor.versions.store import Versions


@dataclass(frozen=True)
class Engine(Ledger):
    """Adds to the ledger the broker that carries its Tasks to the workers, and the tracer."""

    broker: Broker
    tracer: Tracer

    @property
    def versions(self) -> Versions:
        return Versions(self.tasks.connection)
