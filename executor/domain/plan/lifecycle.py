"""What a plan does by itself: it opens its waves, enforces its failure budget, and ends."""

from executor.domain.events import EventType, Millis
from executor.domain.plan.state import Plan
from executor.domain.plan.tally import Tally, count_ended
from executor.domain.request import POLICY, Action, Request
from executor.domain.spec import OnFailure
from executor.domain.states import PlanStatus, TaskStatus


def advance_lifecycle(
    plan: Plan, tally: Tally, now: Millis, *, last_end: Millis = 0, idle: bool = False, confirmed: bool = True
) -> None:
    """Records whatever is due: a wave that opens or needs approval, a rollback, or the plan's end.

    `last_end` is when a Task last ended. Bakes count from then.

    `idle` says that no Task is in flight or queued for a tenant, and that any stop request has reached all
    Tasks.

    `confirmed` says that all writes on named connections are confirmed. A cancel does not wait for that, but
    without it the plan cannot end as COMPLETED.
    """
    unended = tally.unended(plan.all_waves)
    if plan.directive and not plan.status.ended:
        if idle and not unended:
            _end(plan, tally, now, may_complete=confirmed and _last_bake_is_over(plan, now, last_end))
    elif plan.status not in (PlanStatus.RUNNING, PlanStatus.PAUSED):
        return
    elif reason := _reason_to_roll_back(plan, tally):
        # Whoever paused the plan is looking into it, and expects nothing new to start.
        if not plan.paused:
            request = Request(Action.ROLLBACK, POLICY, now, reason)
            plan.record(EventType.PLAN_ROLLBACK_STARTED, now, **request.data)
    elif _only_last_bake_is_left(plan, tally):
        if not plan.paused and _last_bake_is_over(plan, now, last_end):
            _end(plan, tally, now)
    elif not unended or (idle and stopped_by_budget(plan, tally)):
        _end(plan, tally, now)
    else:
        while (due := bake_ends_at(plan, tally, last_end)) is not None and due <= now:
            _open_or_ask_approval(plan, tally, now)


def _reason_to_roll_back(plan: Plan, tally: Tally) -> str | None:
    """Returns the exceeded budget, in words, if `rollback_all` must undo the plan because of it."""
    if plan.on_failure is OnFailure.ROLLBACK_ALL and not plan.was_cancelled:
        return plan.over_budget(tally)
    return None


def stopped_by_budget(plan: Plan, tally: Tally) -> bool:
    """Tells whether the budget is exceeded, and every unfinished Task is one that may not start."""
    return tally.unended(plan.all_waves) == tally.fresh and plan.over_budget(tally) is not None


def bake_ends_at(plan: Plan, tally: Tally, last_end: Millis) -> Millis | None:
    """Returns when the next wave is due or the plan completes, or None if it waits for more than time."""
    if not plan.goes_forward or plan.awaiting:
        return None
    if plan.opened == len(plan.waves) and not _only_last_bake_is_left(plan, tally):
        return None
    if tally.unended(range(plan.opened)) or plan.over_budget(tally):
        return None
    if not plan.opened:
        return 0
    return last_end + round(plan.waves[plan.opened - 1].bake * 1000)


def _only_last_bake_is_left(plan: Plan, tally: Tally) -> bool:
    return plan.waves[-1].bake > 0 and tally.counts(plan.all_waves)[TaskStatus.COMPLETED] == plan.total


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
    if not plan.goes_forward or plan.over_budget(tally):
        return None
    if plan.opened < len(plan.waves) or plan.waves[-1].bake:
        return None
    speed = pace(plan, tally, now)
    return tally.unended(plan.all_waves) / speed if speed else None


def _open_or_ask_approval(plan: Plan, tally: Tally, now: Millis) -> None:
    index = plan.opened
    wave, reason = plan.waves[index], None
    if wave.approve:
        reason = "approve is set"
    elif index and tally.unended([index]):
        reason = unproved(plan, tally, index - 1)
    if reason and plan.approved != index:
        plan.record(EventType.PLAN_APPROVAL_REQUESTED, now, wave=wave.name, reason=reason)
    else:
        ended = count_ended(tally.counts(plan.all_waves))
        plan.record(EventType.PLAN_WAVE_OPENED, now, wave=wave.name, ended=ended)


def _end(plan: Plan, tally: Tally, now: Millis, *, may_complete: bool = True) -> None:
    counts = dict(tally.counts(plan.all_waves))
    completed = counts.get(TaskStatus.COMPLETED, 0)
    undo_failed = TaskStatus.ROLLBACK_FAILED in counts
    asked = plan.directive.data if plan.directive else {}
    # A cancelled plan runs again while a person retries or rolls back some of its Tasks.
    still_cancelled = plan.was_cancelled and TaskStatus.CANCELLED in counts and not undo_failed

    if plan.rolled_back and not undo_failed:
        plan.record(EventType.PLAN_ROLLED_BACK, now, counts=counts, **asked)
    elif completed == plan.total and may_complete:
        plan.record(EventType.PLAN_COMPLETED, now, counts=counts)
    elif not plan.rolled_back and (plan.directive or still_cancelled):
        plan.record(EventType.PLAN_CANCELLED, now, counts=counts, **asked)
    else:
        reason = "a rollback failed" if undo_failed else plan.over_budget(tally)
        status = PlanStatus.FAILED if reason or not completed else PlanStatus.PARTIAL_FAILED
        plan.record(EventType.PLAN_FAILED, now, counts=counts, status=status, reason=reason)
