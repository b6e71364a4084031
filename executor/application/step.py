"""What a step is, and what it is given."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any, ClassVar, Protocol

from pydantic import Field, ValidatorFunctionWrapHandler, field_validator

from executor.application.records import Journal
from executor.application.templates import Scope, TenantFields, render
from executor.domain.failure import Answer, FailureType
from executor.domain.model import Model
from executor.domain.spec import StepSpec, Tenant
from executor.domain.values import Name, snake_case, snake_keys


@dataclass(frozen=True)
class Wait:
    """Call the step again in `seconds`. The Task keeps its slot and lock, and holds no worker."""

    seconds: float
    reason: str = "a wait"


class StepError(Exception):
    """The step failed. A transient error is retried, no sooner than `retry_after` seconds."""

    def __init__(
        self,
        message: str,
        *,
        transient: bool = False,
        code: str = "STEP_ERROR",
        type: FailureType = FailureType.EXECUTION,
        retry_after: float = 0,
        attempts: int = 1,
        response: Answer | None = None,
    ) -> None:
        super().__init__(message)
        self.transient, self.code, self.type, self.retry_after = transient, code, type, retry_after
        self.attempts, self.response = attempts, response


class Effect(StrEnum):
    """What a step does to its tenant, and so what an undo must do about it."""

    NONE = "none"
    JOURNALLED = "journalled"  # restore it
    ANNOUNCEMENT = "announcement"  # send it again
    LASTING = "lasting"  # only a stage's `rollback` steps can take it back


@dataclass(frozen=True)
class Preview:
    """What a step would do. `read` is the Redis command that gives the value which it would replace."""

    target: str
    new: str | None
    read: tuple[str, ...] | None = None
    # It changes the key's expiry, even if the value stays.
    timed: bool = False


@dataclass(frozen=True)
class PlanInfo:
    id: str
    name: str
    version: str


class Guard(Protocol):
    """A step's hold on its Task. Each method raises once the worker's lease has passed."""

    @property
    def undoing(self) -> bool:
        """The step is part of a rollback, so nothing that it does will be undone."""

    def check(self) -> None:
        """Raises if the stage has been terminated. A step calls it while it waits for an answer."""

    def time_left(self) -> float:
        """Seconds until the stage's time-out."""

    def lease_left(self) -> float:
        """Seconds until another worker may take over, at the earliest."""

    def save(self) -> None:
        """Store the step's `state` now, before an effect."""

    def journal(self, record: dict[str, Any]) -> None:
        """As `save`, with what an undo will need."""

    def earlier_tries(self) -> Journal:
        """What was journalled before this try. It may be empty if the step has no record in it."""


@dataclass(frozen=True)
class StepContext:
    tenant: Tenant
    plan: PlanInfo
    idempotency_key: str
    attempt: int
    state: dict[str, Any]
    guard: Guard


@dataclass(frozen=True)
class UndoContext:
    plan: PlanInfo
    journal: Journal
    force: bool
    guard: Guard
    resources: Any


class Deferred:
    """Stands, while a plan is checked, for a value that only a worker can render."""


class Step(Model):
    reserved_keys = frozenset({"sensitive"})
    url_fields: ClassVar[frozenset[str]] = frozenset()

    type: str
    id: Annotated[Name, Field(pattern=r"^[\w-]+$")] | None = None

    @field_validator("*", mode="wrap")
    @classmethod
    def _pass_deferred(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        return value if isinstance(value, Deferred) else validate(value)

    @abstractmethod
    def run(self, context: StepContext) -> Any:
        """Return the step's output as JSON data, or a Wait."""

    def waits(self) -> tuple[float, float]:
        """The least and the most seconds that the step waits on purpose."""
        return 0, 0

    def preview(self) -> list[Preview]:
        return []

    @classmethod
    def effect(cls, spec: StepSpec) -> Effect:
        """From the step as written: an undo must not depend on templates that it does not need."""
        return Effect.LASTING

    @classmethod
    def describe(cls, spec: StepSpec) -> str:
        return str(spec["type"])

    @classmethod
    def places(cls, spec: StepSpec) -> list[list[object]]:
        """For each value that the step replaces, the fields that together say where it is."""
        return []

    @classmethod
    def announcement(cls, spec: StepSpec) -> StepSpec:
        """The step that tells of the undo, if the effect is an ANNOUNCEMENT."""
        return spec

    @classmethod
    def restore(cls, undo: "UndoContext") -> list[str]:
        """Take back a JOURNALLED effect. It is safe to repeat. Returns what was beyond reach."""
        return []


@dataclass(frozen=True)
class StepTypes:
    """The known step types. `resources` reaches their validators as pydantic's context."""

    classes: Mapping[str, type[Step]]
    resources: object

    def effect(self, spec: StepSpec) -> Effect:
        return self.classes[spec["type"]].effect(snake_keys(spec))

    def describe(self, spec: StepSpec) -> str:
        return self.classes[spec["type"]].describe(snake_keys(spec))

    def announcement(self, spec: StepSpec) -> StepSpec:
        return self.classes[spec["type"]].announcement(snake_keys(spec))

    def render_field(self, type: str, key: str, value: Any, scope: Scope) -> Any:
        return render(value, scope, url=snake_case(key) in self.classes[type].url_fields)

    def validate(self, fields: StepSpec) -> Step:
        return self.classes[fields["type"]].model_validate(fields, context=self.resources)

    def build(self, spec: StepSpec, scope: Scope) -> Step:
        type = spec["type"]
        return self.validate({key: self.render_field(type, key, value, scope) for key, value in spec.items()})


def scope_for(
    plan: PlanInfo,
    vars: Mapping[str, Any],
    tenant: Tenant,
    outputs: Mapping[str, Any],
    secret: Callable[[str], str] | None,
) -> Scope:
    return {
        "tenant": TenantFields(tenant),
        "plan": {"id": plan.id, "name": plan.name, "version": plan.version},
        "vars": vars,
        "steps": outputs,
        "secret": secret,
    }
