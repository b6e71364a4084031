"""The types that admission hands to the broker."""

from collections.abc import Mapping
from dataclasses import dataclass

from executor.domain.events import Millis
from executor.domain.hook import Hook
from executor.domain.task import Phase, plan_id_of

# A Celery message, in the form in which the ledger sends it.
Message = Mapping[str, object]


@dataclass(frozen=True)
class StageMessage:
    """Tells a worker to run one stage of a Task. Each new chain of the Task has a higher dispatch epoch."""

    task_id: str
    stage: int
    epoch: int

    @property
    def plan_id(self) -> str:
        return plan_id_of(self.task_id)


@dataclass(frozen=True)
class Admitted:
    """A Task that is to be sent, with the first message of its chain."""

    stage_message: StageMessage
    tenant: str
    phase: Phase
    # The queue name that the plan's `queue` gave for the tenant.
    queue: str
    hook: Hook | None = None


@dataclass(frozen=True)
class Admission:
    tasks: list[Admitted]
    # Seconds until there may be more to admit, if the ledger knows.
    next_in: float | None


@dataclass(frozen=True)
class QueueRecord:
    name: str
    # Each worker's concurrency, by its name.
    workers: Mapping[str, int]
    unclaimed: int
    running: int
    # How long the oldest unclaimed message has waited.
    oldest: Millis
