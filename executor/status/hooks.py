"""Describes a plan's `before`, `after` and `finally`."""

from collections.abc import Iterator

from executor.domain.hook import FROZEN, STEP_HOOKS, Hook
from executor.domain.plan.hooks import awaits_undo
from executor.domain.states import TaskStatus
from executor.domain.view import moment
from executor.ledger.blockers import BlockerKind
from executor.ledger.plan_record import PlanRecord
from executor.ledger.queue_state import QueueState
from executor.ledger.task_record import TaskRecord
from executor.status.views import BlockerView, HookView
from executor.status.wording import plan_blocker


def describe_hooks(record: PlanRecord) -> list[HookView]:
    return [_describe(record, hook) for hook in STEP_HOOKS if hook in record.plan.hooks.declared]


def hook_blockers(record: PlanRecord) -> Iterator[BlockerView]:
    for stored in record.hooks_at_work:
        task, detail = stored.task, ""
        if stored.why and stored not in thawed_hooks(record):
            overdue = stored.queue_state is QueueState.LEASED
            detail = f" ({stored.why} is overdue)" if overdue else f" (it waits for {stored.why})"
        what = "be undone" if task.undo else "end"
        yield plan_blocker(record.plan, BlockerKind.HOOK, detail=f"`{task.hook}` to {what}{detail}")


def thawed_hooks(record: PlanRecord) -> list[TaskRecord]:
    """Returns the hooks whose stored reason is a freeze that has ended. They need a worker to wake them."""
    if record.closures.freeze_of_plan(record.now):
        return []
    return [stored for stored in record.hooks_at_work if stored.why == FROZEN]


def _describe(record: PlanRecord, hook: Hook) -> HookView:
    if (stored := record.hooks.get(hook)) is None:
        return HookView(name=hook, status=TaskStatus.CREATED)
    task, plan = stored.task, record.plan
    kept = hook is not Hook.FINALLY and plan.status.ended and awaits_undo(plan, task) and not task.undo
    earlier = (run for run in plan.hooks.runs if run.hook is hook and run.task_id != task.id)
    left = [effect for run in earlier for effect in run.unsettled]
    left += [f"{hook}: it is kept until the rest is undone"] if kept else task.not_undone
    return HookView(
        name=hook,
        status=task.status,
        task_id=task.id,
        failure=task.latest_failure,
        not_undone=left,
        has_log=stored.has_log,
        updated_at=moment(task.updated_at),
    )
