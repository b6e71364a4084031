"""The parts of a Task's undo, in their order, and the status of each of its stages."""

from collections.abc import Sequence

from executor.domain.states import StageStatus, TaskStatus
from executor.domain.task.state import TaskState

ANNOUNCE, AFTER_ROLLBACK = "announce", "after_rollback"


def undo_part(stage: str) -> str:
    return f"undo {stage}"


def parts_to_come(task: TaskState, stages: Sequence[str]) -> list[str]:
    """Returns the names of the undo's remaining parts, in the order in which they run.

    An undo takes the stages that were tried, last first. Then it announces itself, and runs `after_rollback`.
    A part that has no steps is never recorded as done, so the list goes on from the last part that was.
    """
    if not task.tried or not task.undo:
        return []
    parts = [undo_part(stages[index]) for index in sorted(task.tried, reverse=True)]
    parts += [ANNOUNCE, AFTER_ROLLBACK]
    if task.undo.part:
        return parts[parts.index(task.undo.part) :]
    last_done = max((index for index, part in enumerate(parts) if part in task.undo.done), default=-1)
    return parts[last_done + 1 :]


def stage_statuses(task: TaskState, stages: Sequence[str]) -> dict[str, StageStatus]:
    to_come = [] if task.status is TaskStatus.ROLLED_BACK else parts_to_come(task, stages)
    return {
        name: _undo_status(task, index, name, to_come) or _run_status(task, index, name)
        for index, name in enumerate(stages)
    }


def _undo_status(task: TaskState, index: int, name: str, to_come: Sequence[str]) -> StageStatus | None:
    """Returns the stage's status in the undo, or None if no undo has reached it."""
    if not task.undo or index not in task.tried:
        return None
    if undo_part(name) == task.undo.part:
        return StageStatus.ROLLBACK_FAILED if task.undo.failure else StageStatus.ROLLING_BACK
    if undo_part(name) in to_come:
        return None
    # Each entry of `not_undone` begins with the name of its stage or part.
    remains = any(effect.startswith((f"{name}: ", f"{undo_part(name)}: ")) for effect in task.not_undone)
    return StageStatus.NOT_UNDONE if remains else StageStatus.ROLLED_BACK


def _run_status(task: TaskState, index: int, name: str) -> StageStatus:
    if task.checkpoint and index < task.stage:
        return StageStatus.SKIPPED if name in task.checkpoint.skipped_stages else StageStatus.COMPLETED
    if index == task.stage and task.progress and task.status is TaskStatus.RUNNING:
        return StageStatus.RUNNING
    if index == task.stage and task.failure and task.failure.stage == name:
        return StageStatus.FAILED
    return StageStatus.INTERRUPTED if index in task.tried else StageStatus.NOT_BEGUN
