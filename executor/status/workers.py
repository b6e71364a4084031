"""Finds the queues that a plan needs and that no worker takes."""

from collections.abc import Callable, Sequence

from executor.domain.hook import Hook
from executor.domain.states import TaskStatus
from executor.ledger.blockers import BlockerKind
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.ledger.queue_state import QueueState

_HOLDERS_READ = 200
_QUEUES_NAMED = 5


def unserved(ledger: Ledger, record: PlanRecord) -> list[str]:
    """Returns the names of those queues. It may read some of the plan's Tasks."""
    hooks = _partitions_of_hooks(record)
    undoing = TaskStatus.ROLLING_BACK in record.counts or any(undo for _, undo in hooks)
    idle = [
        partition
        for partition in record.partitions
        if not partition.workers and (undoing or not partition.undo)
    ]
    if not idle or record.plan.status.ended:
        return []
    with_slots = _partitions_with_slots(ledger, record) | hooks
    return sorted(
        {
            partition.queue
            for partition in idle
            if partition.startable
            or partition.runnable
            or partition.queue_name in record.confirming
            or (partition.queue_name, partition.undo) in with_slots
        }
    )


def missing_workers(
    record: PlanRecord, queues: Sequence[str], has_any_worker: Callable[[], bool]
) -> tuple[BlockerKind, str]:
    """Returns the kind and the detail of the blocker for these unserved queues."""
    has_only_usual_queues = record.plan.queues == ("",)
    if not queues or (has_only_usual_queues and not has_any_worker()):
        return BlockerKind.NO_WORKER, ""
    noun = "queue" if len(queues) == 1 else "queues"
    more = f" and {len(queues) - _QUEUES_NAMED} more" if len(queues) > _QUEUES_NAMED else ""
    return BlockerKind.UNSERVED_QUEUE, f"{noun} {', '.join(queues[:_QUEUES_NAMED])}{more}"


def _partitions_of_hooks(record: PlanRecord) -> set[tuple[str, bool]]:
    unfinished = (task for task in record.tally.hooks.values() if not task.status.ended)
    return {(task.queue, task.undo is not None or task.hook is Hook.GATES) for task in unfinished}


def _partitions_with_slots(ledger: Ledger, record: PlanRecord) -> set[tuple[str, bool]]:
    """Returns the queue name and `undo` of Tasks that are under way. No counter has these by partition."""
    if not record.at(QueueState.SENT, QueueState.LEASED, QueueState.WAITING):
        return set()
    holders = ledger.tasks.read(ledger.tasks.holding(record.plan.id, record.plan.total, _HOLDERS_READ))
    return {
        (holder.task.queue, holder.task.undo is not None) for holder in holders if holder.queue_state.has_slot
    }
