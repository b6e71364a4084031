"""The queue states of a Task. docs/architecture.md has a diagram of the moves between them."""

from enum import StrEnum


class QueueState(StrEnum):
    """What a Task needs next. A due time, or the release of what it needs, wakes it from each state."""

    READY = "ready"  # needs a slot
    ASLEEP = "asleep"  # needs its window to open, a freeze to end, or a required version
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
