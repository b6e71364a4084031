"""Settles the work that a step has dispatched, before its Task leaves the stage without it."""

from executor.broker.calls import Recall
from executor.domain.outcomes import StepError
from executor.domain.spec import StepSpec
from executor.engine.runner.leased_task import Hold
from executor.engine.runner.result import Outcome, StageResult
from executor.ledger.queue_state import Place
from executor.steps.types import StepTypes

_POLL_SECONDS = 0.5


def recall(hold: Hold, spec: StepSpec, types: StepTypes) -> Recall | StageResult:
    """Returns a result if it has released the Task to wait. Work that is given up on stays unsettled."""
    task, key = hold.task, str(hold.task.watched)
    try:
        found = types.of(spec).recall(hold.workspace.state, types.resources)
    except StepError:
        found = Recall.UNANSWERED
    if found in (Recall.NEVER_STARTED, Recall.STOPPED, Recall.FINISHED):
        hold.settle(key)
        return found
    # A queued message expires at the stage's time-out, so until then one that nobody sees may yet start.
    overdue = hold.time_left() <= 0
    if found is Recall.UNSEEN and (overdue or task.forced):
        return found
    if task.forced and (overdue or (task.request and task.request.terminate)):
        return found
    what = f"{types.describe(spec)} in stage {task.current.stage}"
    why = f"{what} to end" if found is Recall.RUNNING else f"word of {what}, which has left its queue"
    why += " (--force --terminate goes on without it)"
    return hold.release(StageResult(Outcome.WAITING, why), Place.WAITING, delay=_POLL_SECONDS, why=why)
