"""Carries out, on the hooks' Tasks, what their plan has decided. domain/plan/hooks.py decides."""

from dataclasses import replace

from executor.domain.events import EventType, Millis
from executor.domain.gates.look import Verdict
from executor.domain.hook import NEXT_LOOK, RESUME, Hook
from executor.domain.plan import Plan
from executor.domain.plan.control import reopen
from executor.domain.plan.hooks import stop_requests
from executor.domain.plan.lifecycle import watch_ends_at
from executor.domain.request import POLICY, Action, Request
from executor.domain.task import Task
from executor.domain.task.control import Setting, control
from executor.engine.amend import amendment_of
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.ledger.queue_state import QueueState
from executor.ledger.scan import unfinished_scan
from executor.ledger.task_record import Amendment, TaskRecord


def pass_on_stop(ledger: Ledger, record: PlanRecord) -> bool:
    """Cancels or undoes the hooks for which that is due. Returns False if there are none."""
    plan, amendments = record.plan, []
    tenants_ended = not (unfinished_scan(record) or record.tally.unended(plan.all_waves))
    for hook, request in stop_requests(plan, record.tally, tenants_ended=tenants_ended).items():
        if amendment := _amended(record, record.hooks[hook], request):
            amendments.append(amendment)
            if amendment.restarts:
                reopen(plan, record.tally, request)
    if amendments:
        ledger.plans.amend(record, amendments, moves=record.moves if tenants_ended else None)
    return bool(amendments)


def save_with_hooks(ledger: Ledger, record: PlanRecord, moves: int | None) -> None:
    """Saves the plan, together with the Task of a hook that it has just started. Raises Outdated."""
    plan = record.plan
    started = next((event for event in plan.unsaved if event.type is EventType.PLAN_HOOK_STARTED), None)
    if started is None:
        ledger.plans.save(plan, moves)
        return
    hook, id = Hook(started.data["hook"]), started.data["task_id"]
    if (failed := record.hooks.get(hook)) and failed.task.id == id:
        retry = replace(plan.hooks.retry or Request(Action.RETRY, POLICY, record.now), in_bulk=False)
        amendment = _amended(record, failed, retry)
        ledger.plans.amend(record, [amendment] if amendment else [], moves=moves)
    else:
        ledger.plans.save(plan, moves, new_hook=_new_task(ledger, plan, hook, id, record.now))


def wake_hooks(ledger: Ledger, record: PlanRecord) -> None:
    """Cuts short the waits of hooks, if the plan has changed in a way that they were waiting for."""
    for stored in record.hooks.values():
        if stored.queue_state is QueueState.WAITING and (time := _due_at(record, stored)) is not None:
            ledger.tasks.wake(stored.task.id, stored.why, time)


def _due_at(record: PlanRecord, stored: TaskRecord) -> Millis | None:
    plan, look = record.plan, stored.task.look
    if stored.why == RESUME:
        return None if plan.paused and not plan.directive else record.now
    if stored.why != NEXT_LOOK:
        return None
    if look and look.verdict in (Verdict.BLIND, Verdict.HELD) and plan.hooks.overridden == stored.task.wave:
        return record.now
    end = watch_ends_at(plan, record.tally, record.last_end)
    return end if end is not None and (look is None or look.at < end) else None


def _new_task(ledger: Ledger, plan: Plan, hook: Hook, id: str, now: Millis) -> Task:
    """The Task goes to the usual queue if a tenant does, and otherwise to that of the first tenant."""
    queue = "" if "" in plan.queues else next(ledger.tasks.briefs(plan.id, [0])).queue_name
    ending, wave = plan.hooks.ending, plan.opened - 1 if hook is Hook.GATES else 0
    return Task.create_hook(id, hook, now, wave, queue, ending.status if ending else None)


def _amended(record: PlanRecord, before: TaskRecord, request: Request) -> Amendment | None:
    task = before.task.copy()
    # A hook's checkpoint never expires, because its outputs are kept for as long as its plan is.
    control(task, request, Setting(record.now, busy=before.busy, stale_at=-1))
    return amendment_of(before, task) if task.unsaved else None
