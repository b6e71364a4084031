"""Describes plans and Tasks, and says in words what each one waits for."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import cache
from itertools import islice, takewhile

from executor.application.ports import Ports
from executor.application.records import Place, PlanRecord, TaskRecord
from executor.application.views import CauseView, PlanView, TaskView, moment
from executor.domain.errors import NotFound
from executor.domain.states import PlanStatus, TaskStatus
from executor.domain.task import plan_id_of

NO_WORKER = "no worker is running"
_HOLDERS_SAMPLED = 20


def describe_plan(ports: Ports, record: PlanRecord) -> PlanView:
    plan = record.plan
    stuck = plan.status is PlanStatus.RUNNING and _blocked_by_paused(ports, record)
    rivals = _rivals(ports, record)
    return PlanView(
        id=plan.id,
        name=plan.name,
        version=plan.change_version,
        status=plan.status,
        total=plan.total,
        counts={status: record.counts[status] for status in TaskStatus if record.counts.get(status)},
        waiting_for=None if plan.status.ended else "; ".join(_plan_waits(ports, record, rivals)) or None,
        needs_person=stuck or plan.status in (PlanStatus.READY, PlanStatus.PAUSED),
        blocked_by=rivals,
        in_flight=record.in_flight,
        max_concurrency=plan.max_concurrency,
        priority=plan.priority,
        failures=[CauseView(**asdict(cause)) for cause in record.causes],
        seconds_left=None if stuck or not record.workers else plan.seconds_left(record.counts, record.now),
        created_at=moment(plan.created_at),
        updated_at=moment(plan.updated_at),
        ended_at=moment(plan.ended_at) if plan.ended_at else None,
    )


def is_quiet(record: PlanRecord) -> bool:
    """No stage is under way, and none is on its way to a worker."""
    return not record.in_stage and not (record.in_flight and record.workers)


def _rivals(ports: Ports, record: PlanRecord) -> list[str]:
    if not record.at(Place.BLOCKED):
        return []
    sample = islice(ports.tasks.blocked(record.plan.id), _HOLDERS_SAMPLED)
    return sorted({plan_id_of(task.holder) for task in sample if task.holder})


def _plan_waits(ports: Ports, record: PlanRecord, rivals: list[str]) -> Iterator[str]:
    paused = record.plan.status is PlanStatus.PAUSED
    if paused:
        yield "a person to resume it"
    elif blocked := record.at(Place.BLOCKED):
        names = ", ".join(_name(ports, rival) for rival in rivals[:3]) or "another plan"
        yield f"{blocked:,} for tenants held by {names}"
    if not record.workers and (not paused or record.in_stage):
        yield NO_WORKER
        return
    for (place, why), number in record.places.items():
        if place is Place.WAITING:
            yield f"{number:,} for {why}"
    if paused:
        return
    full = record.in_flight >= record.plan.max_concurrency
    if full and (ready := record.at(Place.READY)):
        yield f"{ready:,} for a slot (max_concurrency {record.plan.max_concurrency})"
    if queued := record.at(Place.RUNNABLE, Place.SENT, *([] if full else [Place.READY])):
        yield f"{queued:,} for a free worker"


def _blocked_by_paused(ports: Ports, record: PlanRecord) -> bool:
    if record.in_flight or record.at(Place.READY) or not record.at(Place.BLOCKED):
        return False
    is_paused = cache(lambda plan_id: ports.plans.get(plan_id).plan.status is PlanStatus.PAUSED)
    holders = (blocked.holder or "" for blocked in ports.tasks.blocked(record.plan.id))
    paused = takewhile(
        lambda holder: holder.task.status is TaskStatus.PAUSED and is_paused(holder.task.plan_id),
        ports.tasks.read(holders),
    )
    return sum(1 for _ in paused) >= record.at(Place.BLOCKED)


def describe_tasks(ports: Ports, records: Iterable[TaskRecord], checkpoint_ttl: float) -> Iterator[TaskView]:
    plan_of, name_of = cache(ports.plans.get), cache(lambda plan_id: _name(ports, plan_id))
    for record in records:
        task = record.task
        try:
            owner = plan_of(task.plan_id)
        except NotFound:  # A draft, or a plan that is being swept away.
            continue
        stages = [stage.name for stage in ports.plans.change(task.plan_id).stages]
        ended_at, checkpoint = owner.plan.ended_at, task.checkpoint
        expired = ended_at is not None and owner.now >= ended_at + checkpoint_ttl * 1000
        holder = name_of(plan_id_of(record.holder)) if record.holder else "another plan"
        under_way = task.status not in (TaskStatus.PENDING, TaskStatus.COMPLETED, TaskStatus.CANCELLED)
        yield TaskView(
            id=task.id,
            plan_id=task.plan_id,
            plan_name=owner.plan.name,
            tenant=task.tenant_id,
            status=task.status,
            stages=stages,
            completed_stages=list(checkpoint.completed_stages) if checkpoint else [],
            skipped_stages=list(checkpoint.skipped_stages) if checkpoint else [],
            current_stage=stages[task.stage] if under_way else None,
            has_checkpoint=checkpoint is not None and not expired,
            pause_requested=owner.plan.status is PlanStatus.PAUSED and task.status is TaskStatus.RUNNING,
            waiting_for=_task_waits(record, owner, holder),
            failure=task.failure,
            reason=task.reason,
            created_at=moment(task.created_at),
            updated_at=moment(task.updated_at),
        )


def _task_waits(record: TaskRecord, owner: PlanRecord, holder: str) -> str | None:
    if record.place is Place.ENDED:
        return None
    if owner.plan.status is PlanStatus.PAUSED and record.task.progress is None:
        return "a person to resume the plan"
    if record.place is Place.BLOCKED:
        return f"the tenant, held by {holder}"
    if not owner.workers:
        return NO_WORKER
    if record.place is Place.READY and owner.in_flight >= owner.plan.max_concurrency:
        return f"a slot (max_concurrency {owner.plan.max_concurrency})"
    return {Place.LEASED: None, Place.WAITING: record.why}.get(record.place, "a free worker")


def _name(ports: Ports, plan_id: str) -> str:
    try:
        plan = ports.plans.get(plan_id).plan
    except NotFound:
        return f"plan {plan_id}"
    return f"{'paused ' if plan.status is PlanStatus.PAUSED else ''}plan {plan.name} ({plan.id})"
