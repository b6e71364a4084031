"""How a plan starts its hooks, learns what has become of them, and stops or undoes them."""

from dataclasses import replace

from executor.domain.events import EventType, Millis
from executor.domain.gates.look import Look, Verdict
from executor.domain.hook import Hook
from executor.domain.plan.hook_state import GateState, HookRun, RunState
from executor.domain.plan.state import Plan
from executor.domain.plan.tally import Tally
from executor.domain.request import POLICY, Action, Request
from executor.domain.states import TaskStatus
from executor.domain.task import Task, task_id

_STOPPED = "the plan has stopped"


def start(plan: Plan, hook: Hook, now: Millis, **data: object) -> None:
    """Starts a new run of the hook. The ledger creates its Task with this event."""
    plan.record(EventType.PLAN_HOOK_STARTED, now, hook=hook, task_id=task_id(plan.id, plan.size), **data)


def start_if_due(plan: Plan, hook: Hook, now: Millis) -> None:
    """Starts `before` or `after`, or lets any hook with steps go on after a `retry`."""
    if plan.hooks.state_of(hook) is not RunState.DUE or (plan.paused and not plan.directive):
        return
    if run := plan.hooks.latest(hook):
        plan.record(EventType.PLAN_HOOK_STARTED, now, hook=hook, task_id=run.task_id)
    else:
        start(plan, hook, now)


def note_outcomes(plan: Plan, tally: Tally, now: Millis) -> None:
    """Records what the hooks' Tasks have found or come to, since the plan last looked."""
    for hook, task in tally.hooks.items():
        run = plan.hooks.latest(hook)
        if run is None:
            continue
        # A completed Task fails after all, if a target has lost its write.
        lost = run.state is RunState.COMPLETED and task.failure and not plan.rolled_back
        if task.status.ended and (run.state is RunState.RUNNING or lost):
            _note_end(plan, tally, task, hook, now)
        elif task.look and run.state is RunState.RUNNING and not plan.directive:
            _note_look(plan, run, task.look, now)


def _note_end(plan: Plan, tally: Tally, task: Task, hook: Hook, now: Millis) -> None:
    if task.look and task.look.verdict is Verdict.FAILED:
        plan.record(EventType.PLAN_GATE_FAILED, now, wave=plan.waves[task.wave].name, reason=task.look.reason)
        return
    state, reason = _state_at_end(plan, tally, task), None
    if state is RunState.FAILED:
        failure = task.latest_failure
        reason = f"`{hook}` failed: {failure}" if failure else f"`{hook}` was cancelled"
    plan.record(EventType.PLAN_HOOK_ENDED, now, hook=hook, state=state, reason=reason)


def _state_at_end(plan: Plan, tally: Tally, task: Task) -> RunState:
    if task.status is TaskStatus.COMPLETED:
        return (
            RunState.DUE if task.look and _has_missed_a_tenant(plan, tally, task.look) else RunState.COMPLETED
        )
    if task.latest_failure or task.hook is Hook.FINALLY:
        return RunState.FAILED
    if plan.directive:
        return RunState.CANCELLED
    return RunState.DUE if task.reason == _STOPPED else RunState.FAILED


def _has_missed_a_tenant(plan: Plan, tally: Tally, look: Look) -> bool:
    """Tells whether a tenant has been retried since the look that passed the wave."""
    counts = tally.counts(range(plan.opened))
    going_forward = tally.unended(range(plan.opened)) - counts[TaskStatus.ROLLING_BACK]
    return not plan.directive and (going_forward > 0 or counts[TaskStatus.COMPLETED] > look.completed)


def _note_look(plan: Plan, run: HookRun, look: Look, now: Millis) -> None:
    stop, wave = plan.hooks.gate_stop, plan.waves[run.wave or 0].name
    wanted = {Verdict.BLIND: GateState.LOOKING, Verdict.HELD: GateState.HELD}.get(look.verdict)
    if look.verdict is Verdict.CLEAR and stop:
        plan.record(EventType.PLAN_GATE_RELEASED, now, wave=wave)
    elif wanted and plan.hooks.overridden != run.wave and (not stop or stop.state is not wanted):
        needs_person = wanted is GateState.HELD
        plan.record(EventType.PLAN_GATE_HELD, now, wave=wave, reason=look.reason, needs_person=needs_person)


def stop_requests(plan: Plan, tally: Tally, *, tenants_ended: bool) -> dict[Hook, Request]:
    """Returns the cancels and rollbacks that should reach the hooks' Tasks now. Each is safe to repeat.

    `tenants_ended` says that the plan's stop request has reached every tenant, and that all have ended.
    """
    requests, directive = dict[Hook, Request](), plan.directive
    for hook, task in {} if plan.status.ended else tally.hooks.items():
        if hook is Hook.GATES:
            if not task.status.ended and (directive or plan.stop_reason(tally)):
                requests[hook] = Request(Action.CANCEL, POLICY, task.created_at, _STOPPED, terminate=True)
        elif directive is None:
            continue
        elif hook is Hook.FINALLY:
            # `finally` runs however the plan was stopped, so only a later terminate is meant for it.
            if not task.status.ended and directive.terminate and directive.at > _started_at(task):
                requests[hook] = replace(directive, action=Action.CANCEL)
        elif plan.cancelling:
            if not task.status.ended and not task.undo:
                requests[hook] = directive
        elif awaits_undo(plan, task) and (hook is Hook.AFTER or _may_undo_before(plan, tally, tenants_ended)):
            requests[hook] = _undo_request(plan, directive)
    return requests


def _started_at(task: Task) -> Millis:
    return task.retry.at if task.retry else task.created_at


def _may_undo_before(plan: Plan, tally: Tally, tenants_ended: bool) -> bool:
    """`before` stays while anything that was built on it remains, unless a person has dropped that."""
    if plan.hooks.state_of(Hook.BEFORE) is RunState.RUNNING:
        return True
    after = tally.hooks.get(Hook.AFTER)
    after_remains = after and (awaits_undo(plan, after) or after.status is TaskStatus.ROLLBACK_FAILED)
    return tenants_ended and not tally.stuck and not after_remains


def awaits_undo(plan: Plan, task: Task | None) -> bool:
    """Tells whether the plan's rollback has yet to undo this hook, or to try its undo again."""
    if task is None or plan.directive is None or not plan.rolled_back:
        return False
    if not task.status.ended:
        return True
    if task.undo:
        return task.undo.failure is not None and task.undo.request != _undo_request(plan, plan.directive)
    return task.touched


def _undo_request(plan: Plan, rollback: Request) -> Request:
    """A `retry` of a rolled-back plan asks for the undos that have failed."""
    retry = plan.hooks.retry
    if retry is None or retry.at < rollback.at:
        return rollback
    return replace(retry, action=Action.ROLLBACK, from_start=False, in_bulk=False)


def undo_has_failed(plan: Plan, tally: Tally) -> bool:
    statuses = (task.status for task in tally.hooks.values())
    return plan.rolled_back and TaskStatus.ROLLBACK_FAILED in statuses


def are_at_work(tally: Tally) -> bool:
    return any(not task.status.ended for task in tally.hooks.values())


def failure_to_retry(plan: Plan, tally: Tally) -> bool:
    """Tells whether `retry` has a hook to go on with."""
    if plan.rolled_back:
        return undo_has_failed(plan, tally) or only_finally_to_retry(plan, tally)
    return plan.hooks.failure is not None


def only_finally_to_retry(plan: Plan, tally: Tally) -> bool:
    hooks = plan.hooks
    earlier = undo_has_failed(plan, tally)
    if not plan.rolled_back:
        earlier = hooks.failure_of(Hook.BEFORE, Hook.GATES, Hook.AFTER) is not None
    return bool(hooks.ending and hooks.failure_of(Hook.FINALLY)) and not earlier
