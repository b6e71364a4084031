"""What a schedule file says."""

import hashlib
import json
from datetime import date, datetime, time
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from executor.domain import limits
from executor.domain.events import Millis
from executor.domain.model import DeferredModel
from executor.domain.schedule.cron import Cron, cron_of
from executor.domain.spec import Priority, RetryPolicy
from executor.domain.values import (
    Choice,
    Duration,
    Name,
    PositiveCount,
    PositiveDuration,
    Text,
    as_list,
    snake_keys,
)

_YEARS = range(1970, 9000)


class Overlap(Choice):
    SKIP = "skip"
    ALLOW = "allow"
    QUEUE = "queue"


class Missed(Choice):
    LATEST = "latest"
    SKIP = "skip"
    ALL = "all"


def check_date(text: str) -> str:
    try:
        year = datetime.fromisoformat(text.strip()).year
    except ValueError:
        forms = "2027-03-01, 2027-03-01 09:30 or 2027-03-01T08:30:00Z"
        raise ValueError(f"{text!r} is not a date; give {forms}") from None
    if year not in _YEARS:
        raise ValueError(f"the year must be {_YEARS[0]}-{_YEARS[-1]}; for no limit, leave the date out")
    return text.strip()


def instant(text: str, timezone: str, time_of_day: time = time.min) -> Millis:
    """Reads a date as a time. Without an offset it is in `timezone`, and without a time at `time_of_day`."""
    try:
        moment = datetime.combine(date.fromisoformat(text), time_of_day)
    except ValueError:
        moment = datetime.fromisoformat(text)
    return int(moment.replace(tzinfo=moment.tzinfo or ZoneInfo(timezone)).timestamp() * 1000)


def _as_tags(value: object) -> object:
    if isinstance(value, str) and "," in value:
        raise ValueError(f"write several as a list: [{value}]")
    return as_list(value)


# A date is kept as it was written, so that it follows a change of the schedule's zone.
Date = Annotated[Text, AfterValidator(check_date)]


class Timing(DeferredModel):
    cron: Text
    timezone: Text = "UTC"
    start_date: Date | None = None
    end_date: Date | None = None

    @property
    def firings(self) -> Cron:
        return cron_of(self.cron, self.timezone)

    @property
    def starts(self) -> Millis | None:
        return instant(self.start_date, self.timezone) if self.start_date else None

    @property
    def ends(self) -> Millis | None:
        return instant(self.end_date, self.timezone, time(23, 59, 59)) if self.end_date else None

    def firing_after(self, after: Millis) -> Millis | None:
        """Returns the next firing within `start_date` and `end_date`, or None."""
        firing, ends = self.firings.after(max(after, (self.starts or 0) - 1)), self.ends
        return None if firing is None or (ends is not None and firing > ends) else firing

    def same_timing(self, other: "Timing") -> bool:
        return all(getattr(self, name) == getattr(other, name) for name in Timing.model_fields)


class TaskSpec(DeferredModel):  # type: ignore[no-redef]  # mypy gives `__init__` its own `kwargs`.
    name: Name
    args: list[Any] = Field(default_factory=list)
    kwargs: dict[str, Any] = Field(default_factory=dict)
    # None leaves the queue to the routes of `app`.
    queue: Name | None = None
    app: Name | None = None
    wait: bool = True

    @model_validator(mode="before")
    @classmethod
    def _default_queue(cls, data: Any) -> Any:
        given = snake_keys(data)
        if isinstance(data, dict) and given.get("app") is None and given.get("queue") is None:
            return {**data, "queue": "celery"}
        return data


class ScheduleRetry(RetryPolicy):
    delay: Duration = 5
    max_delay: Duration = 60


class ScheduleSpec(Timing):
    """What a schedule says. Its `plan` is stored separately, and `enabled` only sets its status."""

    other_keys = frozenset({"plan", "enabled"})

    name: Name
    account: Name | None = None
    source_module: Name | None = None
    source_entity_id: Name | None = None
    description: Text | None = None
    tags: Annotated[list[Name], BeforeValidator(_as_tags), Field(max_length=limits.TAGS)] = Field(
        default_factory=list
    )
    task: TaskSpec | None = None
    payload: Any = Field(default_factory=dict)
    priority: Priority | None = None
    timeout: PositiveDuration | None = None
    retry: ScheduleRetry = ScheduleRetry()
    overlap: Overlap = Overlap.SKIP
    missed: Missed = Missed.LATEST
    catch_up: Duration = 3600
    max_executions: PositiveCount | None = None
    max_consecutive_failures: PositiveCount | None = None

    @property
    def source(self) -> dict[str, str | None]:
        return {name: getattr(self, name) for name in IDENTITY}

    @property
    def identity(self) -> str:
        return hashlib.sha256(json.dumps(list(self.source.values())).encode()).hexdigest()[:32]


IDENTITY = ("name", "account", "source_module", "source_entity_id")
