"""What a plan waits for, and how that is said."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from executor.domain.errors import NotFound
from executor.domain.events import Millis
from executor.domain.plan.lifecycle import bake_ends_at, stopped_by_budget, unproved
from executor.domain.states import PlanStatus, TaskStatus
from executor.domain.task import plan_id_of
from executor.domain.view import clock, moment
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import Partition, PlanRecord
from executor.ledger.queue_state import QueueState
from executor.ledger.scan import next_chunk

NO_WORKER = "no worker is running"

_HOLDERS_SAMPLED = 20
_HOLDERS_READ = 200
_QUEUES_NAMED = 5


def is_quiet(record: PlanRecord) -> bool:
    """No stage is under way, and none is on its way to a worker."""
    return not record.tally.in_stage and not (record.in_flight and record.workers)


def is_stuck(ledger: Ledger, record: PlanRecord) -> bool:
    return bool(stuck_among(ledger, [record]))


def stuck_among(ledger: Ledger, records: Iterable[PlanRecord]) -> set[str]:
    """The plans in which all that is left waits for paused Tasks: its own, or those that hold its tenants."""
    stuck, blocked = set[str](), list[str]()
    for record in records:
        plan = record.plan
        if plan.status.ended or record.in_flight or record.startable or record.batch:
            continue
        if next_chunk(ledger, record) if plan.directive else stopped_by_budget(plan, record.tally):
            continue
        if record.at(QueueState.BLOCKED):
            blocked.append(plan.id)
        elif record.tally.held(range(plan.opened)):
            stuck.add(plan.id)
    return stuck | ledger.tasks.blocked_by_paused(blocked)


def unserved(ledger: Ledger, record: PlanRecord) -> list[str]:
    undoing = TaskStatus.ROLLING_BACK in record.counts
    idle = [
        partition
        for partition in record.partitions
        if not partition.workers and (undoing or not partition.undo)
    ]
    if not idle or record.plan.status.ended:
        return []
    needed = {
        partition.queue
        for partition in idle
        if partition.startable or partition.runnable or partition.queue_name in record.confirming
    }
    if record.at(QueueState.SENT, QueueState.LEASED, QueueState.WAITING):
        holders = ledger.tasks.read(ledger.tasks.holding(record.plan.id, record.plan.total, _HOLDERS_READ))
        partitions = {(it.task.queue, it.task.undo is not None) for it in holders if it.queue_state.has_slot}
        needed |= {
            partition.queue for partition in idle if (partition.queue_name, partition.undo) in partitions
        }
    return sorted(needed)


def no_worker(record: PlanRecord, queues: Sequence[str]) -> str:
    if not queues or (
        record.plan.queues == ("",) and not any(partition.workers for partition in record.partitions)
    ):
        return NO_WORKER
    more = f" and {len(queues) - _QUEUES_NAMED} more" * (len(queues) > _QUEUES_NAMED)
    return f"{NO_WORKER} on the queue{'s' * (len(queues) > 1)} {', '.join(queues[:_QUEUES_NAMED])}{more}"


def throttle(record: PlanRecord, partition: Partition) -> str | None:
    """Which of the plan's own limits holds back the lane's startable Tasks."""
    plan = record.plan
    if record.in_flight >= plan.max_concurrency:
        return f"a slot (max_concurrency {plan.max_concurrency})"
    if partition.crowded:
        caps = ", ".join(f"{name}: {cap}" for name, cap in plan.max_concurrency_per.items())
        return f"a slot in a full group (max_concurrency_per {caps})"
    return f"the rate ({plan.rate})" if record.paced and plan.rate and not partition.undo else None


def name_of(ledger: Ledger, plan_id: str) -> str:
    try:
        plan = ledger.plans.get(plan_id).plan
    except NotFound:
        return f"plan {plan_id}"
    return f"{'paused ' if plan.paused else ''}plan {plan.name} ({plan.id})"


def baking_until(record: PlanRecord) -> Millis | None:
    due = bake_ends_at(record.plan, record.tally, record.last_end)
    return due if due and due > record.now else None


def rivals_of(ledger: Ledger, record: PlanRecord) -> list[str]:
    if not record.at(QueueState.BLOCKED):
        return []
    sample = islice(ledger.tasks.blocked(record.plan.id), _HOLDERS_SAMPLED)
    return sorted({plan_id_of(task.holder) for task in sample if task.holder})


def waits_of(ledger: Ledger, record: PlanRecord, rivals: list[str], queues: list[str]) -> Iterator[str]:
    plan, undoing = record.plan, record.counts[TaskStatus.ROLLING_BACK]
    if record.batch:
        yield f"a {record.batch.request.action} to reach the rest of its tenants"
    errors = [f" ({look.error})" for look in record.confirmations.values() if look.error]
    if errors or (record.confirming and not plan.stands_still):
        yield f"its named connections to confirm its writes{''.join(errors[:1])}"
    if plan.status.ended:
        return
    yield from waits_of_the_whole(record)
    yield from overdue_steps(record)
    moving = bool(plan.directive or undoing or (plan.goes_forward and not plan.awaiting))
    if moving and (blocked := record.at(QueueState.BLOCKED)):
        names = ", ".join(name_of(ledger, rival) for rival in rivals[:3]) or "another plan"
        yield f"{blocked:,} for tenants held by {names}"
    if not record.workers:
        if record.tally.in_stage or (
            moving and (record.in_flight or record.startable or not record.at(QueueState.HELD))
        ):
            yield no_worker(record, queues)
        return
    if queues:
        yield no_worker(record, queues)
    for (queue_state, why), number in record.queue_states.items():
        if queue_state is QueueState.WAITING:
            yield f"{number:,} for {why}"
    if not moving:
        return
    held_back: Counter[str] = Counter()
    for partition in record.partitions:
        if partition.workers:
            held_back[throttle(record, partition) or "a free worker"] += partition.startable
    held_back["a free worker"] += record.at(QueueState.RUNNABLE, QueueState.SENT)
    for what, number in (+held_back).items():
        yield f"{number:,} for {what}"


def overdue_steps(record: PlanRecord) -> Iterator[str]:
    """A worker gives a reason for a Task that it has only once the step is past its time-out."""
    for (queue_state, step), number in record.queue_states.items():
        if queue_state is QueueState.LEASED and step:
            yield f"{number:,} for {overdue(step)}"


def overdue(step: str) -> str:
    return f"{step}, which is overdue (rollback --force or cancel --force goes on without it)"


def waits_of_the_whole(record: PlanRecord) -> Iterator[str]:
    plan = record.plan
    if plan.directive:
        if not plan.rolled_back:
            yield "it is being cancelled"
        elif busy := min(
            record.counts[TaskStatus.RUNNING], record.queue_states.get((QueueState.LEASED, ""), 0)
        ):
            yield f"{busy:,} for a step to end" + " (--terminate cuts it short)" * (
                not plan.directive.terminate
            )
        return
    if plan.status is PlanStatus.READY:
        yield "a person to start it"
    if plan.paused:
        yield "a person to resume it"
    if plan.awaiting:
        wave = plan.waves[plan.opened]
        why = plan.opened and unproved(plan, record.tally, plan.opened - 1)
        yield f"a person to approve wave {wave.name}" + f", as {why}" * bool(why)
    if until := baking_until(record):
        yield f"wave {plan.waves[plan.opened - 1].name} to bake until {clock(moment(until))}"
    if held := record.at(QueueState.HELD):
        yield f"{held:,} for a person to resume them by name"
