"""Describes a plan."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict

from executor.domain.plan import Plan
from executor.domain.plan.control import allowed, touches
from executor.domain.plan.hook_state import RunState
from executor.domain.states import PlanStatus, TaskStatus
from executor.domain.view import moment
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.status.closures import pending_of
from executor.status.gates import describe_gates
from executor.status.hooks import describe_hooks
from executor.status.plan_blockers import baking_until, plan_blockers, rivals_of
from executor.status.plan_state import state_of
from executor.status.stuck import is_stuck
from executor.status.views import CauseView, PlanView, WaveState, WaveView
from executor.status.wording import plan_waiting_for
from executor.status.workers import unserved


def describe_plan(ledger: Ledger, record: PlanRecord) -> PlanView:
    plan, tally = record.plan, record.tally
    stuck, rivals = is_stuck(ledger, record), rivals_of(ledger, record)
    queues, pending = unserved(ledger, record), pending_of(ledger, record)
    blockers = list(plan_blockers(ledger, record, rivals, queues, pending))
    waits_for_person = plan.status is PlanStatus.READY or plan.paused or plan.awaiting or plan.held_by_gate
    hooks, not_undone = describe_hooks(record), tally.not_undone(plan.all_waves)
    return PlanView(
        id=plan.id,
        name=plan.name,
        version=plan.change_version,
        status=plan.status,
        state=state_of(record),
        total=plan.total,
        counts=shown_counts(record, plan.all_waves),
        skipped=tally.skipped(plan.all_waves),
        superseded=tally.superseded,
        waves=[
            describe_wave(record, index) for index, wave in enumerate(plan.waves) if wave.name is not None
        ],
        hooks=hooks,
        gates=describe_gates(ledger, record),
        blockers=blockers,
        waiting_for=plan_waiting_for(blockers),
        needs_person=stuck
        or bool((waits_for_person or pending.needs_person) and not (plan.directive or record.batch)),
        actions=allowed(plan, tally),
        touches=touches(plan, tally),
        rollback_begun=plan.rolled_back,
        blocked_by=rivals,
        held=tally.held(plan.all_waves),
        in_flight=record.in_flight,
        max_concurrency=plan.max_concurrency,
        max_concurrency_per=plan.max_concurrency_per,
        rate=plan.rate,
        max_failures=plan.max_failures,
        over_budget=plan.over_budget(tally),
        stopped_by=plan.hooks.failure,
        priority=plan.priority,
        submitter=plan.submitter,
        unserved=queues,
        failures=[CauseView(**asdict(cause)) for cause in record.causes],
        not_undone=not_undone,
        leaves_effects=bool(not_undone) or any(hook.not_undone for hook in hooks),
        beyond_undo=list(plan.beyond_undo),
        dropped=tally.dropped,
        seconds_left=None if stuck or not record.workers else pending.seconds_left,
        seconds_worked=plan.worked / 1000 if plan.status.ended and plan.worked is not None else None,
        windows=pending.windows,
        forecast=pending.forecast,
        override_freeze=plan.override_freeze,
        override_window=plan.override_window,
        created_at=moment(plan.created_at),
        updated_at=moment(plan.updated_at),
        ended_at=moment(plan.ended_at) if plan.ended_at else None,
    )


def describe_wave(record: PlanRecord, index: int) -> WaveView:
    plan, wave = record.plan, record.plan.waves[index]
    until = baking_until(record) if index == plan.opened - 1 else None
    if index >= plan.opened:
        state = WaveState.APPROVAL if plan.awaiting and index == plan.opened else WaveState.CLOSED
    elif record.tally.unended([index]):
        state = WaveState.STOPPED if plan.status.ended else WaveState.OPEN
    else:
        is_watched = index == plan.opened - 1 and plan.watch is RunState.RUNNING
        state = WaveState.BAKING if until or is_watched else WaveState.ENDED
    return WaveView(
        name=wave.name or "",
        state=state,
        total=wave.size,
        counts=shown_counts(record, [index]),
        skipped=record.tally.skipped([index]),
        not_undone=record.tally.not_undone([index]),
        failed=record.tally.failed(index),
        max_failures=plan.budgets.get(index),
        baking_until=moment(until) if until else None,
    )


def shown_status(plan: Plan, status: TaskStatus, wave: int, held: bool) -> TaskStatus:
    """Returns the status that people see.

    Opening a wave or resuming a plan writes only the plan, so its Tasks' stored statuses lag behind.
    """
    if status is TaskStatus.PENDING and wave >= plan.opened:
        return TaskStatus.CREATED
    if status is TaskStatus.PAUSED and plan.goes_forward and not held:
        return TaskStatus.RESUMING
    return status


def shown_counts(record: PlanRecord, waves: Iterable[int]) -> dict[TaskStatus, int]:
    shown: Counter[TaskStatus] = Counter()
    for wave in waves:
        held = Counter({TaskStatus.PAUSED: record.tally.held([wave])})
        shown += held
        for status, number in (record.tally.counts([wave]) - held).items():
            shown[shown_status(record.plan, status, wave, held=False)] += number
    return {status: shown[status] for status in TaskStatus if shown[status]}
