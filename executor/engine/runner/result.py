"""What became of one stage message. Flower shows it."""

from dataclasses import dataclass
from enum import StrEnum


class StageOutcome(StrEnum):
    COMPLETED = "completed"
    SKIPPED = "skipped"
    WAITING = "waiting"
    RETRYING = "retrying"
    FAILED = "failed"
    PAUSED = "paused"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"
    REQUEUED = "requeued"
    DUPLICATE = "duplicate"
    TWIN = "twin"
    ABANDONED = "abandoned"


@dataclass(frozen=True)
class StageResult:
    outcome: StageOutcome
    detail: str = ""
    # True if the commit has stored this as the stage's Celery result, which saves two round trips.
    committed: bool = False

    def __str__(self) -> str:
        return f"{self.outcome}: {self.detail}" if self.detail else self.outcome.value
