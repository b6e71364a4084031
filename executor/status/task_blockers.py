"""Answers "why is my Task not starting?", from the reasons that the ledger has stored.

The rules that give those reasons are in ledger/lua/admission/rules/.
"""

from collections.abc import Callable

from executor.domain.task import Task, plan_id_of
from executor.ledger.blockers import BlockerKind
from executor.ledger.plan_record import PlanRecord
from executor.ledger.queue_state import QueueState
from executor.ledger.task_record import TaskRecord
from executor.status.closures import closure_blocker
from executor.status.views import BlockerView
from executor.status.wording import task_blocker
from executor.status.workers import missing_workers

# For a caller with limits. The real numbers would tell of other tenants.
OVER_BUDGET = "more failed than max_failures allows"


def blocker_of(
    record: TaskRecord,
    owner: PlanRecord,
    plan_name: Callable[[str], str],
    has_any_worker: Callable[[], bool],
    *,
    limited: bool,
) -> BlockerView | None:
    """Returns the first thing that the Task waits for. `plan_name` describes another plan, given its id."""
    task, plan, queue_state = record.task, owner.plan, record.queue_state
    if queue_state is QueueState.ENDED:
        return None
    if queue_state is QueueState.LEASED and record.why:
        return task_blocker(plan, BlockerKind.OVERDUE_STEP, detail=record.why)
    if task.progress is None and not task.undo and (blocker := _before_its_next_stage(task, owner, limited)):
        return blocker
    if queue_state is QueueState.ASLEEP and record.why:
        return task_blocker(plan, BlockerKind.REQUIRES, detail=record.why)
    if queue_state is QueueState.BLOCKED:
        holder = plan_name(plan_id_of(record.holder)) if record.holder else "another plan"
        return task_blocker(plan, BlockerKind.TENANT_LOCK, detail=holder)

    partition = owner.partition(task.queue, undo=task.undo is not None)
    if not partition.workers:
        kind, queue = missing_workers(owner, [partition.queue], has_any_worker)
        purpose = f" to carry out the {task.request.action}" if task.request else ""
        return task_blocker(plan, kind, detail=queue + purpose)
    # The reason of a Task that waits for something which its step has sent says more than this would.
    if task.request and task.stopping and not (task.watched and record.why):
        detail = f"{'step' if task.must_stop else 'stage'} to end before the {task.request.action}"
        return task_blocker(plan, BlockerKind.RUNNING_STEP, detail=detail)
    if queue_state is QueueState.READY and (throttle := partition.throttle):
        return task_blocker(plan, throttle.kind, until=throttle.until)
    if queue_state is QueueState.WAITING:
        return task_blocker(plan, BlockerKind.WAIT, detail=record.why)
    if queue_state is QueueState.LEASED:
        return None
    return task_blocker(plan, BlockerKind.FREE_WORKER)


def _before_its_next_stage(task: Task, owner: PlanRecord, limited: bool) -> BlockerView | None:
    plan = owner.plan
    kind = next((limit.kind for limit in owner.start_limits if limit.stops(task)), None)
    if kind is BlockerKind.STOP_REQUEST and plan.directive:
        return task_blocker(plan, kind, detail=plan.directive.action)
    if task.held:
        return task_blocker(plan, BlockerKind.HELD)
    if kind is BlockerKind.FAILURE_BUDGET:
        over = OVER_BUDGET if limited else plan.over_budget(owner.tally)
        return task_blocker(plan, kind, detail=over or OVER_BUDGET)
    if kind is BlockerKind.HOOK:
        return task_blocker(plan, kind, detail=f"the plan's `{plan.hooks.in_the_way}` to complete")
    if kind is BlockerKind.GATE:
        return task_blocker(plan, kind, detail="the plan's gates to pass")
    if kind is BlockerKind.WAVE:
        return task_blocker(plan, kind, detail=plan.waves[task.wave].name or "")
    return task_blocker(plan, kind) if kind else closure_blocker(task, owner)
