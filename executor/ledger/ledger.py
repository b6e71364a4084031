"""The parts of the ledger, as one value."""

from dataclasses import dataclass

from executor.ledger.backlog import Backlog
from executor.ledger.fleet import Fleet
from executor.ledger.plans import Plans
from executor.ledger.tasks import Tasks


@dataclass(frozen=True)
class Ledger:
    """Each write to the ledger is atomic, and is safe to send twice."""

    plans: Plans
    tasks: Tasks
    backlog: Backlog
    fleet: Fleet
