"""Counters and histograms. They are stored with the ledger's writes, so their sums cover all workers."""

from bisect import bisect_left
from collections.abc import Iterable
from enum import StrEnum

from executor.domain.events import Event, EventType

# The histograms' upper bounds, in milliseconds.
BOUNDS = (5, 10, 25, 50, 100, 200, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, 300_000, 900_000, 3_600_000)


class Counted(StrEnum):
    TASKS_ENDED = "tasks_ended"
    RETRIES = "retries"
    ROLLBACKS = "rollbacks"
    REFUSALS = "refusals"
    ACKS = "acks"
    RENEWALS = "renewals"
    # The Lua scripts count the rest themselves.
    DUPLICATES = "duplicates"
    LEASE_EXPIRIES = "lease_expiries"
    LOST_MESSAGES = "lost_messages"
    DEAD_LETTERS = "dead_letters"
    DELIVERIES = "deliveries"


class Timed(StrEnum):
    QUEUE_WAIT = "queue_wait"
    STAGE = "stage"
    COMMIT = "commit"
    SCHEDULE_LAG = "schedule_lag"


class Measures(dict[str, int]):
    """The amounts to add to the stored metrics, by series.

    A counter's series is `NAME:LABEL`. A histogram has `NAME:LABEL:BUCKET` and `NAME:LABEL:sum`.
    """

    def __missing__(self, series: str) -> int:
        return 0

    def count(self, what: Counted, label: str) -> "Measures":
        self[f"{what}:{label}"] += 1
        return self

    def time(self, what: Timed, millis: float, label: str = "") -> None:
        series, bucket = f"{what}:{label}", bisect_left(BOUNDS, millis)
        self[f"{series}:{BOUNDS[bucket] if bucket < len(BOUNDS) else 'inf'}"] += 1
        # The sum is in microseconds, because Redis adds only whole numbers exactly.
        self[f"{series}:sum"] += max(0, round(millis * 1000))


_COUNTED_AS = {
    EventType.TASK_COMPLETED: (Counted.TASKS_ENDED, "completed"),
    EventType.TASK_FAILED: (Counted.TASKS_ENDED, "failed"),
    EventType.TASK_CANCELLED: (Counted.TASKS_ENDED, "cancelled"),
    EventType.STEP_RETRY_SCHEDULED: (Counted.RETRIES, "step"),
    EventType.TASK_RETRY_STARTED: (Counted.RETRIES, "task"),
    EventType.TASK_ROLLED_BACK: (Counted.ROLLBACKS, "rolled_back"),
    EventType.TASK_ROLLBACK_FAILED: (Counted.ROLLBACKS, "failed"),
}


def measures_of(events: Iterable[Event]) -> Measures:
    measures = Measures()
    for event in events:
        if counted := _COUNTED_AS.get(event.type):
            measures.count(*counted)
        elif event.type is EventType.SCHEDULE_STARTED and not event.data["retry_count"]:
            measures.time(Timed.SCHEDULE_LAG, event.at - event.data["scheduled_for"])
    return measures
