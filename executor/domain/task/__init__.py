"""A Task: one tenant's way through the stages of a plan, and through their undo."""

from executor.domain.task.ids import plan_id_of, position_of, task_id
from executor.domain.task.progress import Phase, Undo
from executor.domain.task.work import POISON_LOSSES, Task

__all__ = ["POISON_LOSSES", "Phase", "Task", "Undo", "plan_id_of", "position_of", "task_id"]
