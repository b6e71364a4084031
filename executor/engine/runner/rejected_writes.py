"""Fails a Task for which Redis rejects a write, so that its status names the cause."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

from executor.domain.errors import Rejected
from executor.domain.failure import Failure, FailureType
from executor.domain.spec import OnFailure
from executor.domain.task import Phase
from executor.engine.runner.release import release
from executor.engine.runner.result import StageOutcome, StageResult
from executor.ledger.admission import StageMessage
from executor.ledger.claims import Lease, LeaseLost, Unclaimed
from executor.ledger.errors import Outdated
from executor.ledger.ledger import Ledger
from executor.ledger.queue_state import QueueState
from executor.steps.context.leased_task import LeasedTask

log = logging.getLogger(__name__)

_CODE = "REDIS_REJECTED"
_TRY_AGAIN_SECONDS = 10


def fail_rejected(
    ledger: Ledger, stage_message: StageMessage, lease: Lease, cause: str, rejected: LeasedTask | None = None
) -> StageResult:
    """Fails the Task, or makes it wait if it cannot be failed yet.

    This can work where the rejected commit did not: a failure has no Celery result and no link, so it needs
    only the ledger's own keys. `rejected` is the Task whose commit was rejected. Its outputs and its doubts
    are kept, because an undo needs them.
    """
    log.error("Task %s cannot go on. %s", stage_message.task_id, cause)

    def fail(leased: LeasedTask) -> StageResult:
        task = leased.task
        # The step's Celery task can still run, so the Task keeps its tenant until that can be recalled.
        if task.watched and not task.forced:
            return wait(leased)
        if rejected:
            leased.keep_outputs(rejected.workspace.outputs)
            if task.progress and task.progress == rejected.task.progress and rejected.in_doubt:
                task.unsettle(rejected.step, leased.now())
        if not task.status.ended:
            definition = ledger.plans.definition(task.plan_id, task.hook)
            stage = definition.stages[task.stage].name if task.phase is Phase.STAGES else task.phase.value
            task.fail(Failure(FailureType.INFRASTRUCTURE, _CODE, cause, stage), leased.now())
        return release(leased, StageResult(StageOutcome.FAILED, f"{_CODE}: {cause}"), QueueState.ENDED)

    def wait(leased: LeasedTask) -> StageResult:
        """A wait records no event, so it works even if Redis rejects writes to the history."""
        result, why = StageResult(StageOutcome.RETRYING, cause), f"Redis to accept its writes: {cause}"
        return release(leased, result, QueueState.WAITING, delay=_TRY_AGAIN_SECONDS, why=why)

    for release_as in (fail, wait):
        with suppress(LeaseLost, Rejected):
            return _on_stored_task(ledger, stage_message, lease, release_as)
    return StageResult(StageOutcome.ABANDONED, cause)


def _on_stored_task(
    ledger: Ledger,
    stage_message: StageMessage,
    lease: Lease,
    release_as: Callable[[LeasedTask], StageResult],
) -> StageResult:
    """Claims the Task again and calls `release_as`. The Task in memory has changes that were never stored."""
    while True:
        asked_at = time.monotonic()
        claim = ledger.tasks.claim(stage_message, lease.token)
        if isinstance(claim, Unclaimed):
            raise LeaseLost
        # A Task that has done nothing is not undone. Its undo could be rejected too, and an untouched tenant
        # would be reported as ROLLBACK_FAILED.
        has_acted = claim.task.touched or claim.task.progress is not None
        on_failure = ledger.plans.definition(stage_message.plan_id, claim.task.hook).on_failure
        undo_failure = has_acted and on_failure is not OnFailure.KEEP
        with suppress(Outdated):
            return release_as(LeasedTask(ledger.tasks, lease, claim, asked_at, undo_failure))
