"""A worker that wakes from a freeze says so, if its custom step has run on into the Task's undo.

Another worker's repeat of the step had settled it, on the assumption that the first was dead.
"""

import logging
from contextlib import suppress

from executor.application.ports import Ports
from executor.application.records import Outdated
from executor.application.records.tasks import Amendment
from executor.application.step.types import StepTypes
from executor.domain.errors import ExecutorError
from executor.domain.spec import Change
from executor.domain.task import Phase, Task

log = logging.getLogger(__name__)


def report_late(ports: Ports, stale: Task, change: Change, types: StepTypes) -> None:
    """`stale` is the Task as this worker last had it."""
    if stale.phase is not Phase.STAGES or not stale.progress:
        return
    spec = change.stages[stale.stage].steps[stale.progress.step]
    if not types.of(spec).acts_by_users_code:
        return
    effect = f"{stale.progress.stage}: {types.describe(spec)} was still running when the undo began"
    try:
        while not _leave(ports, stale, effect):
            pass
    except ExecutorError as error:
        log.error("Task %s: %s, and that cannot be recorded. %s", stale.id, effect, error)


def _leave(ports: Ports, stale: Task, effect: str) -> bool:
    """False if the Task has moved meanwhile."""
    record = ports.plans.get(stale.plan_id)
    (before,) = ports.tasks.read([stale.id])
    task = before.task.copy()
    if stale.idempotency_key not in task.unsettled:
        task.leave(effect, record.now)
    with suppress(Outdated):
        return not (task.unsaved and ports.plans.amend(record, [Amendment(task, before, None)]))
    return False
