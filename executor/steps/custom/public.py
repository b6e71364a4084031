"""The classes with which users write a custom step."""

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
    """What a custom step's `run` and `undo` are given.

    `save` and `time_left` raise when the step must not go on. After a terminate or a lost lease they raise a
    BaseException, which `except Exception` does not catch. Let it propagate.
    """

    tenant: TenantData
    plan: PlanInfo
    # This is the same for every try of this step, and differs from that of any other step.
    idempotency_key: str
    # This starts at 1, and rises with each retry after a transient error.
    attempt: int
    # JSON data that is kept across waits and retries.
    state: dict[str, Any] = field(repr=False)
    # Stores `state` now, so that it survives a crash.
    save: Callable[[], None] = field(repr=False)
    # Returns the seconds until the stage's time-out.
    time_left: Callable[[], float] = field(repr=False)
    # In `undo`: what the run that is being undone left in its `state`, and what it returned, if it did.
    run_state: dict[str, Any] = field(default_factory=dict, repr=False)
    output: Any = field(default=None, repr=False)
    # If the plan is traced, send these as the headers of the same names.
    traceparent: str | None = None
    tracestate: str | None = None
    # Adds a line to the Task's log, which `executor logs` prints. Secrets are masked.
    log: Callable[[object], None] = field(default=print, repr=False)
    # True if a person gave `--force` to the rollback, or outside a rollback to the latest retry.
    force: bool = False
    # In a rollback: lists in the Task's `not_undone` something that cannot be taken back.
    leave: Callable[[str], None] = field(default=lambda what: None, repr=False)


class Step(Model):
    """Subclass this, declare fields as on any pydantic model, and name the class with `@step`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    other_keys = COMMON

    # Set this if the step changes nothing. It is then allowed in a preflight, and a rollback does not report
    # it.
    read_only: ClassVar[bool] = False

    @abstractmethod
    def run(self, context: StepContext) -> Any:
        """Does the work. Returns the step's output as JSON data, or a Wait to be called again."""

    def undo(self, context: StepContext) -> Wait | None:
        """Takes back a run, which may have got only part of the way."""
        raise NotImplementedError
