"""Lets go of a leased Task, with the last commit of a claim."""

from dataclasses import replace

from executor.domain.states import TaskStatus
from executor.domain.task import Task
from executor.domain.task.control import obey
from executor.engine.runner.result import StageOutcome, StageResult
from executor.ledger.admission import Message
from executor.ledger.queue_state import QueueState
from executor.steps.context import LeasedTask


def release(
    leased: LeasedTask,
    result: StageResult,
    queue_state: QueueState,
    *,
    delay: float = 0,
    why: str = "",
    link: Message | None = None,
    awaits: str | None = None,
) -> StageResult:
    """Commits the Task to `queue_state` and ends the lease. Returns the stage's final result.

    A stop request, or the undo that follows a failure, is carried out here and overrules the arguments.
    """
    was_stopping = leased.task.stopping
    while True:
        # If the commit is outdated, the request to obey may be another, so `leased.task` must not change.
        task = leased.task.copy()
        obey(task, leased.now(), undo_failure=leased.undo_failure)
        overruled = task.version > leased.task.version or task.held
        final = _overruled_result(result, task) if overruled else result
        if task.watched and task.stopping and not was_stopping:
            # The stop request is new, so the Task's dispatched work must be recalled at once.
            commit = leased.new_commit(task, QueueState.RUNNABLE)
        elif overruled:
            commit = leased.new_commit(task, _queue_state_of(task))
        else:
            commit = leased.new_commit(task, queue_state)
            commit.delay, commit.why, commit.link, commit.awaits = delay, why, link, awaits
        final = final.under(leased.task.request)
        if not final.is_exception:
            commit.result = str(final)
        if leased.try_commit(commit):
            return replace(final, committed=commit.result is not None)
        leased.catch_up()


def _queue_state_of(task: Task) -> QueueState:
    if task.status.ended:
        return QueueState.ENDED
    return QueueState.HELD if task.held else QueueState.RUNNABLE


def _overruled_result(result: StageResult, task: Task) -> StageResult:
    """A stage that has ended keeps its result. Any other reports what has become of its Task."""
    if result.outcome in (StageOutcome.COMPLETED, StageOutcome.SKIPPED, StageOutcome.FAILED):
        return result
    if task.status is TaskStatus.CANCELLED:
        return StageResult(StageOutcome.CANCELLED, task.reason or "")
    if task.held:
        return StageResult(StageOutcome.PAUSED)
    return StageResult(StageOutcome.INTERRUPTED, "the Task is rolling back")
