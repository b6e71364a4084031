"""What a plan says: the change, and the tenants that get it."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from executor.domain import limits
from executor.domain.model import Model
from executor.domain.values import Choice, Count, Duration, Name, PositiveCount, PositiveDuration, Text

# A tenant's fields. `id` is always there, and is text.
Tenant = dict[str, Any]
# A step as written, templates and all. Its fields depend on its `type`.
StepSpec = dict[str, Any]


class Priority(Choice):
    URGENT = "urgent"
    HIGH = "high"
    NORMAL = "normal"
    LOW = "low"

    @property
    def rank(self) -> int:
        """Lower goes first. Rank 0 is left for rollbacks."""
        return list(Priority).index(self) + 1


class OnConflict(Choice):
    WAIT = "wait"
    SKIP = "skip"
    REJECT = "reject"


class OnFailure(Choice):
    KEEP = "keep"


def _not_a_rollback(choice: object) -> object:
    if str(choice).lower().startswith("rollback"):
        raise ValueError("this release does not support rollbacks")
    return choice


class RetryPolicy(Model):
    max_retries: Count = 3
    delay: Duration = 1
    multiplier: Annotated[float, Field(ge=1, le=1000)] = 2
    max_delay: Duration = 30

    def backoff(self, retries: int, chance: float) -> float:
        """The wait after `retries` earlier retries. `chance`, from 0 to 1, takes off up to a quarter."""
        # A long `delay` is meant even if `max_delay` was left alone. The exponent's cap avoids overflow.
        longest = max(self.max_delay, self.delay)
        return min(self.delay * self.multiplier ** min(retries, 100), longest) * (1 - chance / 4)


class StageSpec(Model):
    reserved_keys = frozenset({"rollback", "irreversible"})

    name: Name
    steps: Annotated[list[StepSpec], Field(min_length=1, max_length=limits.STEPS_PER_STAGE)]
    when: Text | None = None
    retry: RetryPolicy | None = None
    timeout: PositiveDuration = 3600


class Change(Model):
    """A plan without its tenants."""

    reserved_keys = frozenset(
        {"preflight", "max_concurrency_per", "rate", "queue", "waves", "max_failures", "after_rollback"}
    )
    other_keys = frozenset({"tenants"})

    name: Name
    version: Name
    stages: Annotated[list[StageSpec], Field(min_length=1, max_length=limits.STAGES)]
    vars: dict[str, Any] = Field(default_factory=dict)
    max_concurrency: PositiveCount = 10
    priority: Priority = Priority.NORMAL
    on_conflict: OnConflict = OnConflict.WAIT
    on_failure: Annotated[OnFailure, BeforeValidator(_not_a_rollback)] = OnFailure.KEEP
    scope: Name = "default"
    retry: RetryPolicy = RetryPolicy()


class PlanSpec(Change):
    """A plan as a Python object. `tenants` is a list of maps or ids, or a file's path."""

    tenants: list[Any] | str
