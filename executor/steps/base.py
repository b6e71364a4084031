"""The contract of a step type. The rest of Executor learns what a step is like only through `BaseStep`."""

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
from executor.templates.render import Variables, is_template, render


class Effect(StrEnum):
    """What a step does to its tenant, and so what an undo must do about it."""

    NONE = "none"
    TEMPORARY = "passing"  # it wears off by itself
    JOURNALLED = "journalled"  # restore the journalled values
    ANNOUNCEMENT = "announcement"  # send the message again
    REVERSIBLE = "reversible"  # call the step's `undo`
    LASTING = "lasting"  # only a stage's `rollback` steps can take it back

    @property
    def changes_tenant(self) -> bool:
        return self not in (Effect.NONE, Effect.TEMPORARY)


@dataclass(frozen=True)
class Reading:
    """A read-only Redis command, and the connection on which to run it. None is the ledger's Redis."""

    connection: str | None
    command: tuple[str, ...]


@dataclass(frozen=True)
class Preview:
    """One thing that a step would do, for a diff. `read` fetches the value that `new` would replace."""

    target: str
    new: str | None
    read: Reading | None = None
    # Whether the step sets the key's expiry, which is a change even if the value stays the same.
    timed: bool = False


@dataclass(frozen=True)
class Deferred:
    """A placeholder, while a plan is checked, for a value that only a worker can render."""

    written: Any


@dataclass(frozen=True)
class UpgradedState:
    """A step's state in the current format, and the key of the dispatched work that its Task must watch."""

    state: dict[str, Any]
    watched: str


class BaseStep(Model):
    """A step type. An instance is one step, with its templates rendered.

    Class methods take a `spec`, which is the step as written. They answer without rendering it, because an
    undo must work even if a template no longer does.
    """

    # How templates' values are quoted, for the fields that need it, such as URLs.
    quoting: ClassVar[Mapping[str, Quoting]] = {}
    # The other fields that name something. A template in one of them must not give an empty value.
    name_fields: ClassVar[frozenset[str]] = frozenset()
    # The fields that contain another step's fields, as `write` does in `ack`. Since Python 3.14, a bare
    # `type` here would mean the field below.
    parts: ClassVar[Mapping[str, builtins.type["BaseStep"]]] = {}
    # Whether a user's own code changes the tenant. Its runs are journalled even if it has no `undo`, because
    # a later deploy may add one.
    acts_by_users_code: ClassVar[bool] = False
    # Whether `recall` can end what a lost worker has left running.
    can_recall: ClassVar[bool] = False
    # What a Task waits for while `recall` cannot tell what became of the work, which is named at the braces.
    while_unseen: ClassVar[str] = "a worker to report on {}, which has left its queue"
    # Whether the step may do harm among the `rollback` steps of a stage that did not complete, as a
    # downgrade does after a failed upgrade.
    needs_completed_stage: ClassVar[bool] = False
    # Whether the step goes on working until its Task ends.
    lasts_for_task: ClassVar[bool] = False
    # Whether a run that changes the tenant leaves a receipt on the target.
    leaves_receipt: ClassVar[bool] = False
    # The fields that name an entry of the workers' settings, each with the kind of that entry.
    setting_fields: ClassVar[Mapping[str, str]] = {}
    # The fields in which `render_field` refuses some values. A plan's check renders them for every tenant.
    refusing_fields: ClassVar[frozenset[str]] = frozenset()
    # The fields that name a local file, each with the field into which the file is copied at submit.
    file_fields: ClassVar[Mapping[str, str]] = {}
    # Whether the output includes the replaced value, which another plan may have written as a secret.
    outputs_previous: ClassVar[bool] = False
    # The fields that say where or how the step acts. A sensitive step's other fields are redacted.
    public_fields: ClassVar[frozenset[str]] = frozenset()
    # The fields that are sent as JSON, each with the depth at which its JSON begins. There an unquoted
    # `1.10` is the number 1.1, and elsewhere it is text. A file is parsed before its steps' types are known,
    # so an entry applies to a field of that name in every step, custom ones included.
    json_fields: ClassVar[Mapping[str, int]] = {}
    # Whether a run leaves data in the ledger, such as a journal entry, even if the step has no `id`.
    stores_data: ClassVar[bool] = True
    # Whether `run` commits before any effect, and never takes long without one. If it is a stage's first
    # step, the stage's start then needs no commit of its own.
    commits_first: ClassVar[bool] = False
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
        # A map's keys can be checked now, unless they are templates too.
        keys_known = isinstance(value.written, dict) and not any(map(is_template, value.written))
        return validate(value.written) if keys_known else value

    @classmethod
    def from_fields(cls, fields: StepSpec, resources: object) -> Self:
        """Builds the step, or raises ValidationError. Validators get `resources` as pydantic's context."""
        return cls.model_validate(fields, context=resources)

    @classmethod
    def render_field(cls, key: str, spec: StepSpec, variables: Variables) -> Any:
        value = spec[key]
        if not (isinstance(value, dict | list) or is_template(value)):
            return value
        if (part := cls.parts.get(snake_case(key))) and isinstance(value, dict):
            return {name: part.render_field(name, value, variables) for name in value}
        return render(value, variables, cls.quoting_of(snake_case(key), spec, variables))

    @classmethod
    def quoting_of(cls, field: str, spec: StepSpec, variables: Variables) -> Quoting:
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
        """Runs the step. Returns its output as JSON data, or a Wait if it must be called again later."""

    def undo(self, context: RunContext, journal: Journal) -> Wait | None:
        """Takes the step back.

        If the step `has_undo`, this is called after its writes are restored. For an ANNOUNCEMENT, it is
        called at the end of the undo.
        """
        return None

    def recheck(self, context: RunContext) -> Any:
        """Makes one try of a step that `is_check`, for a verification. It must change nothing."""
        return self.run(context)

    def is_applied(self, context: RunContext, position: tuple[int, int]) -> bool:
        """Tells whether the target still has the receipt of a step that `leaves_receipt`."""
        raise NotImplementedError

    def waits(self) -> tuple[float, float]:
        """Returns the least and the most seconds that the step waits on purpose."""
        return 0, 0

    def preview(self) -> list[Preview]:
        """Returns what the step would write or send, for a diff."""
        return []

    @classmethod
    def effect(cls, spec: StepSpec) -> Effect:
        return Effect.LASTING

    @classmethod
    def has_undo(cls, spec: StepSpec) -> bool:
        """Tells whether a rollback calls `undo`. If the effect is LASTING, that reports what remains."""
        return cls.effect(spec) is Effect.REVERSIBLE

    @classmethod
    def is_check(cls, spec: StepSpec) -> bool:
        """Tells whether the step has an expectation that `recheck` can test again."""
        return False

    @classmethod
    def may_repeat(cls, spec: StepSpec) -> bool:
        """Tells whether work that `recall` has stopped may be done again without a person's say."""
        return True

    @classmethod
    def acts_late(cls, spec: StepSpec) -> bool:
        """Tells whether the step may still take effect after its worker has been lost."""
        return cls.effect(spec) in (Effect.LASTING, Effect.REVERSIBLE)

    @classmethod
    def subjects(cls, fields: Mapping[str, Any]) -> list[Subject]:
        """Returns what the step acts on. Each of `fields` is rendered only when it is read."""
        return [other_subject("step", fields["type"])]

    @classmethod
    def recall(cls, fields: Mapping[str, Any], context: RunContext, resources: Any) -> Recall:
        """Tries to take back the work that the step has dispatched, and tells what became of it."""
        return Recall.UNSEEN

    @classmethod
    def why_never_started(cls, fields: Mapping[str, Any], timeout: float, resources: Any) -> str | None:
        """Returns the message for a stage that timed out before the step's dispatched work had started."""
        return None

    @classmethod
    def upgrade_state(
        cls, spec: StepSpec, state: Mapping[str, Any], variables: Variables
    ) -> UpgradedState | None:
        """Converts the state of a step that format 1 left waiting. Returns None if it needs no change."""
        return None

    @classmethod
    def describe(cls, spec: StepSpec) -> str:
        """Names the step in a message, as in `POST https://example.com/reload`."""
        return str(spec["type"])

    @classmethod
    def shown_as(cls, spec: StepSpec) -> list[StepSpec]:
        """Returns the steps that a diff shows in place of this one."""
        return [spec]

    @classmethod
    def locations(cls, spec: StepSpec) -> list[list[object]]:
        """Returns, for each value that the step replaces, the field values that locate it.

        The plan check warns if several tenants share a location.
        """
        return []

    @classmethod
    def announcement(cls, spec: StepSpec) -> StepSpec:
        """Returns the step that announces the undo, if the effect is an ANNOUNCEMENT."""
        return spec

    @classmethod
    def restore(cls, undo: RestoreContext) -> list[str]:
        """Takes back a JOURNALLED effect, and is safe to repeat. Returns what it could not take back."""
        return []


# The keys that every step takes.
COMMON = frozenset(BaseStep.model_fields)


def needless_undo(spec: StepSpec) -> Flaw | None:
    """Returns the flaw of a step in a rollback that has an `undo` field."""
    message = "nothing undoes a step of a rollback; leave this out"
    return None if spec.get("undo") is None else (("undo",), message)


def add_missing(spec: StepSpec, defaults: StepSpec) -> None:
    given = snake_keys(spec)
    spec.update({key: value for key, value in defaults.items() if key not in given})
