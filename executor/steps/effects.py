"""Which steps of a stage leave a change behind, and which steps undo it."""

from collections.abc import Sequence

from executor.domain.hook import Hook
from executor.domain.spec import PlanDefinition, RollbackIf, StageSpec, StepSpec
from executor.domain.task import Task
from executor.steps.base import Effect
from executor.steps.types import StepTypes


def lasting(specs: Sequence[StepSpec], types: StepTypes) -> list[StepSpec]:
    """Returns those of the steps that only a stage's `rollback` steps can take back."""
    return [spec for spec in specs if types.effect(spec) is Effect.LASTING]


def rollback_runs(stage: StageSpec, task: Task, types: StepTypes) -> bool:
    """Tells whether the Task's undo runs `rollback` steps for a stage that it has tried."""
    harmful = any(types.of(spec).needs_completed_stage for spec in stage.rollback)
    needed = stage.rollback_if or (RollbackIf.COMPLETED if harmful else RollbackIf.BEGUN)
    completed = task.checkpoint is not None and stage.name in task.checkpoint.completed_stages
    return bool(stage.rollback) and (completed or needed is RollbackIf.BEGUN)


def undoes_earlier(definition: PlanDefinition, task: Task, stage: int, step: int, types: StepTypes) -> bool:
    """Tells whether the undo goes on after this step with steps that the plan's author has written."""
    before = [(definition.stages[at], tried) for at, tried in task.tried.items() if at < stage]
    specs = [
        spec for each, tried in [*before, (definition.stages[stage], step)] for spec in each.steps[:tried]
    ]
    return (
        any(types.effect(spec) is Effect.REVERSIBLE for spec in specs)
        or any(rollback_runs(each, task, types) for each, _ in before)
        or bool(lasting(definition.after_rollback, types))
    )


def plan_undo_specs(definition: PlanDefinition, types: StepTypes) -> list[StepSpec]:
    """Returns every step that the rollback of the whole plan may have to render."""
    undone = [definition, *(definition.of_hook(hook) for hook in (Hook.BEFORE, Hook.AFTER))]
    specs = [spec for part in undone for spec in undo_specs(part, types)]
    return [*specs, *(definition.finally_.steps if definition.finally_ else ())]


def undo_specs(definition: PlanDefinition, types: StepTypes) -> list[StepSpec]:
    """Returns every step that one Task's undo may have to render."""
    own = [spec for stage in definition.stages for spec in stage.rollback]
    forward = [spec for stage in definition.stages for spec in stage.steps]
    own += [spec for spec in forward if types.has_undo(spec)]
    own += [types.announcement(spec) for spec in forward if types.effect(spec) is Effect.ANNOUNCEMENT]
    return [*own, *definition.after_rollback]
