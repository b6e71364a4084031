"""Plans a Task's undo.

An undo first checks that it may run (`refuse_unsafe_undo` in checks.py). It is refused if an irreversible
stage has begun, or, without `--force`, if a related plan has changed the tenant since. Its parts then run in
this order:

1. `undo STAGE`, for each stage that was tried, the latest stage first.
   a. For each step that was tried, the latest first: its journalled writes are restored, and then its
      `undo` is called.
   b. The stage's `rollback` steps run, in the order in which they are written, if `rollback_if` allows.
2. `announce`: each announcement that was tried, such as a `publish`, is sent again, the earliest first.
3. `after_rollback`: the plan's `after_rollback` steps run.

Each part runs as a stage does, and is planned when the one before it ends. A part's steps are stored by name,
so that a deploy of other step code cannot shift them.
"""

from collections.abc import Iterator

from executor.domain.events import Millis
from executor.domain.failure import IRREVERSIBLE, Failure, FailureType
from executor.domain.spec import PlanDefinition, StepSpec
from executor.domain.task import Task
from executor.domain.task.stages import AFTER_ROLLBACK, ANNOUNCE, parts_to_come, undo_part
from executor.engine.runner.work_units import UndoStep
from executor.steps.base import Effect
from executor.steps.context.variables import PlanInfo, variables_for
from executor.steps.effects import lasting, rollback_runs
from executor.steps.types import StepTypes

_EFFECT_LENGTH = 600


def plan_next_part(task: Task, definition: PlanDefinition, types: StepTypes, now: Millis) -> None:
    """Plans the next part that has steps, or ends the undo if there is none.

    On the way, each effect that nothing can take back is added to the Task's `not_undone`.
    """
    stages = {undo_part(stage.name): at for at, stage in enumerate(definition.stages)}
    for part in parts_to_come(task, [stage.name for stage in definition.stages]):
        if part == ANNOUNCE:
            steps = list(_announcements(task, definition, types))
        elif part == AFTER_ROLLBACK:
            steps = [UndoStep.AFTER_ROLLBACK.at(0, at) for at in range(len(definition.after_rollback))]
        else:
            stage = definition.stages[stages[part]]
            for effect in _left_by(definition, stages[part], task, types):
                task.leave(f"{stage.name}: {effect}", now)
            steps = list(_undo_steps_of_stage(task, definition, stages[part], types))
        if steps:
            task.plan_undo(part, steps, now)
            return
    task.finish(now)


def irreversible(task: Task, definition: PlanDefinition) -> Failure | None:
    """Returns the undo's failure if an irreversible stage has begun."""
    begun = [definition.stages[at] for at in sorted(task.tried) if definition.stages[at].irreversible]
    message = "the stage is irreversible, so nothing was undone"
    return Failure(FailureType.ROLLBACK, IRREVERSIBLE, message, begun[-1].name) if begun else None


def _left_by(definition: PlanDefinition, index: int, task: Task, types: StepTypes) -> Iterator[str]:
    """Yields what is known now to remain of a stage. A step with an undo reports on itself when that runs."""
    stage, tried = definition.stages[index], task.tried[index]
    if not stage.needs_rollback or rollback_runs(stage, task, types):
        return
    for spec in lasting(stage.steps[:tried], types):
        if not types.has_undo(spec):
            yield _describe(spec, task, definition, types)
    if stage.rollback and any(types.effect(spec).changes_tenant for spec in stage.steps[:tried]):
        yield "its `rollback` steps were passed over, because it did not complete"


def _describe(spec: StepSpec, task: Task, definition: PlanDefinition, types: StepTypes) -> str:
    """Nothing is rendered in a plan with a sensitive step, because any variable may be one that it hides."""
    if any(step.get("sensitive") for step in definition.all_steps):
        return types.describe(spec)
    plan = PlanInfo(task.plan_id, definition.name, definition.version)
    public = variables_for(
        plan, definition.vars, task.tenant, {}, None, definition.firing, definition.columns
    )
    return types.describe_as_run(spec, public)[:_EFFECT_LENGTH]


def _undo_steps_of_stage(
    task: Task, definition: PlanDefinition, index: int, types: StepTypes
) -> Iterator[str]:
    stage = definition.stages[index]
    for at in reversed(range(task.tried[index])):
        if types.effect(stage.steps[at]) is Effect.JOURNALLED:
            yield UndoStep.RESTORE.at(index, at)
        if types.has_undo(stage.steps[at]) or at in task.with_undo.get(index, ()):
            yield UndoStep.UNDO.at(index, at)
    if rollback_runs(stage, task, types):
        yield from (UndoStep.ROLLBACK.at(index, at) for at in range(len(stage.rollback)))


def _announcements(task: Task, definition: PlanDefinition, types: StepTypes) -> Iterator[str]:
    for index, tried in sorted(task.tried.items()):
        for at, spec in enumerate(definition.stages[index].steps[:tried]):
            if types.effect(spec) is Effect.ANNOUNCEMENT:
                yield UndoStep.ANNOUNCE.at(index, at)
