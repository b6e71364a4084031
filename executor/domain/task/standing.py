"""What a Task has made of its tenant, as the record of the tenant's versions needs to know it."""

from enum import StrEnum

from executor.domain.failure import IRREVERSIBLE, SUPERSEDED
from executor.domain.states import TaskStatus
from executor.domain.task.progress import Phase
from executor.domain.task.state import TaskState


class Standing(StrEnum):
    """A Task that has none has left its tenant as it was."""

    REACHED = "reached"
    CHANGING = "changing"
    PARTIAL = "partial"
    # The Task ended half-way. That leaves its tenant PARTIAL, unless its steps only read.
    STOPPED = "stopped"
    # The Task repeated a version, and the steps of its undo may have taken that version away.
    UNDONE = "undone"


def standing_of(task: TaskState) -> Standing | None:
    if task.hook:
        return None
    if task.status is TaskStatus.ROLLED_BACK:
        return Standing.PARTIAL if task.not_undone else None
    is_whole = task.status is TaskStatus.COMPLETED or (task.undo and task.undo.intact)
    if is_whole and task.checkpoint and task.checkpoint.completed_stages:
        return Standing.REACHED
    if not (task.touched or (task.progress and task.phase is Phase.STAGES)):
        return None
    if not task.status.ended:
        return Standing.CHANGING
    return Standing.PARTIAL if task.left or task.not_undone or task.undo else Standing.STOPPED


def may_have_undone(task: TaskState) -> bool:
    """Tells whether the Task's latest undo may have acted on the tenant. One that was refused has not."""
    if not task.undo or task.undo.intact:
        return False
    return not (task.undo.failure and task.undo.failure.code in (SUPERSEDED, IRREVERSIBLE))
