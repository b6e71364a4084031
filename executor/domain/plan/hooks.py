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


def note_outcomes(plan: Plan, tally: Tally, now: Millis, last_end: Millis) -> None:
    """Records what the hooks' Tasks have found or come to, since the plan last looked."""
    for hook, task in tally.hooks.items():
        run = plan.hooks.latest(hook)
        if run is None:
            continue
        # A completed Task fails after all, if a target has lost its write.
        lost = run.state is RunState.COMPLETED and task.status is TaskStatus.FAILED
        if task.status.ended and (run.state is RunState.RUNNING or lost):
            _note_end(plan, task, hook, _state_at_end(plan, tally, task, last_end), now)
        elif task.look and run.state is RunState.RUNNING and not plan.directive:
            _note_look(plan, run, task.look, now)


def _note_end(plan: Plan, task: Task, hook: Hook, state: RunState, now: Millis) -> None:
    if task.look and task.look.verdict is Verdict.FAILED:
        plan.record(EventType.PLAN_GATE_FAILED, now, wave=plan.waves[task.wave].name, reason=task.look.reason)
        return
    reason = None
    if state is RunState.FAILED:
        failure = task.latest_failure
        reason = f"`{hook}` failed: {failure}" if failure else f"`{hook}` was cancelled"
        reason += f" ({task.reason})" if task.superseded_by else ""
    unsettled = {"unsettled": task.may_still_act} if task.may_still_act and state is RunState.FAILED else {}
    plan.record(EventType.PLAN_HOOK_ENDED, now, hook=hook, state=state, reason=reason, **unsettled)


def _state_at_end(plan: Plan, tally: Tally, task: Task, last_end: Millis) -> RunState:
    if task.status is TaskStatus.COMPLETED:
        missed = task.look and _has_missed_a_tenant(plan, tally, task.look, last_end)
        return RunState.DUE if missed else RunState.COMPLETED
    if task.latest_failure or task.hook is Hook.FINALLY:
        return RunState.FAILED
    if plan.directive:
        return RunState.CANCELLED
    return RunState.DUE if task.reason == _STOPPED else RunState.FAILED


def _has_missed_a_tenant(plan: Plan, tally: Tally, look: Look, last_end: Millis) -> bool:
    """Tells whether a tenant has been retried since the look that passed the wave."""
    counts = tally.counts(range(plan.opened))
    going_forward = tally.unended(range(plan.opened)) - counts[TaskStatus.ROLLING_BACK]
    # The count alone misses a tenant that was rolled back and redone while the look was under way.
    has_ended_since = counts[TaskStatus.COMPLETED] > look.completed or any(
        last_end > finding.at for finding in look.new_findings
    )
    return not plan.directive and (going_forward > 0 or has_ended_since)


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
    if plan.status.ended:
        return {}
    requests = {hook: _stop_request(plan, tally, task, tenants_ended) for hook, task in tally.hooks.items()}
    return {hook: request for hook, request in requests.items() if request}


def _stop_request(plan: Plan, tally: Tally, task: Task, tenants_ended: bool) -> Request | None:
    directive, unfinished = plan.directive, not task.status.ended
    by_policy = Request(Action.CANCEL, POLICY, task.created_at, _STOPPED, terminate=True)
    if task.hook is Hook.GATES:
        return by_policy if unfinished and (directive or plan.stop_reason(tally)) else None
    if directive is None:
        is_early = (
            task.hook is Hook.AFTER and task.status is TaskStatus.PENDING and not all_completed(plan, tally)
        )
        return by_policy if is_early else None
    if task.hook is Hook.FINALLY:
        # `finally` runs however the plan was stopped. Only a later terminate or rollback is meant for it.
        terminate = directive.terminate and directive.at > _started_at(task)
        cancel = replace(
            directive, action=Action.CANCEL, terminate=terminate, force=terminate and directive.force
        )
        return cancel if unfinished and (terminate or _finally_is_outdated(plan, tally)) else None
    if plan.cancelling:
        return directive if unfinished and not task.undo else None
    if not awaits_undo(plan, task) or _finally_is_outdated(plan, tally):
        return None
    is_next = task.hook is Hook.AFTER or _may_undo_before(plan, tally, tenants_ended)
    return _undo_request(plan, directive) if is_next else None


def all_completed(plan: Plan, tally: Tally) -> bool:
    return tally.counts(plan.all_waves)[TaskStatus.COMPLETED] == plan.total


def delays_rollback(plan: Plan, tally: Tally) -> bool:
    """Tells whether a hook has to end, or to be undone, before the rollback reaches the tenants."""
    return _finally_is_outdated(plan, tally) or awaits_undo(plan, tally.hooks.get(Hook.AFTER))


def _finally_is_outdated(plan: Plan, tally: Tally) -> bool:
    """Tells whether `finally` is still at work on an ending that the plan's rollback has replaced."""
    task = tally.hooks.get(Hook.FINALLY)
    return plan.rolled_back and not plan.hooks.ending and task is not None and not task.status.ended


def _started_at(task: Task) -> Millis:
    return task.retry.at if task.retry else task.created_at


def _may_undo_before(plan: Plan, tally: Tally, tenants_ended: bool) -> bool:
    """`before` stays while anything that was built on it remains, unless a person has given that up."""
    if plan.hooks.state_of(Hook.BEFORE) is RunState.RUNNING:
        return True
    after, forced = tally.hooks.get(Hook.AFTER), plan.directive and plan.directive.force
    after_is_stuck = after and after.status is TaskStatus.ROLLBACK_FAILED and not forced
    return tenants_ended and not (tally.stuck or awaits_undo(plan, after) or after_is_stuck)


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
    only_after_is_left = all_completed(plan, tally) and not plan.hooks.has_completed(Hook.AFTER)
    return plan.hooks.failure is not None or (plan.status.ended and only_after_is_left)


def only_finally_to_retry(plan: Plan, tally: Tally) -> bool:
    hooks = plan.hooks
    earlier = undo_has_failed(plan, tally)
    if not plan.rolled_back:
        earlier = hooks.failure_of(Hook.BEFORE, Hook.GATES, Hook.AFTER) is not None
    return bool(hooks.ending and hooks.failure_of(Hook.FINALLY)) and not earlier
