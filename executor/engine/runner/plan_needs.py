"""What a plan needs of a worker. Finding it out reads every step, so the runner caches it for each plan."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from executor.domain.spec import PlanDefinition, StepSpec
from executor.domain.values import snake_keys
from executor.engine.runner.work_units import lacking_types
from executor.steps.base import COMMON, BaseStep
from executor.steps.context.redactor import SecretUse
from executor.steps.effects import undo_specs
from executor.steps.types import StepTypes
from executor.templates.secrets import Named, secrets_in, secrets_named


@dataclass(frozen=True)
class PlanNeeds:
    secrets: SecretUse
    # The secrets that an undo's steps name.
    undo_secrets: Named
    # The plan's step types that this worker does not have.
    lacking_types: list[str]
    # The plan writes to a named connection, so its writes must be confirmed.
    confirming: bool


def needs_of(definition: PlanDefinition, types: StepTypes) -> PlanNeeds:
    lacking = lacking_types(definition, types)
    return PlanNeeds(
        secrets=_secret_use(definition, types),
        undo_secrets=frozenset() if lacking else secrets_in(undo_specs(definition, types)),
        lacking_types=lacking,
        confirming=any(map(types.writes_elsewhere, definition.all_steps)),
    )


def _secret_use(definition: PlanDefinition, types: StepTypes) -> SecretUse:
    named = secrets_named(definition)
    sensitive = [spec for spec in definition.all_steps if spec.get("sensitive")]
    fields = [value for spec in sensitive for value in _private_fields(spec, types.find(spec["type"]))]
    with_output = (types.find(spec["type"]) for spec in definition.all_steps if "id" in spec)
    # The value that a step replaces may be a secret that another plan wrote.
    reads_previous = any(cls and cls.outputs_previous for cls in with_output)
    return SecretUse(named, fields, possible=bool(named or sensitive or reads_previous))


def _private_fields(spec: StepSpec, cls: type[BaseStep] | None) -> Iterator[Any]:
    for key, value in snake_keys(spec).items():
        if cls and key in cls.parts:
            yield from _private_fields(value, cls.parts[key])
        elif key not in COMMON and not (cls and key in cls.public_fields):
            yield value
