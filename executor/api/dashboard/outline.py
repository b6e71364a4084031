"""Lists what a plan does for each tenant, as its author wrote it. No template is rendered."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from executor.domain.hook import Hook
from executor.domain.spec import HookSpec, PlanDefinition, StepSpec
from executor.domain.values import as_text, snake_keys
from executor.steps.base import BaseStep
from executor.steps.built_in import BUILT_IN

# The fields that say what a step acts on, for the types whose own description is only their name.
_SUBJECT_FIELDS = ("key", "pattern", "keys", "channel", "url", "urls", "service", "duration")


@dataclass(frozen=True)
class StepOutline:
    type: str
    text: str


@dataclass(frozen=True)
class StageOutline:
    name: str
    # When it runs, unless that is once for each tenant.
    note: str | None
    steps: list[StepOutline]
    rollback: list[StepOutline]
    when: str | None = None
    irreversible: bool = False


def outline_of(definition: PlanDefinition) -> Iterator[StageOutline]:
    """Yields the plan's hooks, preflight and stages in the order in which they run."""
    if definition.before:
        yield _stage(Hook.BEFORE, "Once, before any tenant", definition.before)
    if definition.preflight:
        yield StageOutline("preflight", "Checks each tenant first", _steps(definition.preflight), [])
    for stage in definition.stages:
        yield _stage(stage.name, None, stage, stage.when)
    if definition.after_rollback:
        yield StageOutline(
            "after_rollback", "After a tenant's rollback", _steps(definition.after_rollback), []
        )
    if definition.after:
        yield _stage(Hook.AFTER, "Once, when every tenant has completed", definition.after)
    if definition.finally_:
        yield _stage(Hook.FINALLY, "Once, however the plan ends", definition.finally_)


def _stage(name: str, note: str | None, spec: HookSpec, when: str | None = None) -> StageOutline:
    return StageOutline(name, note, _steps(spec.steps), _steps(spec.rollback), when, spec.irreversible)


def _steps(specs: Sequence[StepSpec]) -> list[StepOutline]:
    return [StepOutline(spec["type"], _describe(snake_keys(spec))) for spec in specs]


def _describe(spec: StepSpec) -> str:
    if spec.get("sensitive"):
        return "(sensitive)"
    # The fields of a custom step could mean anything, so it is shown only by its type.
    cls = BUILT_IN.get(spec["type"], BaseStep)
    if (text := cls.describe(spec)) != spec["type"]:
        # The outline shows the type beside the text, so "the command `ls`" would name it twice.
        return re.sub(f"(?i)^the {spec['type'].replace('_', ' ')} ", "", text)
    parts = [] if cls is BaseStep else map(snake_keys, cls.shown_as(spec))
    return ", ".join(as_text(part[name]) for part in parts for name in _SUBJECT_FIELDS if name in part)
