"""Describes Tasks, and says in words what each one waits for."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial

from executor.domain.errors import NotFound
from executor.domain.states import PlanStatus, StageStatus, TaskStatus
from executor.domain.task import Phase, Task, plan_id_of
from executor.domain.task.stages import stage_statuses
from executor.domain.view import moment
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.ledger.queue_state import QueueState
from executor.ledger.task_record import TaskRecord
from executor.status.blockers import name_of, no_worker, overdue, throttle
from executor.status.plans import shown_status
from executor.status.views import AttemptView, DeadLetterView, TaskView


def describe_tasks(ledger: Ledger, records: Iterable[TaskRecord]) -> Iterator[TaskView]:
    plan_name = cache(partial(name_of, ledger))
    for record, owner in _with_plans(ledger, records):
        task, plan, checkpoint = record.task, owner.plan, record.task.checkpoint
        stages = [stage.name for stage in ledger.plans.definition(task.plan_id).stages]
        pausing = (task.pause_asked or plan.paused) and task.status in (
            TaskStatus.RUNNING,
            TaskStatus.VALIDATING,
        )
        undone, statuses = task.status is TaskStatus.ROLLED_BACK, stage_statuses(task, stages)
        yield TaskView(
            id=task.id,
            plan_id=task.plan_id,
            plan_name=plan.name,
            tenant=task.tenant_id,
            wave=plan.waves[task.wave].name,
            queue=owner.partition(task.queue, undo=False).queue,
            status=shown_status(plan, task.status, task.wave, task.held),
            stages=stages,
            completed_stages=[name for name in stages if statuses[name] is StageStatus.COMPLETED],
            skipped_stages=list(checkpoint.skipped_stages) if checkpoint and not undone else [],
            stage_statuses=list(statuses.values()),
            skipped=task.skipped,
            superseded_by=task.superseded_by and plan_id_of(task.superseded_by),
            current_stage=_current_stage(task, stages),
            has_checkpoint=bool(
                checkpoint and task.stage and not undone and checkpoint.saved_at > owner.stale_at
            ),
            pause_requested=pausing or (task.pause_asked and not task.held),
            waiting_for=_waits(record, owner, plan_name),
            not_undone=task.not_undone,
            failure=task.latest_failure,
            dropped=task.dropped,
            reason=task.reason
            or (task.request and task.request.reason)
            or (task.undo and task.undo.request.reason),
            created_at=moment(task.created_at),
            updated_at=moment(task.updated_at),
        )


def describe_dead_letters(ledger: Ledger, records: Iterable[TaskRecord]) -> Iterator[DeadLetterView]:
    for record, owner in _with_plans(ledger, records):
        task = record.task
        if task.dead and (failure := task.latest_failure):
            answers = [it.failure.response for it in task.history if it.failure.response]
            yield DeadLetterView(
                id=task.id,
                plan_id=task.plan_id,
                plan_name=owner.plan.name,
                tenant=task.tenant_id,
                status=task.status,
                type=failure.type,
                code=failure.code,
                message=failure.message,
                stage=failure.stage,
                attempts=task.attempts,
                history=[
                    AttemptView(at=moment(it.at), code=it.failure.code, message=it.failure.message)
                    for it in task.history
                ],
                last_response=answers[-1] if answers else None,
                original_failure=task.failure if task.undo else None,
                failed_at=moment(task.history[-1].at),
            )


def _with_plans(ledger: Ledger, records: Iterable[TaskRecord]) -> Iterator[tuple[TaskRecord, PlanRecord]]:
    plan_of = cache(ledger.plans.get)
    for record in records:
        with suppress(NotFound):  # A draft, or a plan that is being swept away.
            yield record, plan_of(record.task.plan_id)


def _current_stage(task: Task, stages: list[str]) -> str | None:
    if task.progress:
        return task.progress.stage
    if task.status.failed and task.latest_failure:
        return task.latest_failure.stage
    if task.begun and task.phase is Phase.STAGES:
        return stages[task.stage]
    return None


def _waits(record: TaskRecord, owner: PlanRecord, plan_name: Callable[[str], str]) -> str | None:
    task = record.task
    if record.queue_state is QueueState.ENDED:
        return None
    if record.queue_state is QueueState.LEASED and record.why:
        return overdue(record.why)
    if task.progress is None and not task.undo and (why := _why_it_may_not_start(task, owner)):
        return why
    if record.queue_state is QueueState.BLOCKED:
        return (
            f"the tenant, held by {plan_name(plan_id_of(record.holder)) if record.holder else 'another plan'}"
        )
    partition = owner.partition(task.queue, undo=task.undo is not None)
    if not partition.workers:
        asked = f" to carry out the {task.request.action}" if task.request else ""
        return no_worker(owner, [partition.queue]) + asked
    if task.request and task.stopping and not (task.watched and record.why):
        return f"its {'step' if task.must_stop else 'stage'} to end before the {task.request.action}"
    if record.queue_state is QueueState.READY and (limit := throttle(owner, partition)):
        return limit
    return {QueueState.LEASED: None, QueueState.WAITING: record.why}.get(record.queue_state, "a free worker")


def _why_it_may_not_start(task: Task, owner: PlanRecord) -> str | None:
    plan = owner.plan
    if plan.directive:
        return f"the plan's {plan.directive.action} to reach it"
    if task.held:
        return "a person to resume it"
    if plan.status is PlanStatus.READY or plan.paused:
        return f"a person to {'resume' if plan.paused else 'start'} the plan"
    if task.fresh and (over := plan.over_budget(owner.tally)):
        return f"the failure budget: {over}"
    if task.wave >= plan.opened:
        return f"wave {plan.waves[task.wave].name} to open"
    return None
