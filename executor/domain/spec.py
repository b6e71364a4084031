"""What a plan file says: the change, and the tenants that get it."""

import unicodedata
from pathlib import PurePath
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from executor.domain import limits
from executor.domain.cells import Column
from executor.domain.gates.spec import Gates, GateSpec
from executor.domain.hook import STEP_HOOKS, Hook
from executor.domain.model import DeferredModel, Model
from executor.domain.rate import Rate
from executor.domain.request import is_placeholder
from executor.domain.values import (
    Choice,
    Count,
    Duration,
    Name,
    PositiveCount,
    PositiveDuration,
    Share,
    Text,
    as_list,
    as_text,
    check_name,
    share_of,
)

# A tenant's fields. `id` is always present, and is text.
Tenant = dict[str, Any]
# A step as it was written, with its templates not yet rendered. Its fields depend on its `type`.
StepSpec = dict[str, Any]
Steps = Annotated[list[StepSpec], Field(max_length=limits.STEPS_PER_STAGE)]

Versions = Annotated[
    list[Name],
    BeforeValidator(as_list, json_schema_input_type=str | int | list[str | int]),
    Field(min_length=1, max_length=limits.REQUIRED_VERSIONS),
]

DEFAULT_TIMEOUT = 3600
NO_SCOPE = "default"


class Priority(Choice):
    URGENT = "urgent"
    HIGH = "high"
    NORMAL = "normal"
    LOW = "low"

    @property
    def rank(self) -> int:
        """The order of admission: a lower rank goes first. Rollbacks have rank 0."""
        return list(Priority).index(self) + 1


class OnConflict(Choice):
    WAIT = "wait"
    SKIP = "skip"
    REJECT = "reject"


class OnFailure(Choice):
    KEEP = "keep"
    ROLLBACK = "rollback"
    ROLLBACK_ALL = "rollback_all"


class RollbackIf(Choice):
    BEGUN = "begun"
    COMPLETED = "completed"


class RetryPolicy(Model):
    max_retries: Count = 3
    delay: Duration = 1
    multiplier: Annotated[float, Field(ge=1, le=1000)] = 2
    max_delay: Duration = 30

    def backoff(self, retries: int, chance: float) -> float:
        """Returns the seconds to wait after `retries` earlier retries.

        `chance` is the jitter, from 0 to 1. It takes off up to a quarter.
        """
        # A `delay` above `max_delay` is respected. The exponent is capped so that it cannot overflow.
        longest = max(self.max_delay, self.delay)
        return min(self.delay * self.multiplier ** min(retries, 100), longest) * (1 - chance / 4)


class HookSpec(DeferredModel):
    """The keys that `before`, `after` and `finally` share with a stage."""

    steps: Annotated[Steps, Field(min_length=1)]
    retry: RetryPolicy | None = None
    timeout: PositiveDuration = DEFAULT_TIMEOUT
    rollback: Steps = Field(default_factory=list)
    # The default depends on the types of the `rollback` steps.
    rollback_if: RollbackIf | None = None
    irreversible: bool = False
    # False if what its steps leave may stay after a rollback, as a snapshot may.
    needs_rollback: bool = True

    @model_validator(mode="after")
    def _rollback_or_irreversible(self) -> Self:
        if self.irreversible and self.rollback:
            raise ValueError("give `rollback` or `irreversible`, not both")
        if not self.needs_rollback and (self.rollback or self.irreversible):
            raise ValueError("`needs_rollback: false` goes with neither `rollback` nor `irreversible`")
        return self


class StageSpec(HookSpec):
    name: Name
    when: Text | None = None


def _list_as_steps(value: object) -> object:
    if isinstance(value, list | tuple):
        return {"steps": value} if value else None
    return value


# A hook may be written as just the list of its steps.
HookSteps = Annotated[
    HookSpec | None, BeforeValidator(_list_as_steps, json_schema_input_type=Steps | HookSpec | None)
]


class WaveSpec(DeferredModel):
    name: Name
    size: Share | None = None
    where: dict[str, Any] = Field(default_factory=dict)
    shuffle: bool = False
    bake: Duration = 0
    approve: bool = False
    max_failures: Share | None = None
    gates: Gates = Field(default_factory=list)

    @field_validator("size")
    @classmethod
    def _not_empty(cls, size: Share | None) -> Share | None:
        if size is not None and not share_of(size, 1):
            raise ValueError("must be more than 0")
        return size


class WindowSpec(DeferredModel):
    """When a tenant may start. Each key but `cutoff` may be a template over the tenant."""

    model_config = ConfigDict(serialize_by_alias=True)

    from_: Text = Field(default="00:00", alias="from")
    to: Text = "24:00"
    days: Annotated[
        list[Text], BeforeValidator(as_list, json_schema_input_type=str | list[str]), Field(max_length=50)
    ] = Field(default=["daily"])
    timezone: Text = "UTC"
    cutoff: Duration = 0

    @model_validator(mode="after")
    def _has_hours_or_days(self) -> Self:
        if self.model_fields_set.isdisjoint({"from_", "to", "days"}):
            raise ValueError("give `from` and `to`, or `days`")
        return self


class PlanFields(DeferredModel):
    """The keys of a plan, except for its tenants."""

    model_config = ConfigDict(serialize_by_alias=True)
    other_keys = frozenset({"tenants", "only", "exclude", "where"})

    name: Name
    version: Name
    stages: Annotated[list[StageSpec], Field(min_length=1, max_length=limits.STAGES)]
    vars: dict[str, Any] = Field(default_factory=dict)
    max_concurrency: PositiveCount = 10
    max_concurrency_per: Annotated[dict[str, PositiveCount], Field(max_length=limits.GROUP_FIELDS)] = Field(
        default_factory=dict
    )
    rate: Rate | None = None
    priority: Priority = Priority.NORMAL
    queue: Text | None = None
    on_conflict: OnConflict = OnConflict.WAIT
    on_failure: OnFailure = OnFailure.KEEP
    max_failures: Share | None = None
    waves: Annotated[list[WaveSpec], Field(max_length=limits.WAVES)] = Field(default_factory=list)
    preflight: Steps = Field(default_factory=list)
    after_rollback: Steps = Field(default_factory=list)
    scope: Name = NO_SCOPE
    retry: RetryPolicy = RetryPolicy()
    before: HookSteps = None
    after: HookSteps = None
    finally_: HookSteps = Field(default=None, alias="finally")
    gates: Gates = Field(default_factory=list)
    window: WindowSpec | None = None
    # For each plan name, the versions of which a tenant must have one before it starts.
    requires: Annotated[dict[Name, Versions], Field(max_length=limits.REQUIRED_NAMES)] = Field(
        default_factory=dict
    )
    # Leaves out the tenants that have this plan's version.
    behind: bool = False


class PlanDefinition(PlanFields):
    """A plan without its tenants."""

    # The templates' `firing` variable, if a schedule submitted the plan.
    firing: dict[str, Any] | None = None
    # The tenants' fields in which text stands for booleans or numbers.
    columns: dict[str, Column] | None = None
    # The plan's folder, if a local caller submitted it to the private Redis. Only such a plan may run any
    # program.
    folder: str | None = None

    @property
    def all_steps(self) -> list[StepSpec]:
        stages = [*self.stages, *self.hook_stages.values()]
        in_stages = [spec for stage in stages for spec in (*stage.steps, *stage.rollback)]
        return [*self.preflight, *in_stages, *self.after_rollback]

    @property
    def templated(self) -> list[Any]:
        """All the parts of the plan whose templates a worker renders."""
        gates = [gate.model_dump() for gate in self.all_gates]
        return [self.all_steps, [stage.when for stage in self.stages], gates]

    @property
    def hook_stages(self) -> dict[Hook, HookSpec]:
        specs = zip(STEP_HOOKS, (self.before, self.after, self.finally_), strict=True)
        return {hook: spec for hook, spec in specs if spec}

    @property
    def all_gates(self) -> list[GateSpec]:
        return [*self.gates, *(gate for wave in self.waves for gate in wave.gates)]

    def gates_of(self, wave: int) -> list[GateSpec]:
        """Returns the plan's gates and the wave's own. A wave's gate replaces the plan's of that name."""
        own = self.waves[wave].gates if wave < len(self.waves) else []
        return list({gate.name: gate for gate in (*self.gates, *own)}.values())

    def of_hook(self, hook: Hook) -> Self:
        """Returns the definition by which a hook's Task runs. The hook is its only stage."""
        spec = self.hook_stages.get(hook)
        stage = StageSpec.model_construct(name=hook.value, **(dict(spec) if spec else {"steps": []}))
        # A failed `after` or `finally` stays as it is, so that `retry` can go on with it.
        on_failure = self.on_failure if hook is Hook.BEFORE else OnFailure.KEEP
        own = {"stages": [stage], "preflight": [], "after_rollback": [], "on_failure": on_failure}
        return self.model_copy(update=own)

    @property
    def sensitive_ids(self) -> set[str]:
        return {as_text(spec["id"]) for spec in self.all_steps if spec.get("sensitive") and "id" in spec}


def _not_blank(reason: str) -> str:
    if not reason.strip():
        raise ValueError("must give a reason")
    if is_placeholder(reason):
        raise ValueError(f"must be your own words, not the placeholder {reason.strip()}")
    return reason


Reason = Annotated[Text, Field(max_length=limits.REASON_LENGTH), AfterValidator(_not_blank)]


class Overrides(DeferredModel):
    """The reasons for which a plan's tenants may start during a freeze, or outside their windows."""

    override_freeze: Reason | None = None
    override_window: Reason | None = None


class Update(Overrides):
    """The settings that can be changed while a plan runs."""

    priority: Priority | None = None
    max_concurrency: PositiveCount | None = None
    rate: Rate | None = None
    max_failures: Share | None = None

    @field_validator("rate", mode="before")
    @classmethod
    def _none_removes_the_rate(cls, rate: object) -> object:
        return None if str(rate).strip().lower() == "none" else rate


def _as_id(id: str) -> str:
    return check_name(unicodedata.normalize("NFC", id.strip()))


def _check_wanted(wanted: object) -> object:
    if not (values := as_list(wanted)):
        raise ValueError("must not be empty")
    for value in values:
        if not isinstance(value, str | int | float | None):
            raise ValueError("must be a value or a list of values; write a nested field as FIELD.INNER")
        as_text(value)  # This raises for a number that JSON cannot store.
    return wanted


TenantIds = Annotated[
    list[Annotated[Text, AfterValidator(_as_id)]],
    BeforeValidator(as_list, json_schema_input_type=str | float | list[str | float | bool]),
    Field(max_length=limits.TENANTS),
]


class Selectors(DeferredModel):
    """The keys that narrow a plan's tenants. A tenant is selected if all of them hold."""

    only: Annotated[TenantIds, Field(min_length=1)] | None = None
    exclude: TenantIds = Field(default_factory=list)
    where: Annotated[
        dict[str, Annotated[Any, AfterValidator(_check_wanted)]], Field(max_length=limits.WHERE_FIELDS)
    ] = Field(default_factory=dict)
    behind: bool = False


class PlanSpec(Selectors, PlanFields):
    """A plan as a Python object. `tenants` is a list, a path, or a map with a `file`, `url` or `database`."""

    tenants: list[Any] | str | PurePath | dict[str, Any]
