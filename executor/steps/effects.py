"""Which steps of a stage leave a change behind, and which steps undo it."""

from collections.abc import Sequence

from executor.domain.spec import PlanDefinition, StageSpec, StepSpec
from executor.steps.base import Effect
from executor.steps.types import StepTypes


def lasting_effects(stage: StageSpec, specs: Sequence[StepSpec], types: StepTypes) -> list[str]:
    """Describes those of the stage's steps in `specs` that an undo cannot take back."""
    if stage.rollback:
        return []
    return [f"{stage.name}: {types.describe(spec)}" for spec in specs if types.effect(spec) is Effect.LASTING]


def undo_specs(definition: PlanDefinition, types: StepTypes) -> list[StepSpec]:
    """Returns every step that an undo may have to render."""
    own = [spec for stage in definition.stages for spec in stage.rollback]
    forward = [spec for stage in definition.stages for spec in stage.steps]
    own += [spec for spec in forward if types.of(spec).has_undo]
    own += [types.announcement(spec) for spec in forward if types.effect(spec) is Effect.ANNOUNCEMENT]
    return [*own, *definition.after_rollback]
