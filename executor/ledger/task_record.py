"""A Task as it is read and changed by those who do not have its lease."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from executor.domain.states import TaskStatus
from executor.domain.superseding import TenantChange
from executor.domain.task import Task
from executor.ledger.queue_state import QueueState


@dataclass(frozen=True)
class TaskRecord:
    task: Task
    queue_state: QueueState
    why: str
    # The Task that holds the tenant, which may be this one.
    holder: str | None
    # Tickets up to this one are from before its latest retry.
    outdated_epoch: int
    # Its lease has passed, and no worker has taken that in yet.
    lost: bool

    @property
    def busy(self) -> bool:
        """Only a worker can tell what has become of its step."""
        return self.queue_state is QueueState.LEASED or (self.lost and self.task.progress is not None)


class Brief(NamedTuple):
    """What can be read of thousands of Tasks in a moment."""

    position: int
    tenant: str
    queue_name: str
    status: TaskStatus
    wave: int
    held: bool
    queue_state: QueueState
    # Those of the tally to which it adds one.
    counters: Sequence[str]
    # If it fell short: the code and the stage.
    cause: tuple[str, str] | None


@dataclass(frozen=True)
class Amendment:
    """A change to a Task that is made without its lease. With no `place`, the Task stays where it is."""

    task: Task
    # As it was read.
    before: TaskRecord
    queue_state: QueueState | None


@dataclass(frozen=True)
class Contest:
    """A Task's own change to its tenant, and those that others have made since its plan was submitted."""

    own: TenantChange
    # The latest first. They are read as they are needed, and only once.
    others: Iterable[TenantChange]
