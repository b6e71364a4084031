"""What a plan does by itself: it runs its hooks, opens its waves, enforces its budget, and ends."""

from executor.domain.events import EventType, Millis
from executor.domain.hook import Hook
from executor.domain.plan import hooks
from executor.domain.plan.hook_state import Ending, GateState, RunState
from executor.domain.plan.state import Plan
from executor.domain.plan.tally import Tally, count_ended
from executor.domain.request import POLICY, Action, Request
from executor.domain.spec import OnFailure
from executor.domain.states import PlanStatus, TaskStatus

UNDO_FAILED = "a rollback failed"


def advance_lifecycle(
    plan: Plan, tally: Tally, now: Millis, *, last_end: Millis = 0, idle: bool = False, confirmed: bool = True
) -> None:
    """Records whatever is due: a hook, a wave that opens or needs approval, a rollback, or the plan's end.

    `last_end` is when a Task last ended. Bakes count from then.

    `idle` says that no Task is in flight or queued for a tenant, and that any stop request has reached all
    Tasks.

    `confirmed` says that all writes on named connections are confirmed. A cancel does not wait for that, but
    without it the plan cannot end as COMPLETED.
    """
    if plan.status.ended or not (plan.directive or plan.status in (PlanStatus.RUNNING, PlanStatus.PAUSED)):
        return
    version, unended = plan.version, tally.unended(plan.all_waves)
    hooks.note_outcomes(plan, tally, now, last_end)
    if plan.version > version:
        return
    if ending := plan.hooks.ending:
        if idle:
            _end_after_finally(plan, tally, now, ending)
    elif plan.directive:
        if idle and not unended and not hooks.stop_requests(plan, tally, tenants_ended=True):
            _end(plan, tally, now, may_complete=confirmed and _last_bake_is_over(plan, now, last_end))
    elif reason := reason_to_roll_back(plan, tally):
        # Whoever paused the plan is looking into it, and expects nothing new to start.
        if not plan.paused:
            request = Request(Action.ROLLBACK, POLICY, now, reason)
            plan.record(EventType.PLAN_ROLLBACK_STARTED, now, **request.data)
    elif plan.stop_reason(tally):
        if not unended or (idle and is_stopped(plan, tally)):
            _end(plan, tally, now)
    else:
        _go_forward(plan, tally, now, last_end)


def _go_forward(plan: Plan, tally: Tally, now: Millis, last_end: Millis) -> None:
    unended = tally.unended(plan.all_waves)
    if plan.hooks.in_the_way and (unended or TaskStatus.COMPLETED in tally.counts(plan.all_waves)):
        if not hooks.are_at_work(tally):
            hooks.start_if_due(plan, Hook.BEFORE, now)
    elif plan.watch is RunState.DUE:
        hooks.start(plan, Hook.GATES, now, wave=plan.waves[plan.opened - 1].name)
    elif plan.watch is RunState.RUNNING:
        return
    elif _only_last_bake_is_left(plan, tally):
        if not plan.paused and _last_bake_is_over(plan, now, last_end):
            _end(plan, tally, now)
    elif not unended:
        _end(plan, tally, now)
    else:
        while _gates_have_passed(plan) and (due := bake_ends_at(plan, tally, last_end)) is not None:
            if due > now:
                break
            _open_or_ask_approval(plan, tally, now)


def _gates_have_passed(plan: Plan) -> bool:
    return plan.watch in (None, RunState.COMPLETED)


def reason_to_roll_back(plan: Plan, tally: Tally) -> str | None:
    """Returns the failed gate or the exceeded budget, in words, if `rollback_all` must undo the plan."""
    if plan.on_failure is OnFailure.ROLLBACK_ALL and not plan.was_cancelled:
        return plan.hooks.gate_reason(GateState.FAILED) or plan.over_budget(tally)
    return None


def is_stopped(plan: Plan, tally: Tally) -> bool:
    """Tells whether the plan has a reason to stop, and every unfinished Task is one that may not start."""
    unended, pending = tally.unended(plan.all_waves), tally.counts(plan.all_waves)[TaskStatus.PENDING]
    if plan.hooks.failure_of(Hook.BEFORE):
        return unended == pending + tally.held(plan.all_waves)
    # A retry starts despite the budget, but not despite the gates.
    none_may_start = unended == tally.fresh or (unended == pending and plan.hooks.gates_are_closed)
    return none_may_start and plan.stop_reason(tally) is not None


def watch_ends_at(plan: Plan, tally: Tally, last_end: Millis) -> Millis | None:
    """Returns when the latest open wave has baked, or None while an open wave has unfinished Tasks."""
    if tally.unended(range(plan.opened)):
        return None
    return last_end + round(plan.waves[plan.opened - 1].bake * 1000) if plan.opened else 0


def bake_ends_at(plan: Plan, tally: Tally, last_end: Millis) -> Millis | None:
    """Returns when the next wave is due or the plan completes, or None if it waits for more than time."""
    if not plan.goes_forward or plan.awaiting or plan.hooks.in_the_way or plan.stop_reason(tally):
        return None
    is_watched = plan.watch is RunState.RUNNING
    if plan.opened == len(plan.waves) and not (is_watched or _only_last_bake_is_left(plan, tally)):
        return None
    return watch_ends_at(plan, tally, last_end)


def _only_last_bake_is_left(plan: Plan, tally: Tally) -> bool:
    return plan.waves[-1].bake > 0 and hooks.all_completed(plan, tally)


def _last_bake_is_over(plan: Plan, now: Millis, last_end: Millis) -> bool:
    bake = plan.waves[-1].bake
    return not bake or now >= last_end + round(bake * 1000)


def unproved(plan: Plan, tally: Tally, index: int) -> str | None:
    """Returns why the wave has proved nothing, or None if one of its Tasks ran a stage and completed."""
    name, skipped = plan.waves[index].name, tally.skipped([index])
    if tally.counts([index])[TaskStatus.COMPLETED] > skipped:
        return None
    return f"wave {name} completed no Task that ran a stage" if skipped else f"wave {name} completed no Task"


def pace(plan: Plan, tally: Tally, now: Millis) -> float | None:
    """Returns how many Tasks have ended per second since the plan's pace was last reset."""
    ended = count_ended(tally.counts(plan.all_waves)) - plan.ended_by_then
    if not plan.running_since or ended <= 0:
        return None
    return ended * 1000 / max(now - plan.running_since, 1)


def seconds_left(plan: Plan, tally: Tally, now: Millis) -> float | None:
    """Estimates the time left at the current pace. Returns None while a wave or a bake is still to come."""
    if not plan.goes_forward or plan.stop_reason(tally) or plan.hooks.gate_stop:
        return None
    if plan.opened < len(plan.waves) or plan.waves[-1].bake:
        return None
    speed = pace(plan, tally, now)
    return tally.unended(plan.all_waves) / speed if speed else None


def _open_or_ask_approval(plan: Plan, tally: Tally, now: Millis) -> None:
    index = plan.opened
    wave, reason = plan.waves[index], None
    if wave.approve:
        reason = "the plan asks for approval of this wave"
    elif index and tally.unended([index]):
        reason = unproved(plan, tally, index - 1)
    if reason and plan.approved != index:
        plan.record(EventType.PLAN_APPROVAL_REQUESTED, now, wave=wave.name, reason=reason)
    else:
        ended = count_ended(tally.counts(plan.all_waves))
        plan.record(EventType.PLAN_WAVE_OPENED, now, wave=wave.name, ended=ended)
        # An override covers one wave, so the next one has to wait for evidence.
        if plan.watch and plan.hooks.overridden == index - 1:
            why = "the gates of the wave before were overridden"
            plan.record(EventType.PLAN_GATE_HELD, now, wave=wave.name, reason=why, needs_person=False)


def _end(plan: Plan, tally: Tally, now: Millis, *, may_complete: bool = True) -> None:
    """Ends the plan, or first starts the `after` or the `finally` that is due."""
    if hooks.are_at_work(tally):
        return
    may_complete = may_complete and hooks.all_completed(plan, tally) and not plan.stop_reason(tally)
    changed_all = may_complete and _gates_have_passed(plan) and not plan.hooks.in_the_way
    if changed_all and not plan.directive and plan.hooks.state_of(Hook.AFTER) is RunState.DUE:
        hooks.start_if_due(plan, Hook.AFTER, now)
        return
    ending = _ending(plan, tally, completed=changed_all and plan.hooks.has_completed(Hook.AFTER))
    # A plan that was never started has nothing to clean up.
    if Hook.FINALLY not in plan.hooks.declared or plan.running_since is None:
        _record_end(plan, tally, now, ending)
    elif plan.directive or not plan.paused:
        hooks.start(plan, Hook.FINALLY, now, status=ending.status, reason=ending.reason)


def _ending(plan: Plan, tally: Tally, *, completed: bool) -> Ending:
    counts = tally.counts(plan.all_waves)
    undo_failed = TaskStatus.ROLLBACK_FAILED in counts or hooks.undo_has_failed(plan, tally)
    if plan.rolled_back:
        return Ending(PlanStatus.FAILED, UNDO_FAILED) if undo_failed else Ending(PlanStatus.ROLLED_BACK)
    if completed:
        return Ending(PlanStatus.COMPLETED)
    # A cancelled plan runs again while a person retries or rolls back some of its Tasks.
    if plan.directive or (plan.was_cancelled and TaskStatus.CANCELLED in counts and not undo_failed):
        return Ending(PlanStatus.CANCELLED)
    reason = UNDO_FAILED if undo_failed else plan.stop_reason(tally) or plan.hooks.failure
    failed = reason or TaskStatus.COMPLETED not in counts
    return Ending(PlanStatus.FAILED if failed else PlanStatus.PARTIAL_FAILED, reason)


def _end_after_finally(plan: Plan, tally: Tally, now: Millis, ending: Ending) -> None:
    if plan.hooks.has_completed(Hook.FINALLY):
        _record_end(plan, tally, now, ending)
    elif failure := plan.hooks.failure_of(Hook.FINALLY):
        reason = f"{ending.reason}; {failure}" if ending.reason else failure
        _record_end(plan, tally, now, Ending(PlanStatus.FAILED, reason))
    else:
        hooks.start_if_due(plan, Hook.FINALLY, now)


def _record_end(plan: Plan, tally: Tally, now: Millis, ending: Ending) -> None:
    counts = dict(tally.counts(plan.all_waves))
    asked = plan.directive.data if plan.directive else {}
    match ending.status:
        case PlanStatus.ROLLED_BACK:
            plan.record(EventType.PLAN_ROLLED_BACK, now, counts=counts, **asked)
        case PlanStatus.COMPLETED:
            plan.record(EventType.PLAN_COMPLETED, now, counts=counts)
        case PlanStatus.CANCELLED:
            plan.record(EventType.PLAN_CANCELLED, now, counts=counts, **asked)
        case _:
            how = {"status": ending.status, "reason": ending.reason}
            cancel = {"cancel": asked} if plan.cancelling else {}
            among = {"skipped": tally.skipped(plan.all_waves), "superseded": tally.superseded}
            apart = {name: number for name, number in among.items() if number}
            plan.record(EventType.PLAN_FAILED, now, counts=counts, **apart, **how, **cancel)
