"""What a Task runs next: its preflight, a stage, or a part of its undo. Each is a work unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from executor.domain.spec import DEFAULT_TIMEOUT, PlanDefinition, RetryPolicy, StepSpec
from executor.domain.task import Phase, Task
from executor.domain.task.stages import undo_part
from executor.steps.types import StepTypes


class UndoStep(StrEnum):
    """The kinds of step in an undo. A Task stores each step by its name, `KIND:STAGE:STEP`."""

    RESTORE = "restore"
    UNDO = "undo"
    ROLLBACK = "rollback"
    ANNOUNCE = "announce"
    AFTER_ROLLBACK = "after_rollback"

    def at(self, stage: int, step: int) -> str:
        return f"{self}:{stage}:{step}"


@dataclass(frozen=True)
class Restore:
    """A step of an undo that restores what a forward step has journalled."""

    stage: int
    step: int
    spec: StepSpec


@dataclass(frozen=True)
class Reverse:
    """A step of an undo that calls a forward step's `undo`."""

    stage: int
    step: int
    spec: StepSpec


UnitStep = StepSpec | Restore | Reverse


@dataclass(frozen=True)
class WorkUnit:
    name: str
    steps: Sequence[UnitStep]
    retry: RetryPolicy
    timeout: float = DEFAULT_TIMEOUT
    when: str | None = None
    # True for the plan's last stage.
    last: bool = False


def spec_of(step: UnitStep) -> StepSpec:
    return step if isinstance(step, dict) else step.spec


def next_unit(definition: PlanDefinition, task: Task, types: StepTypes) -> WorkUnit | None:
    """Returns the unit that the Task runs now or next, or None for an undo with no part planned."""
    if task.undo:
        if (part := task.undo.part) is None:
            return None
        steps = [_step_named(definition, name, types) for name in task.undo.steps]
        if undone := next((stage for stage in definition.stages if undo_part(stage.name) == part), None):
            return WorkUnit(part, steps, undone.retry or definition.retry, undone.timeout)
        return WorkUnit(part, steps, definition.retry)
    if task.phase is Phase.PREFLIGHT:
        return WorkUnit("preflight", definition.preflight, definition.retry)
    stage = definition.stages[task.stage]
    last = task.stage == len(definition.stages) - 1
    return WorkUnit(stage.name, stage.steps, stage.retry or definition.retry, stage.timeout, stage.when, last)


def _step_named(definition: PlanDefinition, name: str, types: StepTypes) -> UnitStep:
    """Returns the step of an undo that is stored under this name."""
    kind, *numbers = name.split(":")
    stage, step = map(int, numbers)
    match UndoStep(kind):
        case UndoStep.RESTORE:
            return Restore(stage, step, definition.stages[stage].steps[step])
        case UndoStep.UNDO:
            return Reverse(stage, step, definition.stages[stage].steps[step])
        case UndoStep.ROLLBACK:
            return definition.stages[stage].rollback[step]
        case UndoStep.ANNOUNCE:
            return Reverse(stage, step, types.announcement(definition.stages[stage].steps[step]))
        case UndoStep.AFTER_ROLLBACK:
            return definition.after_rollback[step]


def lacking_types(definition: PlanDefinition, types: StepTypes) -> list[str]:
    """Returns the names of the plan's step types that are not among `types`."""
    return sorted(name for name in {spec["type"] for spec in definition.all_steps} if not types.find(name))
