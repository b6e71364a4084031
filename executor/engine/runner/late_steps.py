"""Reports the end of a custom step that has outlived its lease.

The ledger may be wrong about such a step, in two ways:

- If the worker was frozen, another has repeated the step, and taken the first try for dead. That try may
  have acted after the undo began.
- If a person forced the Task past the step, it is listed as one that may still take effect. It has ended now.
"""

import logging
from contextlib import suppress

from executor.domain.errors import ExecutorError
from executor.domain.spec import PlanDefinition
from executor.domain.task import Phase, Task
from executor.ledger.errors import Outdated
from executor.ledger.ledger import Ledger
from executor.ledger.task_record import Amendment
from executor.steps.types import StepTypes

log = logging.getLogger(__name__)


def report_late(
    ledger: Ledger, stale: Task, definition: PlanDefinition, types: StepTypes, *, forced: bool
) -> None:
    """Corrects the stored Task. `stale` is the Task as this worker last had it."""
    if stale.phase is not Phase.STAGES or not stale.progress:
        return
    spec = definition.stages[stale.stage].steps[stale.progress.step]
    if not types.of(spec).acts_by_users_code:
        return
    effect = f"{stale.progress.stage}: {types.describe(spec)} was still running when the undo began"
    try:
        while not _record(ledger, stale, effect, forced):
            pass
    except ExecutorError as error:
        log.error("Task %s: %s, and that cannot be recorded. %s", stale.id, effect, error)


def _record(ledger: Ledger, stale: Task, effect: str, forced: bool) -> bool:
    """Returns False if the Task has changed meanwhile, so that the caller tries again."""
    record = ledger.plans.get(stale.plan_id)
    (before,) = ledger.tasks.read([stale.id])
    task, key = before.task.copy(), stale.idempotency_key
    # An earlier try, or one after a `retry`, has the same key. If either may still be running, the key stays
    # unsettled.
    if forced and key not in stale.unsettled and task.retry == stale.retry:
        task.settle(key, record.now)
    if key not in task.unsettled:
        task.leave(effect, record.now)
    with suppress(Outdated):
        return not (task.unsaved and ledger.plans.amend(record, [Amendment(task, before, None)]))
    return False
