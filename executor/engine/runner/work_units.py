"""What a Task runs next: its preflight, a stage, or a part of its undo. All of them run as stages do."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from executor.domain.spec import DEFAULT_TIMEOUT, Change, RetryPolicy, StepSpec
from executor.domain.task import Phase, Task
from executor.domain.task.stages import undo_part
from executor.steps.types import StepTypes


class UndoStep(StrEnum):
    """The kinds of step in an undo. A Task stores each step's name, as `KIND:STAGE:STEP`."""

    RESTORE = "restore"
    UNDO = "undo"
    ROLLBACK = "rollback"
    ANNOUNCE = "announce"
    AFTER_ROLLBACK = "after_rollback"

    def at(self, stage: int, step: int) -> str:
        return f"{self}:{stage}:{step}"


@dataclass(frozen=True)
class Restore:
    """In place of a step: take back what this one journalled."""

    stage: int
    step: int
    spec: StepSpec


@dataclass(frozen=True)
class Reverse:
    """In place of a step: call this one's `undo`."""

    stage: int
    step: int
    spec: StepSpec


LegStep = StepSpec | Restore | Reverse


@dataclass(frozen=True)
class Leg:
    name: str
    steps: Sequence[LegStep]
    retry: RetryPolicy
    timeout: float = DEFAULT_TIMEOUT
    when: str | None = None
    # It is the plan's last stage.
    last: bool = False


def spec_of(step: LegStep) -> StepSpec:
    return step if isinstance(step, dict) else step.spec


def next_leg(change: Change, task: Task, types: StepTypes) -> Leg | None:
    """None for an undo with no part planned."""
    if task.undo:
        if (part := task.undo.part) is None:
            return None
        steps = [_named(change, name, types) for name in task.undo.steps]
        if own := next((it for it in change.stages if undo_part(it.name) == part), None):
            return Leg(part, steps, own.retry or change.retry, own.timeout)
        return Leg(part, steps, change.retry)
    if task.phase is Phase.PREFLIGHT:
        return Leg("preflight", change.preflight, change.retry)
    stage = change.stages[task.stage]
    last = task.stage == len(change.stages) - 1
    return Leg(stage.name, stage.steps, stage.retry or change.retry, stage.timeout, stage.when, last)


def _named(change: Change, name: str, types: StepTypes) -> LegStep:
    kind, *numbers = name.split(":")
    stage, step = map(int, numbers)
    match UndoStep(kind):
        case UndoStep.RESTORE:
            return Restore(stage, step, change.stages[stage].steps[step])
        case UndoStep.UNDO:
            return Reverse(stage, step, change.stages[stage].steps[step])
        case UndoStep.ROLLBACK:
            return change.stages[stage].rollback[step]
        case UndoStep.ANNOUNCE:
            return Reverse(stage, step, types.announcement(change.stages[stage].steps[step]))
        case UndoStep.AFTER_ROLLBACK:
            return change.after_rollback[step]


def lacking_types(change: Change, types: StepTypes) -> list[str]:
    return sorted(name for name in {spec["type"] for spec in change.all_steps} if not types.find(name))
