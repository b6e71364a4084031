"""What became of one stage message. Flower shows it."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

from executor.domain.request import Request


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
    # True if a request with `terminate` has cut the stage short. Celery's state is then REVOKED.
    terminated: bool = False

    def under(self, request: Request | None) -> Self:
        """Returns the result, marked as terminated if that is how the Task's request has stopped it."""
        was_stopped = self.outcome in (StageOutcome.CANCELLED, StageOutcome.INTERRUPTED)
        return replace(self, terminated=True) if was_stopped and request and request.terminate else self

    @property
    def is_exception(self) -> bool:
        """Celery gets this result as an exception, and stores it itself."""
        return self.terminated or self.outcome in (StageOutcome.FAILED, StageOutcome.RETRYING)

    def __str__(self) -> str:
        return f"{self.outcome}: {self.detail}" if self.detail else self.outcome.value
