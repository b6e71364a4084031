"""What goes from the ledger to the broker's queues."""

from collections.abc import Mapping
from dataclasses import dataclass

from executor.domain.events import Millis
from executor.domain.task import Phase, plan_id_of

# A Celery message, in the form in which the ledger sends it.
Message = Mapping[str, object]


@dataclass(frozen=True)
class StageMessage:
    """A message's content: this Task may run this stage. Each new chain of a Task has a new ticket."""

    task_id: str
    stage: int
    epoch: int

    @property
    def plan_id(self) -> str:
        return plan_id_of(self.task_id)


@dataclass(frozen=True)
class Admitted:
    """A Task that is to be sent, with its first order."""

    stage_message: StageMessage
    tenant: str
    phase: Phase
    # What the plan's `queue` gave for the tenant.
    queue: str


@dataclass(frozen=True)
class Admission:
    tasks: list[Admitted]
    # Seconds until there may be more to admit, if the ledger knows.
    next_in: float | None


@dataclass(frozen=True)
class QueueRecord:
    name: str
    # Each one's concurrency.
    workers: Mapping[str, int]
    unclaimed: int
    running: int
    oldest: Millis
