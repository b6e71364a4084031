"""Lists what a plan waits for, from the reasons that the ledger has stored."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from executor.domain.errors import NotFound
from executor.domain.events import Millis
from executor.domain.plan.lifecycle import bake_ends_at, unproved
from executor.domain.states import TaskStatus
from executor.domain.task import plan_id_of
from executor.ledger.blockers import BlockerKind
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.ledger.queue_state import QueueState
from executor.status.closures import Pending
from executor.status.gates import gate_blockers
from executor.status.hooks import hook_blockers
from executor.status.views import BlockerView
from executor.status.wording import plan_blocker
from executor.status.workers import missing_workers

_BLOCKED_TASKS_READ = 20
_RIVALS_NAMED = 3


def plan_blockers(
    ledger: Ledger, record: PlanRecord, rivals: Sequence[str], unserved: Sequence[str], pending: Pending
) -> Iterator[BlockerView]:
    """`rivals` hold tenants that this plan needs. `unserved` are its queues that have no worker."""
    plan = record.plan
    yield from _background_work(record)
    if plan.status.ended:
        return
    yield from plan_wide_blockers(record)
    yield from hook_blockers(record)
    yield from _stopped_fresh_tasks(record)
    yield from pending.blockers()
    yield from overdue_steps(record)
    if _wants_to_move(record) and (blocked := record.at(QueueState.BLOCKED)):
        names = ", ".join(name_of(ledger, rival) for rival in rivals[:_RIVALS_NAMED]) or "another plan"
        yield plan_blocker(plan, BlockerKind.TENANT_LOCK, blocked, detail=names)
    if _wants_to_move(record):
        yield from required_versions(record)

    if _lacks_workers(ledger, record, unserved):
        kind, detail = missing_workers(record, unserved, ledger.backlog.has_any_worker)
        yield plan_blocker(plan, kind, detail=detail)
    if not record.workers:
        return
    for why, number in record.reasons_in(QueueState.WAITING).items():
        yield plan_blocker(plan, BlockerKind.WAIT, number, detail=why)
    if _wants_to_move(record):
        yield from _delayed_starts(record, pending.stopped.total())


def plan_wide_blockers(record: PlanRecord) -> Iterator[BlockerView]:
    """Yields the waits for a stop request, a person or a bake.

    A caller with limits sees these too. So any count must come from `tally` or `queue_states`, which
    access/part.py narrows to that caller's Tasks.
    """
    plan = record.plan
    for limit in record.start_limits:
        if limit.kind is BlockerKind.STOP_REQUEST:
            yield from _stopping(record)
            return
        if limit.first_position is None and limit.kind not in (BlockerKind.HOOK, BlockerKind.GATE):
            yield plan_blocker(plan, limit.kind)
    yield from gate_blockers(record)
    if plan.awaiting:
        why = plan.opened and unproved(plan, record.tally, plan.opened - 1)
        detail = f"wave {plan.waves[plan.opened].name}{f', as {why}' if why else ''}"
        yield plan_blocker(plan, BlockerKind.APPROVAL, detail=detail)
    if until := baking_until(record):
        yield plan_blocker(plan, BlockerKind.BAKE, detail=f"{plan.waves[plan.opened - 1].name}", until=until)
    if held := record.at(QueueState.HELD):
        yield plan_blocker(plan, BlockerKind.HELD, held)


def overdue_steps(record: PlanRecord) -> Iterator[BlockerView]:
    """A leased Task has a reason only once its step is past its time-out. The reason is that step."""
    for step, number in record.reasons_in(QueueState.LEASED).items():
        if step:
            yield plan_blocker(record.plan, BlockerKind.OVERDUE_STEP, number, detail=step)


def required_versions(record: PlanRecord) -> Iterator[BlockerView]:
    """A sleeping Task has a reason of its own only if it waits for a required version."""
    for version, number in record.reasons_in(QueueState.ASLEEP).items():
        if version:
            yield plan_blocker(record.plan, BlockerKind.REQUIRES, number, detail=version)


def rivals_of(ledger: Ledger, record: PlanRecord) -> list[str]:
    """Returns the ids of some of the plans that hold tenants for which this one waits."""
    if not record.at(QueueState.BLOCKED):
        return []
    sample = islice(ledger.tasks.blocked(record.plan.id), _BLOCKED_TASKS_READ)
    return sorted({plan_id_of(task.holder) for task in sample if task.holder})


def name_of(ledger: Ledger, plan_id: str) -> str:
    try:
        plan = ledger.plans.get(plan_id).plan
    except NotFound:
        return f"plan {plan_id}"
    return f"{'paused ' if plan.paused else ''}plan {plan.name} ({plan.id})"


def baking_until(record: PlanRecord) -> Millis | None:
    due = bake_ends_at(record.plan, record.tally, record.last_end)
    return due if due and due > record.now else None


def _background_work(record: PlanRecord) -> Iterator[BlockerView]:
    """Yields the work that may go on even after the plan has ended."""
    plan = record.plan
    if record.batch:
        yield plan_blocker(plan, BlockerKind.BATCH, detail=record.batch.request.action)
    errors = [confirmation.error for confirmation in record.confirmations.values() if confirmation.error]
    if errors or (record.confirming and not plan.stands_still):
        yield plan_blocker(plan, BlockerKind.CONFIRMATION, detail=f" ({errors[0]})" if errors else "")


def _stopping(record: PlanRecord) -> Iterator[BlockerView]:
    plan = record.plan
    if not plan.rolled_back:
        yield plan_blocker(plan, BlockerKind.STOP_REQUEST)
        return
    # The status shows a rollback already, so only the forward steps that delay it are named.
    in_steps = min(record.counts[TaskStatus.RUNNING], record.reasons_in(QueueState.LEASED).get("", 0))
    if in_steps and plan.directive:
        hint = "" if plan.directive.terminate else " (--terminate cuts it short)"
        yield plan_blocker(plan, BlockerKind.RUNNING_STEP, in_steps, detail=hint)


def _stopped_fresh_tasks(record: PlanRecord) -> Iterator[BlockerView]:
    plan = record.plan
    for limit in record.start_limits:
        if limit.first_position is None or not limit.ready:
            continue
        detail = ""
        if limit.kind is BlockerKind.FAILURE_BUDGET:
            detail = plan.over_budget(record.tally) or ""
        elif limit.kind is BlockerKind.WAVE:
            closed = [wave.name or "" for wave in plan.waves[plan.opened :]]
            detail = f"{closed[0]} or a later one" if len(closed) > 1 else "".join(closed)
        yield plan_blocker(plan, limit.kind, limit.ready, detail=detail)


def _wants_to_move(record: PlanRecord) -> bool:
    """Tells whether the plan's Tasks would move if they had slots, tenants and workers."""
    plan = record.plan
    if plan.directive or record.counts[TaskStatus.ROLLING_BACK]:
        return True
    return plan.goes_forward and not plan.awaiting


def _lacks_workers(ledger: Ledger, record: PlanRecord, unserved: Sequence[str]) -> bool:
    if record.workers:
        return bool(unserved)
    # With no stage to run just now, as in a bake, a worker on any queue can advance the plan.
    if not unserved and ledger.backlog.has_any_worker():
        return False
    only_held_tasks_are_left = record.at(QueueState.HELD) and not (
        record.in_flight or record.startable or record.closures.asleep
    )
    return bool(record.tally.in_stage) or (_wants_to_move(record) and not only_held_tasks_are_left)


def _delayed_starts(record: PlanRecord, closed: int) -> Iterator[BlockerView]:
    """Yields the throttles of the partitions that have workers. Other Tasks wait for a free worker.

    `closed` is how many Tasks a window or a freeze stops.
    """
    counts = Counter[BlockerKind]()
    times: dict[BlockerKind, list[Millis]] = {}
    for partition in record.partitions:
        if not (partition.workers and partition.startable):
            continue
        throttle = partition.throttle
        counts[throttle.kind if throttle else BlockerKind.FREE_WORKER] += partition.startable
        if throttle and throttle.until:
            times.setdefault(throttle.kind, []).append(throttle.until)
    counts[BlockerKind.FREE_WORKER] += record.at(QueueState.RUNNABLE, QueueState.SENT)
    if all(limit.kind is BlockerKind.WAVE for limit in record.start_limits):
        _correct_for_sleep(counts, record.closures.asleep - closed)
    for kind, number in (+counts).items():
        yield plan_blocker(record.plan, kind, number, until=min(times.get(kind, []), default=None))


def _correct_for_sleep(counts: Counter[BlockerKind], to_wake: int) -> None:
    """Adds the Tasks that admission has yet to wake. A negative number stands for those to put to sleep."""
    for kind, number in counts.items():
        counts[kind] = max(number + to_wake, 0)
        to_wake = min(number + to_wake, 0)
