"""What it takes to run plans."""

from dataclasses import dataclass

from executor.broker.dispatch import Broker
from executor.ledger.ledger import Ledger
from executor.telemetry.tracing import Tracer


@dataclass(frozen=True)
class Engine(Ledger):
    """The ledger, with the broker that carries its Tasks to the workers."""

    broker: Broker
    tracer: Tracer
