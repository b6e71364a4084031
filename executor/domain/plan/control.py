"""Actions on a whole plan. A repeat records nothing, and an action that is not allowed raises Refused."""

from collections.abc import Mapping
from typing import NoReturn

from executor.domain.errors import Refused
from executor.domain.events import EventType
from executor.domain.hook import Hook
from executor.domain.plan import hooks
from executor.domain.plan.hook_state import RunState
from executor.domain.plan.state import Plan
from executor.domain.plan.tally import Tally, count_ended
from executor.domain.request import Action, Request
from executor.domain.states import PLAN_TRANSITIONS, PlanStatus, TaskStatus

_STARTED = (PlanStatus.RUNNING, PlanStatus.PAUSED)


def allowed(plan: Plan, tally: Tally) -> list[Action]:
    """Returns the actions that would change something now."""
    moves = PLAN_TRANSITIONS[plan.status]
    live = plan.status in _STARTED and not plan.directive
    undo_failed = TaskStatus.ROLLBACK_FAILED in tally.counts(plan.all_waves)
    undo_failed = undo_failed or hooks.undo_has_failed(plan, tally)
    work_to_retry = (tally.to_retry > 0 and not plan.rolled_back) or hooks.failure_to_retry(plan, tally)
    possible = {
        Action.START: plan.status is PlanStatus.READY and not plan.cancelling,
        Action.APPROVE: live and (plan.awaiting or plan.held_by_gate is not None),
        Action.PAUSE: live and not plan.paused,
        Action.RESUME: live and plan.paused,
        Action.CANCEL: PlanStatus.CANCELLED in moves and not plan.cancelling,
        Action.RETRY: (undo_failed or work_to_retry) and not plan.cancelling,
        Action.ROLLBACK: PlanStatus.ROLLING_BACK in moves or (plan.rolled_back and undo_failed),
        Action.UPDATE: not plan.status.ended or plan.status in (PlanStatus.FAILED, PlanStatus.PARTIAL_FAILED),
    }
    return [action for action, can in possible.items() if can]


def touches(plan: Plan, tally: Tally) -> dict[Action, int]:
    """Returns how many tenants each allowed action would affect."""
    live = tally.unended(plan.all_waves) - tally.counts(plan.all_waves)[TaskStatus.ROLLING_BACK]
    free = live - tally.held(plan.all_waves)
    numbers = {
        Action.START: free,
        Action.APPROVE: live if plan.held_by_gate else tally.unended([plan.opened]),
        Action.PAUSE: free,
        Action.RESUME: free,
        Action.RETRY: tally.stuck if plan.rolled_back else tally.to_retry,
        Action.ROLLBACK: tally.to_undo + tally.stuck,
    }
    return {action: numbers.get(action, live) for action in allowed(plan, tally)}


def refuse(plan: Plan, tally: Tally, action: Action, detail: str = "") -> NoReturn:
    """Raises Refused, with the plan's state and the actions that it does allow."""
    state = f"{plan.status}"
    if plan.cancelling:
        state = "being cancelled"
    elif plan.awaiting:
        state += f" until wave {plan.waves[plan.opened].name} is approved"
    elif plan.held_by_gate:
        state += " at a gate"
    elif plan.status is PlanStatus.FAILED and plan.rolled_back:
        state += " in its rollback"
    others = ", ".join(other for other in allowed(plan, tally) if other is not action) or "nothing"
    raise Refused(f"Plan {plan.id} is {state}{detail}, so `{action}` does not apply. Allowed: {others}.")


def allow_for_tasks(plan: Plan, tally: Tally, action: Action) -> None:
    """Refuses an action that would let Tasks escape the plan's cancel or rollback.

    During a rollback, `retry` is allowed because it retries an undo that has failed.
    """
    matching = (Action.RETRY,) if plan.rolled_back else (Action.CANCEL,)
    if plan.directive and action not in (*matching, Action.ROLLBACK, Action.DROP):
        refuse(plan, tally, action)


def control(plan: Plan, tally: Tally, request: Request) -> None:
    """Starts, pauses, resumes, cancels or rolls back the plan."""
    action = request.action
    earlier = _under_way(plan, action)
    # `finally` starts after the earlier terminate, so it takes another one to stop it.
    stops_finally = request.terminate and plan.hooks.state_of(Hook.FINALLY) is RunState.RUNNING
    if action in allowed(plan, tally) or (earlier and (request.adds_to(earlier) or stops_finally)):
        baseline = _pace_baseline(plan, tally) if action in (Action.START, Action.RESUME) else {}
        plan.record(_EVENTS[action], request.at, **request.with_flags_of(earlier).data, **baseline)
    elif not _is_repeat(plan, action):
        refuse(plan, tally, action)


def _under_way(plan: Plan, action: Action) -> Request | None:
    """Returns the plan's stop request, if it is for this action and is still being carried out."""
    if plan.directive and plan.directive.action is action and not plan.status.ended:
        return plan.directive
    return None


def _is_repeat(plan: Plan, action: Action) -> bool:
    return {
        Action.START: plan.status in _STARTED and not plan.directive,
        Action.PAUSE: plan.paused and not plan.directive,
        Action.RESUME: plan.status is PlanStatus.RUNNING and not plan.directive,
        Action.CANCEL: plan.cancelling or plan.status is PlanStatus.CANCELLED,
        Action.ROLLBACK: plan.rolled_back,
    }[action]


def approve(plan: Plan, tally: Tally, request: Request, wave: int | None) -> None:
    """Approves the wave that waits, or overrides its gate. If `wave` gives an index, only that one counts."""
    if Action.APPROVE in allowed(plan, tally) and plan.held_by_gate:
        _override_gate(plan, request, wave)
    elif Action.APPROVE in allowed(plan, tally) and wave in (None, plan.opened):
        name = plan.waves[plan.opened].name
        plan.record(
            EventType.PLAN_APPROVED, request.at, wave=name, **request.data, **_pace_baseline(plan, tally)
        )
    elif plan.status.ended or plan.directive or (wave is None and _has_no_approval(plan)):
        refuse(plan, tally, Action.APPROVE)
    elif wave is not None and wave >= plan.opened and wave != plan.approved:
        way_on = "wait until the plan reaches it"
        if plan.awaiting:
            way_on = f"approve --wave {plan.waves[plan.opened].name}"
        raise Refused(f"Wave {plan.waves[wave].name} does not wait for approval yet. Allowed: {way_on}.")


def _has_no_approval(plan: Plan) -> bool:
    return plan.approved is None and plan.hooks.overridden is None


def _override_gate(plan: Plan, request: Request, wave: int | None) -> None:
    watched = plan.opened - 1
    name = plan.waves[watched].name
    if wave is not None and wave < watched:
        return
    if wave not in (None, watched):
        raise Refused(f"A gate holds wave {name}. Allowed: approve --wave {name} --reason.")
    if not (request.reason or "").strip():
        raise Refused(
            f"A gate holds the plan: {plan.held_by_gate}. Allowed: approve --reason, to override it."
        )
    plan.record(
        EventType.PLAN_GATE_OVERRIDDEN, request.at, wave=name, finding=plan.held_by_gate, **request.data
    )


def update(plan: Plan, tally: Tally, request: Request, values: Mapping[str, object]) -> None:
    if Action.UPDATE not in allowed(plan, tally):
        refuse(plan, tally, Action.UPDATE)
    if changed := {name: value for name, value in values.items() if value != getattr(plan, name)}:
        if "overridden_freezes" in changed:
            changed["override_freeze"] = values["override_freeze"]
        plan.record(EventType.PLAN_UPDATED, request.at, **changed, **request.data)
        # A plan that ended with unfinished Tasks was stopped by its budget, which may now be large enough.
        stopped = plan.status.ended or plan.hooks.ending
        if stopped and tally.unended(plan.all_waves) and not plan.stop_reason(tally):
            reopen(plan, tally, request)


def reopen(plan: Plan, tally: Tally, request: Request) -> None:
    """Notes that some of the plan's Tasks have work to do again, if the plan had moved on from them."""
    unwatched = request.action is Action.RETRY and plan.watch in (RunState.COMPLETED, RunState.CANCELLED)
    if plan.status.ended or plan.awaiting or plan.hooks.ending or unwatched:
        _record_reopened(plan, tally, request)


def retry_hooks(plan: Plan, tally: Tally, request: Request) -> None:
    """Has the hook that failed go on, or the gates look again."""
    if hooks.failure_to_retry(plan, tally) and not plan.cancelling:
        which = {"only_finally": True} if hooks.only_finally_to_retry(plan, tally) else {}
        _record_reopened(plan, tally, request, **which)


def reopen_at_finally(plan: Plan, tally: Tally, request: Request) -> None:
    """Lets a plan that has ended come to its end again, because its `finally` has failed after all."""
    if plan.status.ended:
        _record_reopened(plan, tally, request, only_finally=True)


def _record_reopened(plan: Plan, tally: Tally, request: Request, **data: bool) -> None:
    baseline = _pace_baseline(plan, tally)
    plan.record(
        EventType.PLAN_REOPENED, request.at, action=request.action, **request.data, **baseline, **data
    )


def _pace_baseline(plan: Plan, tally: Tally) -> dict[str, int]:
    """Returns the event data from which the plan's pace is measured anew."""
    return {"ended": count_ended(tally.counts(plan.all_waves))}


_EVENTS = {
    Action.START: EventType.PLAN_STARTED,
    Action.PAUSE: EventType.PLAN_PAUSED,
    Action.RESUME: EventType.PLAN_RESUMED,
    Action.CANCEL: EventType.PLAN_CANCEL_REQUESTED,
    Action.ROLLBACK: EventType.PLAN_ROLLBACK_STARTED,
}
