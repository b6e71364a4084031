"""What the use cases and the ledger hand to each other. Here is what all of them share."""

from enum import StrEnum


class QueueState(StrEnum):
    """Where a Task stands in the ledger. Each place has a due time, or something whose release wakes it."""

    READY = "ready"  # needs a slot
    BLOCKED = "blocked"  # needs its tenant
    RUNNABLE = "runnable"  # needs room in the broker's queue
    SENT = "sent"  # needs a worker
    LEASED = "leased"  # is with a worker
    WAITING = "waiting"  # needs time to pass
    HELD = "held"  # needs a person
    ENDED = "ended"

    @property
    def has_slot(self) -> bool:
        return self in (QueueState.RUNNABLE, QueueState.SENT, QueueState.LEASED, QueueState.WAITING)
