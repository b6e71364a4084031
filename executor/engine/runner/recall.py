"""Recalls the work that a step has dispatched, such as a Celery task, before its Task leaves the stage."""

from executor.broker.calls import Recall
from executor.domain.outcomes import StepError
from executor.domain.spec import StepSpec
from executor.engine.runner.release import release
from executor.engine.runner.result import StageOutcome, StageResult
from executor.engine.runner.step_call import StepCaller
from executor.ledger.queue_state import QueueState
from executor.steps.context.leased_task import LeasedTask
from executor.steps.types import StepTypes
from executor.templates.render import RenderError
from executor.templates.secrets import MissingSecret

_POLL_SECONDS = 0.5


def recall(leased: LeasedTask, spec: StepSpec, types: StepTypes, caller: StepCaller) -> Recall | StageResult:
    """Returns what became of the work, or a StageResult if the Task has been released to wait for it.

    If the Task goes on without knowing, the work stays unsettled, and is listed in `not_undone`.
    """
    task, key = leased.task, str(leased.task.watched)
    try:
        found = caller.recall(spec)
    except StepError:
        found = Recall.UNANSWERED
    except (RenderError, MissingSecret):
        found = Recall.UNSEEN
    if found in (Recall.NEVER_STARTED, Recall.STOPPED, Recall.FINISHED):
        leased.settle(key)
        return found
    # A queued message expires at the stage's time-out. Until then, work that no worker reports may still
    # start.
    overdue = leased.time_left() <= 0
    if found is Recall.UNSEEN and (overdue or task.forced):
        return found
    if task.forced and (overdue or (task.request and task.request.terminate)):
        return found
    what = f"{types.describe(spec)} in stage {task.current.stage}"
    why = f"{what} to end" if found is Recall.RUNNING else types.of(spec).while_unseen.format(what)
    why += " (--force --terminate goes on without it)"
    return release(
        leased, StageResult(StageOutcome.WAITING, why), QueueState.WAITING, delay=_POLL_SECONDS, why=why
    )
