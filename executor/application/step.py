"""What a step is, and what it is given."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Protocol

from pydantic import Field, ValidatorFunctionWrapHandler, field_validator

from executor.application.templates import Scope, TenantFields, render
from executor.domain.failure import FailureType
from executor.domain.model import Model
from executor.domain.spec import StepSpec, Tenant
from executor.domain.values import Name, snake_case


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
    ) -> None:
        super().__init__(message)
        self.transient, self.code, self.type, self.retry_after = transient, code, type, retry_after


@dataclass(frozen=True)
class PlanInfo:
    id: str
    name: str
    version: str


class Guard(Protocol):
    """A step's hold on its Task. Each method raises once the worker's lease has passed."""

    def time_left(self) -> float:
        """Seconds until the stage's time-out."""

    def lease_left(self) -> float:
        """Seconds until another worker may take over, at the earliest."""

    def save(self, journal: Mapping[str, Any] | None = None) -> None:
        """Store the step's `state` now, before an effect, and the undo record if it is the step's first."""


@dataclass(frozen=True)
class StepContext:
    tenant: Tenant
    plan: PlanInfo
    idempotency_key: str
    attempt: int
    state: dict[str, Any]
    guard: Guard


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


@dataclass(frozen=True)
class StepTypes:
    """The known step types. `resources` reaches their validators as pydantic's context."""

    classes: Mapping[str, type[Step]]
    resources: object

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
