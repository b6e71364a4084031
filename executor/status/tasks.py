"""Describes Tasks, and says in words what each one waits for."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial

from executor.domain.errors import NotFound
from executor.domain.plan import Plan
from executor.domain.states import StageStatus, TaskStatus
from executor.domain.task import Phase, Task, plan_id_of
from executor.domain.task.stages import stage_statuses
from executor.domain.view import moment
from executor.ledger.connection import chunks
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.ledger.task_record import TaskRecord
from executor.status.plan_blockers import name_of
from executor.status.plans import shown_status
from executor.status.task_blockers import blocker_of
from executor.status.views import AttemptView, DeadLetterView, TaskView
from executor.versions.store import Versions

_LETTERS_AT_ONCE = 100


def describe_tasks(ledger: Ledger, records: Iterable[TaskRecord], *, limited: bool) -> Iterator[TaskView]:
    """With `limited`, the views tell nothing of the plans' other Tasks."""
    plan_name, has_any_worker = cache(partial(name_of, ledger)), cache(ledger.backlog.has_any_worker)
    for record, owner in _with_plans(ledger, records):
        task, plan, checkpoint = record.task, owner.plan, record.task.checkpoint
        stages = [stage.name for stage in ledger.plans.definition(task.plan_id).stages]
        pausing = (task.pause_asked or plan.paused) and task.status in (
            TaskStatus.RUNNING,
            TaskStatus.VALIDATING,
        )
        undone, statuses = task.status is TaskStatus.ROLLED_BACK, stage_statuses(task, stages)
        blocker = blocker_of(record, owner, plan_name, has_any_worker, limited=limited)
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
            blockers=[blocker] if blocker else [],
            waiting_for=blocker.text if blocker else None,
            not_undone=task.not_undone,
            failure=task.latest_failure,
            has_log=record.has_log,
            dropped=task.dropped,
            reason=task.reason
            or (task.request and task.request.reason)
            or (task.undo and task.undo.request.reason),
            created_at=moment(task.created_at),
            updated_at=moment(task.updated_at),
        )


def describe_dead_letters(ledger: Ledger, records: Iterable[TaskRecord]) -> Iterator[DeadLetterView]:
    for chunk in chunks(_with_plans(ledger, records), _LETTERS_AT_ONCE):
        plans = {owner.plan.id: owner.plan for _, owner in chunk}
        caught_up = {
            id
            for plan in plans.values()
            for id in caught_up_among(ledger, plan, [own.task for own, owner in chunk if owner.plan is plan])
        }
        yield from _describe_letters(chunk, caught_up)


def caught_up_among(ledger: Ledger, plan: Plan, tasks: Iterable[Task]) -> set[str]:
    """Returns the ids of the plan's failed Tasks whose tenants are current at its version all the same."""
    failed = {task.tenant_id: task.id for task in tasks if task.status.failed and not task.undo}
    records = Versions(ledger.tasks.connection).read(plan.name, failed)
    return {failed[tenant] for tenant, record in records if record.is_at(plan.change_version)}


def _describe_letters(
    records: Iterable[tuple[TaskRecord, PlanRecord]], caught_up: set[str]
) -> Iterator[DeadLetterView]:
    for record, owner in records:
        task = record.task
        if task.dead and (failure := task.latest_failure):
            answers = [attempt.failure.response for attempt in task.history if attempt.failure.response]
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
                    AttemptView(
                        at=moment(attempt.at), code=attempt.failure.code, message=attempt.failure.message
                    )
                    for attempt in task.history
                ],
                last_response=answers[-1] if answers else None,
                original_failure=task.failure if task.undo else None,
                failed_at=moment(task.history[-1].at),
                plan_version=owner.plan.change_version,
                caught_up=task.id in caught_up,
                has_log=record.has_log,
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
