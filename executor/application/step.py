"""What a step is, and what it is given."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any, ClassVar, Protocol, Self

from pydantic import Field, ValidatorFunctionWrapHandler, field_validator

from executor.application.measures import Measures
from executor.application.records import Journal
from executor.application.templates import Quoting, Scope, TenantFields, is_template, render
from executor.domain.events import Millis
from executor.domain.failure import Answer, FailureType
from executor.domain.model import Model
from executor.domain.spec import StepSpec, Tenant
from executor.domain.values import Name, parse_duration, snake_case, snake_keys


@dataclass(frozen=True)
class Wait:
    """Call the step again in `seconds`. The Task keeps its slot and lock, and holds no worker."""

    seconds: float
    reason: str = "a wait"

    def __post_init__(self) -> None:
        object.__setattr__(self, "seconds", parse_duration(self.seconds))


class StepError(Exception):
    """The step failed. A transient error is retried, no sooner than `retry_after` seconds."""

    def __init__(
        self, message: str, *, transient: bool = False, code: str = "STEP_ERROR", retry_after: float = 0
    ) -> None:
        super().__init__(message)
        self.transient, self.code, self.retry_after = transient, code, float(retry_after)


class Fault(StepError):
    """A StepError with the details that only built-in steps give."""

    def __init__(
        self,
        message: str,
        *,
        code: str,
        transient: bool = False,
        type: FailureType = FailureType.EXECUTION,
        retry_after: float = 0,
        attempts: int = 1,
        response: Answer | None = None,
    ) -> None:
        super().__init__(message, transient=transient, code=code, retry_after=retry_after)
        self.type, self.attempts, self.response = type, attempts, response


class Effect(StrEnum):
    """What a step does to its tenant, and so what an undo must do about it."""

    NONE = "none"
    PASSING = "passing"  # it wears off
    JOURNALLED = "journalled"  # restore it
    ANNOUNCEMENT = "announcement"  # send it again
    REVERSIBLE = "reversible"  # call the step's `undo`
    LASTING = "lasting"  # only a stage's `rollback` steps can take it back


@dataclass(frozen=True)
class Reading:
    """A Redis command that only reads, and the named connection that it is for."""

    connection: str | None
    command: tuple[str, ...]


@dataclass(frozen=True)
class Preview:
    """What a step would do. `read` gives the value which it would replace."""

    target: str
    new: str | None
    read: Reading | None = None
    # It changes the key's expiry, even if the value stays.
    timed: bool = False


@dataclass(frozen=True)
class PlanInfo:
    id: str
    name: str
    version: str


class Guard(Protocol):
    """A step's hold on its Task. Each method raises once the worker's lease has passed."""

    measures: Measures
    # For whatever the step sends.
    traceparent: str | None

    @property
    def undoing(self) -> bool:
        """The step is part of a rollback, so nothing that it does will be undone."""

    @property
    def stage_run(self) -> int:
        """Tells this run of the stage from those before and after a `retry`."""

    def now(self) -> Millis:
        """On the ledger's clock. It does not raise."""

    def check(self) -> None:
        """Raises if the stage has been terminated. A step calls it while it waits for an answer."""

    def time_left(self) -> float:
        """Seconds until the stage's time-out."""

    def lease_left(self) -> float:
        """Seconds until another worker may take over, at the earliest."""

    def save(self) -> None:
        """Store the step's `state` now, before an effect."""

    def journal(self, record: dict[str, Any], *, amend: bool = False) -> None:
        """As `save`, with what an undo will need. With `amend`, it replaces the step's last record."""

    def earlier_tries(self) -> Journal:
        """What was journalled before this try. It may be empty if the step has no record in it."""

    def keep_alive(self, terms: dict[str, Any], interval: float) -> None:
        """As `save`. From now on, workers renew these keys for as long as the Task holds its tenant."""


class Seal(Protocol):
    """Takes the plan's secrets out of data that is to be stored, and puts them back."""

    def seal(self, data: Any) -> Any: ...

    def unseal(self, data: Any) -> Any: ...


@dataclass(frozen=True)
class RunContext:
    tenant: Tenant
    plan: PlanInfo
    idempotency_key: str
    attempt: int
    state: dict[str, Any]
    guard: Guard
    vault: Seal


@dataclass(frozen=True)
class RestoreContext:
    plan: PlanInfo
    journal: Journal
    force: bool
    guard: Guard
    resources: Any


@dataclass(frozen=True)
class Deferred:
    """Stands, while a plan is checked, for a value that only a worker can render."""

    written: Any


class BaseStep(Model):
    """A step type. Its class methods judge a step as written: an undo must not need its templates."""

    quoting: ClassVar[Mapping[str, Quoting]] = {}
    # The fields that hold the fields of another step.
    parts: ClassVar[Mapping[str, type["BaseStep"]]] = {}
    has_undo: ClassVar[bool] = False

    type: str = ""
    id: Annotated[Name, Field(pattern=r"^[\w-]+$")] | None = None
    sensitive: bool = False

    @field_validator("*", mode="wrap")
    @classmethod
    def _pass_deferred(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        if not isinstance(value, Deferred):
            return validate(value)
        # A map's keys can be checked all the same.
        keys_known = isinstance(value.written, dict) and not any(map(is_template, value.written))
        return validate(value.written) if keys_known else value

    @classmethod
    def from_fields(cls, fields: StepSpec, resources: object) -> Self:
        """Raises ValidationError. `resources` reaches the validators as pydantic's context."""
        return cls.model_validate(fields, context=resources)

    @classmethod
    def render_field(cls, key: str, value: Any, scope: Scope) -> Any:
        if (part := cls.parts.get(snake_case(key))) and isinstance(value, dict):
            return {name: part.render_field(name, item, scope) for name, item in value.items()}
        return render(value, scope, cls.quoting.get(snake_case(key), Quoting.NONE))

    @classmethod
    def fill(cls, spec: StepSpec, polling: StepSpec) -> None:
        """Add what the settings supply. `polling` has the defaults of a health check."""

    @abstractmethod
    def run(self, context: RunContext) -> Any:
        """Return the step's output as JSON data, or a Wait."""

    def undo(self, context: RunContext, journal: Journal) -> Wait | None:
        """If it `has_undo`, this is called once its writes are restored. So is an ANNOUNCEMENT's, last."""
        return None

    def waits(self) -> tuple[float, float]:
        """The least and the most seconds that the step waits on purpose."""
        return 0, 0

    def preview(self) -> list[Preview]:
        return []

    @classmethod
    def effect(cls, spec: StepSpec) -> Effect:
        return Effect.LASTING

    @classmethod
    def describe(cls, spec: StepSpec) -> str:
        return str(spec["type"])

    @classmethod
    def shown_as(cls, spec: StepSpec) -> list[StepSpec]:
        """The steps that a diff shows for it."""
        return [spec]

    @classmethod
    def places(cls, spec: StepSpec) -> list[list[object]]:
        """For each value that the step replaces, the fields that together say where it is."""
        return []

    @classmethod
    def announcement(cls, spec: StepSpec) -> StepSpec:
        """The step that tells of the undo, if the effect is an ANNOUNCEMENT."""
        return spec

    @classmethod
    def restore(cls, undo: RestoreContext) -> list[str]:
        """Take back a JOURNALLED effect. It is safe to repeat. Returns what was beyond reach."""
        return []


# The keys that every step takes.
COMMON = frozenset(BaseStep.model_fields)
Classes = Mapping[str, type[BaseStep]]


class StepTypes:
    """The known step types. A source is asked only for a type that those before it lack."""

    def __init__(self, resources: object, *sources: Callable[[], Classes]) -> None:
        self.resources, self._sources = resources, sources

    def find(self, name: str) -> type[BaseStep] | None:
        return next((found for source in self._sources if (found := source().get(name))), None)

    def names(self) -> set[str]:
        return {name for source in self._sources for name in source()}

    def of(self, spec: StepSpec) -> type[BaseStep]:
        if (found := self.find(spec["type"])) is None:
            raise LookupError(f"the step type {spec['type']} is not known here")
        return found

    def effect(self, spec: StepSpec) -> Effect:
        return self.of(spec).effect(snake_keys(spec))

    def describe(self, spec: StepSpec) -> str:
        return self.of(spec).describe(snake_keys(spec))

    def announcement(self, spec: StepSpec) -> StepSpec:
        return self.of(spec).announcement(snake_keys(spec))

    def validate(self, fields: StepSpec) -> BaseStep:
        return self.of(fields).from_fields(fields, self.resources)

    def render(self, spec: StepSpec, scope: Scope) -> StepSpec:
        cls = self.of(spec)
        return {key: cls.render_field(key, value, scope) for key, value in spec.items()}


def add_missing(spec: StepSpec, defaults: StepSpec) -> None:
    given = snake_keys(spec)
    spec.update({key: value for key, value in defaults.items() if key not in given})


def scope_for(
    plan: PlanInfo,
    vars: Mapping[str, Any],
    tenant: Tenant,
    outputs: Mapping[str, Any],
    secret: Callable[[str], str] | None,
    firing: Mapping[str, Any] | None = None,
) -> Scope:
    return {
        **({"firing": firing} if firing else {}),
        "tenant": TenantFields(tenant),
        "plan": {"id": plan.id, "name": plan.name, "version": plan.version},
        "vars": vars,
        "steps": outputs,
        "secret": secret,
    }
