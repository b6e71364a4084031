"""A Task as it is read and changed without its lease."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from executor.domain.states import TaskStatus
from executor.domain.superseding import TenantChange
from executor.domain.task import Task, plan_id_of
from executor.ledger.codec import TASK, repairable
from executor.ledger.queue_state import QueueState

# The fields of a Task's hash from which its record is made. lua/lib/read_plan.lua reads the same.
RECORD_FIELDS = ("state", "place", "why", "outdated_ticket", "newly_lost", "log_bytes")


@dataclass(frozen=True)
class TaskRecord:
    task: Task
    queue_state: QueueState
    why: str
    # The Task that holds the tenant, which may be this one.
    holder: str | None
    # Dispatch epochs up to this one are from before the Task's latest retry.
    outdated_epoch: int
    # The Task's lease has expired, and no worker has recorded that yet.
    lost: bool
    has_log: bool = False

    @classmethod
    def of(cls, id: str, fields: Sequence[Any], holder: str | None) -> Self:
        state, queue_state, why, epoch, lost, log_bytes = fields
        task = repairable(TASK, state, plan_id_of(id), id)
        has_log = int(log_bytes or 0) > 0
        return cls(task, QueueState(queue_state), why or "", holder, int(epoch or 0), bool(lost), has_log)

    @property
    def busy(self) -> bool:
        """True if a worker has the Task or was lost in its step. Only a worker can settle that step."""
        return self.queue_state is QueueState.LEASED or (self.lost and self.task.progress is not None)


class Brief(NamedTuple):
    """The few fields of a Task that are cheap enough to read for thousands at once."""

    position: int
    tenant: str
    queue_name: str
    status: TaskStatus
    wave: int
    held: bool
    queue_state: QueueState
    # The names of the plan's counters that count this Task.
    counters: Sequence[str]
    # If the Task failed or was cancelled: the code and the stage by which its plan lists the cause.
    cause: tuple[str, str] | None


@dataclass(frozen=True)
class Amendment:
    """A change to a Task that is made without its lease. If `queue_state` is None, the Task keeps its own."""

    task: Task
    # The record from which the change was made.
    before: TaskRecord
    queue_state: QueueState | None

    @property
    def restarts(self) -> bool:
        return self.before.task.status.ended and not self.task.status.ended

    @property
    def cancels_unstarted(self) -> bool:
        """The Task is ready or asleep, and its only events are its creation and this cancel."""
        was_queued = self.before.queue_state in (QueueState.READY, QueueState.ASLEEP) and not self.before.why
        return was_queued and self.task.version == 2 and self.task.status is TaskStatus.CANCELLED


@dataclass(frozen=True)
class Contest:
    """A Task's own change to its tenant, and those that others have made since its plan was submitted."""

    own: TenantChange
    # The latest come first. They are read lazily, and can be iterated only once.
    others: Iterable[TenantChange]
