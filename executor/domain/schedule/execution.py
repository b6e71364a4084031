"""What became of one firing, or of a run of firings that were skipped."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Any, Self, TypedDict

from executor.domain.events import Millis
from executor.domain.states import ExecutionStatus


class Work(StrEnum):
    """What a firing does."""

    PLAN = "plan"
    TASK = "task"
    EVENT = "event"


class FiringData(TypedDict, total=False):
    """What the first event of an execution says about the firing that caused it."""

    # The schedule's next firing, if this one was due by the clock.
    next_firing: Millis | None
    # Who asked, if a person triggered it.
    by: str


@dataclass(frozen=True, kw_only=True)
class Execution:
    execution_id: str
    status: ExecutionStatus
    scheduled_for: Millis
    # A person triggered the execution.
    manual: bool = False
    # For a run of skipped firings: the last one, and how many there are. The count is None if there were too
    # many to count.
    scheduled_until: Millis | None = None
    firings: int | None = None
    work: Work | None = None
    started_at: Millis | None = None
    duration_ms: int | None = None
    retry_count: int = 0
    # When the current attempt began. While the execution is RETRYING, when the next one will begin.
    attempt_at: Millis | None = None
    deadline: Millis | None = None
    # The named Celery app to which the attempt's task goes, and whether its result is awaited.
    app: str | None = None
    waits: bool = True
    plan_id: str | None = None
    # No worker has submitted or retried the plan yet.
    awaits_worker: bool = False
    # A worker has begun to retry the plan. The plan may be running again, so the execution must stay open.
    reopening: bool = False
    # `timed_out`, `result` and `error` describe the last attempt that ended.
    timed_out: bool = False
    result: Any = None
    # For a skipped execution, this is the reason.
    error: str | None = None

    @property
    def number(self) -> int:
        return int(self.execution_id.rpartition("-")[2])

    @property
    def attempt_id(self) -> str:
        """The id of the attempt's Celery message."""
        return f"{self.execution_id}-{self.retry_count}"

    @property
    def data(self) -> dict[str, Any]:
        """The execution as events store it, without the fields that have their defaults."""
        own = {name: value for name, value in vars(self).items() if value != _DEFAULTS[name]}
        return own | {"retry_count": self.retry_count}

    def is_overdue(self, at: Millis) -> bool:
        return self.deadline is not None and at >= self.deadline

    @classmethod
    def read(cls, data: Mapping[str, Any]) -> Self:
        own = {name: value for name, value in data.items() if name in _DEFAULTS}
        own["status"] = ExecutionStatus(own["status"])
        own["work"] = Work(own["work"]) if own.get("work") else None
        return cls(**own)


_DEFAULTS = {field.name: field.default for field in fields(Execution)}


def schedule_id_of(execution_id: str) -> str:
    return execution_id.rpartition("-")[0]
