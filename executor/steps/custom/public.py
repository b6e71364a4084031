"""What users write a step with."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from pydantic import ConfigDict

from executor.domain.model import Model
from executor.domain.outcomes import Wait
from executor.steps.base import COMMON
from executor.steps.context import PlanInfo


class TenantData(dict[str, Any]):
    """A tenant's fields: `tenant["id"]`, or as in a template, `tenant.id`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the tenant has no field '{name}'")
        return self[name]


@dataclass(frozen=True)
class StepContext:
    tenant: TenantData
    plan: PlanInfo
    # The same for every try of this step, and for no other step.
    idempotency_key: str
    # From 1. It rises with each retry after a transient error.
    attempt: int
    # JSON data that is kept across waits and retries.
    state: dict[str, Any] = field(repr=False)
    # Stores `state` now, so that it outlives a crash. Raises if the step must not go on.
    save: Callable[[], None] = field(repr=False)
    # Seconds until the stage's time-out. Raises if the step must not go on.
    time_left: Callable[[], float] = field(repr=False)
    # In `undo`: what the run that is being undone left in its `state`, and what it returned, if it did.
    run_state: dict[str, Any] = field(default_factory=dict, repr=False)
    output: Any = field(default=None, repr=False)
    # For the headers of these names on whatever the step sends, if the plan is traced.
    traceparent: str | None = None
    tracestate: str | None = None


class Step(Model):
    """Subclass it, declare its fields as on any pydantic model, and name it with `@step`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    other_keys = COMMON

    # It changes nothing: it may stand in a preflight, and a rollback has nothing to report of it.
    read_only: ClassVar[bool] = False

    @abstractmethod
    def run(self, context: StepContext) -> Any:
        """Return the step's output as JSON data, or a Wait to be called again."""

    def undo(self, context: StepContext) -> Wait | None:
        """Take back a run, which may have got only part of the way."""
        raise NotImplementedError
