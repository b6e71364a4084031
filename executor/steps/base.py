"""What every step type has."""

import builtins
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, ValidatorFunctionWrapHandler, field_validator

from executor.broker.calls import Recall
from executor.domain.model import Flaw, Model
from executor.domain.outcomes import Wait
from executor.domain.spec import StepSpec
from executor.domain.superseding import Subject, other_subject
from executor.domain.values import Name, snake_case, snake_keys
from executor.settings import Settings
from executor.steps.context import Journal, RestoreContext, RunContext
from executor.templates.quoting import Quoting
from executor.templates.render import Scope, is_template, render


class Effect(StrEnum):
    """What a step does to its tenant, and so what an undo must do about it."""

    NONE = "none"
    TEMPORARY = "passing"  # it wears off
    JOURNALLED = "journalled"  # restore it
    ANNOUNCEMENT = "announcement"  # send it again
    REVERSIBLE = "reversible"  # call the step's `undo`
    LASTING = "lasting"  # only a stage's `rollback` steps can take it back

    @property
    def changes_tenant(self) -> bool:
        return self not in (Effect.NONE, Effect.TEMPORARY)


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
class Deferred:
    """Stands, while a plan is checked, for a value that only a worker can render."""

    written: Any


@dataclass(frozen=True)
class UpgradedState:
    """A step's state in the current format, and the key of the dispatched work that its Task must watch."""

    state: dict[str, Any]
    watched: str


class BaseStep(Model):
    """A step type. Its class methods judge a step as written: an undo must not need its templates."""

    quoting: ClassVar[Mapping[str, Quoting]] = {}
    # The other fields that name something, so that no empty value may go into them.
    name_fields: ClassVar[frozenset[str]] = frozenset()
    # The fields that hold the fields of another step. Since Python 3.14, a bare `type` here is the field.
    parts: ClassVar[Mapping[str, builtins.type["BaseStep"]]] = {}
    has_undo: ClassVar[bool] = False
    # It changes the tenant by a user's own code. That may yet gain an `undo`, so its runs are journalled.
    acts_by_users_code: ClassVar[bool] = False
    # Its output has the value that it replaced, which another plan may have written as a secret.
    outputs_previous: ClassVar[bool] = False
    # The fields that say where or how the step acts. A sensitive step's other fields are redacted.
    public_fields: ClassVar[frozenset[str]] = frozenset()
    # The fields that are sent as JSON, each with the depth at which its JSON begins. There an unquoted
    # `1.10` is the number 1.1, and elsewhere it is text. A file is parsed before its steps' types are known,
    # so an entry applies to a field of that name in every step, custom ones included.
    json_fields: ClassVar[Mapping[str, int]] = {}
    # Whether a run leaves data in the ledger, such as a journal entry, even if the step has no `id`.
    stores_data: ClassVar[bool] = True
    # Whether a diff shows the old value beside the new one. Otherwise it shows only what would be sent.
    diff_compares: ClassVar[bool] = False
    # The fields that say what the step acts on. If one needs an earlier output, a diff has no preview.
    target_fields: ClassVar[frozenset[str]] = frozenset({"key", "field", "connection"})
    # The fields that a diff leaves out when it has no preview and lists the step's fields instead.
    credential_fields: ClassVar[frozenset[str]] = frozenset({"headers", "auth"})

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
    def render_field(cls, key: str, spec: StepSpec, scope: Scope) -> Any:
        value = spec[key]
        if (part := cls.parts.get(snake_case(key))) and isinstance(value, dict):
            return {name: part.render_field(name, value, scope) for name in value}
        return render(value, scope, cls.quoting_of(snake_case(key), spec, scope))

    @classmethod
    def quoting_of(cls, field: str, spec: StepSpec, scope: Scope) -> Quoting:
        return cls.quoting.get(field, Quoting.NAME if field in cls.name_fields else Quoting.NONE)

    @classmethod
    def fill_defaults(cls, spec: StepSpec, settings: Settings) -> None:
        """Adds to `spec` the defaults that the submitter's settings supply."""

    @classmethod
    def warning_in_preflight(cls, spec: StepSpec) -> str | None:
        """Returns a warning if the step, before its defaults are filled in, is dubious in a preflight."""
        return None

    @classmethod
    def flaw_in_rollback(cls, spec: StepSpec) -> Flaw | None:
        """Returns a flaw if the step, before its defaults are filled in, cannot be part of a rollback."""
        return None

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
    def acts_late(cls, spec: StepSpec) -> bool:
        """Its effect may still come once its worker has been lost."""
        return cls.effect(spec) in (Effect.LASTING, Effect.REVERSIBLE)

    @classmethod
    def subjects(cls, fields: Mapping[str, Any]) -> list[Subject]:
        """What the step acts on. Each of `fields` is rendered as it is read."""
        return [other_subject("step", fields["type"])]

    @classmethod
    def recall(cls, state: Mapping[str, Any], resources: Any) -> Recall:
        """Call back the work that the step has dispatched."""
        return Recall.UNSEEN

    @classmethod
    def upgrade_state(cls, spec: StepSpec, state: Mapping[str, Any], scope: Scope) -> UpgradedState | None:
        """Converts the state of a step that format 1 left waiting. Returns None if it needs no change."""
        return None

    @classmethod
    def describe(cls, spec: StepSpec) -> str:
        return str(spec["type"])

    @classmethod
    def shown_as(cls, spec: StepSpec) -> list[StepSpec]:
        """The steps that a diff shows for it."""
        return [spec]

    @classmethod
    def locations(cls, spec: StepSpec) -> list[list[object]]:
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


def add_missing(spec: StepSpec, defaults: StepSpec) -> None:
    given = snake_keys(spec)
    spec.update({key: value for key, value in defaults.items() if key not in given})
