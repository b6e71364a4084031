"""Works out all that would follow from an action, from a trial of it."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from executor.domain.hook import Hook
from executor.domain.plan import Plan, Tally
from executor.domain.plan import control as plans
from executor.domain.plan.hook_state import RunState
from executor.domain.plan.hooks import awaits_undo
from executor.domain.plan.lifecycle import reason_to_roll_back
from executor.domain.plan.outlook import Outlook, outlook
from executor.domain.request import Action, Request
from executor.domain.states import PlanStatus, TaskStatus
from executor.engine import actions
from executor.engine.dependents import dependents_of
from executor.engine.selection import Selection
from executor.engine.trial import Trial, count_going, try_out
from executor.ledger.ledger import Ledger
from executor.status.consequences import Consequences, Dependent, HookEffect, LaterChange
from executor.versions.record import VersionState
from executor.versions.store import Versions

_STOPS = (Action.PAUSE, Action.CANCEL, Action.ROLLBACK)


def consequences_of(
    ledger: Ledger,
    selection: Selection,
    request: Request,
    settings: Mapping[str, object] | None = None,
    *,
    leave_out: bool = False,
    sees_whole_plan: bool = True,
    within_limits: Callable[[list[Dependent]], list[Dependent]] = list,
) -> Consequences:
    """Returns what the request would do now. Raises Refused if no flag would make it allowed.

    `settings` are an update's. With `leave_out`, a named Task that refuses does not hold back the others,
    as in a redrive. Without `sees_whole_plan`, the result tells nothing of the plan's other Tasks.
    `within_limits` narrows the plans that wait for this one to what the caller may see.
    """
    action, all_or_none = request.action, selection.named and not leave_out
    trial = try_out(ledger, selection, request, settings or {}, all_or_none=all_or_none)
    effects = _of_selection(trial, all_or_none)
    if action is Action.DROP:
        effects = _with_partial_versions(effects, trial)
    elif sees_whole_plan:
        effects = _with_rest_of_plan(effects, trial)
    if (ends_waits := _count_ended_waits(effects, trial)) and (
        dependents := within_limits(dependents_of(ledger, trial.plan.id))
    ):
        effects = effects.model_copy(update={"dependents": dependents, "ends_waits": ends_waits})
    return effects.model_copy(update={"stamp": _stamp(effects, trial)})


def _of_selection(trial: Trial, all_or_none: bool) -> Consequences:
    old, plan, request = trial.before.plan, trial.plan, trial.request
    is_rollback = request.action is Action.ROLLBACK
    later = sorted(trial.later.items(), key=lambda item: -len(item[1]))
    return Consequences(
        action=request.action,
        plan_id=plan.id,
        plan_name=plan.name,
        whole=trial.selection.whole,
        force=request.force,
        terminate=request.terminate,
        applies=trial.applies,
        tenants=trial.tenants,
        undoing=trial.undoing,
        from_start=trial.from_start,
        cancelled=trial.cancelled,
        expired=trial.expired,
        left_out=trial.left_out,
        later_changes=[
            LaterChange(plan_id=plan_id, count=len(tenants), tenant=tenants[0], undo=undo)
            for (plan_id, undo), tenants in later
        ],
        all_or_none=all_or_none,
        overrides_gate=request.action is Action.APPROVE and old.held_by_gate is not None,
        is_running=not old.stands_still and old.status is not PlanStatus.READY,
        stays_paused=plan.paused and request.action not in (*_STOPS, Action.DROP),
        beyond_undo=list(plan.beyond_undo) if is_rollback else [],
        irreversible=trial.irreversible,
        irreversible_after=is_rollback and actions.is_past_irreversible_after(trial.ledger, trial.before),
        settings={
            name: (before, after)
            for name, before in _settings(old).items()
            if (after := _settings(plan)[name]) != before
        },
    )


def _settings(plan: Plan) -> dict[str, str]:
    names = ("priority", "max_concurrency", "rate", "max_failures", "override_freeze", "override_window")
    return {name: "none" if (value := getattr(plan, name)) is None else str(value) for name in names}


def _with_rest_of_plan(effects: Consequences, trial: Trial) -> Consequences:
    """Adds what the plan goes on to do because of the action, and would not have done without it."""
    old, plan, action = trial.before, trial.plan, trial.request.action
    tally = Tally(trial.counters, old.tally.hooks)
    without, ahead = outlook(old.plan, old.tally), outlook(plan, tally)
    if plan.goes_forward and (rolled_back_by := reason_to_roll_back(plan, old.tally)):
        plans.control(plan, tally, replace(trial.request, action=Action.ROLLBACK))
        hooks = dict(_hooks(trial, Outlook(), without))
        undone = {"rolled_back_by": rolled_back_by, "hooks": hooks, "beyond_undo": list(plan.beyond_undo)}
        return effects.model_copy(update=undone)
    gained = range(without.opened, ahead.opened)
    rest: dict[str, object] = {
        "starts": min(counted.counts(gained)[TaskStatus.PENDING] for counted in (old.tally, tally)),
        "waves": [plan.waves[index].name for index in gained if index >= old.plan.opened],
        "hooks": dict(_hooks(trial, ahead, without)),
    }
    if ahead.awaits is not None and ahead.awaits != without.awaits:
        rest["awaits"] = plan.waves[ahead.awaits].name
    if action in _STOPS:
        if not effects.whole and not old.plan.status.ended and not old.plan.directive:
            rest["others"] = max(count_going(old.tally, plan.all_waves) - _going_in_selection(trial), 0)
    elif tally.fresh and not plan.directive:
        rest["stopped_by"] = plan.stop_reason(tally)
    if action in (Action.START, Action.APPROVE) or rest["starts"]:
        rest["beyond_undo"] = list(plan.beyond_undo)
    return effects.model_copy(update=rest)


def _with_partial_versions(effects: Consequences, trial: Trial) -> Consequences:
    """Adds the tenants that the dropped Tasks have left half-way, which a drop does not change."""
    plan, tasks = trial.plan, {task.tenant_id: task for task in trial.dropped}
    partial = [
        tasks[tenant]
        for tenant, record in Versions(trial.ledger.tasks.connection).read(plan.name, tasks)
        if record.state is VersionState.PARTIAL and record.unfinished and record.unfinished.plan_id == plan.id
    ]
    if not partial:
        return effects
    version = None if any(task.undo for task in partial) else plan.change_version
    return effects.model_copy(
        update={
            "stay_partial": len(partial),
            "partial_tenant": partial[0].tenant_id,
            "partial_version": version,
        }
    )


def _count_ended_waits(effects: Consequences, trial: Trial) -> int:
    """Counts the unfinished tenants that the action sets going or stops. Other plans wait only for those."""
    if effects.rolled_back_by or (effects.fails_dependents and effects.whole):
        return count_going(trial.before.tally, trial.plan.all_waves)
    if effects.fails_dependents:
        return _going_in_selection(trial)
    if effects.action is Action.RESUME and not effects.stays_paused:
        return effects.starts + effects.tenants
    return 0 if effects.action is Action.PAUSE else effects.starts


def _going_in_selection(trial: Trial) -> int:
    if trial.selection.wave is not None:
        return count_going(trial.before.tally, [trial.selection.wave])
    return sum(
        not (brief.status.ended or brief.status is TaskStatus.ROLLING_BACK) for brief in trial.briefs()
    )


def _hooks(trial: Trial, ahead: Outlook, without: Outlook) -> Iterator[tuple[Hook, HookEffect]]:
    old, plan, hooks = trial.before.plan, trial.plan, trial.plan.hooks

    def run(hook: Hook) -> tuple[Hook, HookEffect]:
        return hook, HookEffect.RUNS_AGAIN if hooks.latest(hook) else HookEffect.RUNS

    if trial.selection.whole or not old.rolled_back:
        for hook in (Hook.AFTER, Hook.BEFORE):
            if awaits_undo(plan, trial.before.tally.hooks.get(hook)):
                yield hook, HookEffect.IS_UNDONE
    if ahead.goes_on and not without.goes_on and hooks.state_of(Hook.BEFORE) is RunState.DUE:
        yield run(Hook.BEFORE)
    if ahead.goes_on and plan.watch is RunState.DUE and old.watch is not RunState.DUE:
        yield run(Hook.GATES)
    if ahead.completes and not without.completes and hooks.state_of(Hook.AFTER) is RunState.DUE:
        yield run(Hook.AFTER)
    has_end_ahead = not plan.status.ended and plan.running_since is not None
    is_due = hooks.ending is None or hooks.state_of(Hook.FINALLY) is RunState.DUE
    only_holds_or_tunes = trial.request.action is Action.PAUSE or (
        trial.request.action is Action.UPDATE and ahead == without
    )
    if Hook.FINALLY in hooks.declared and has_end_ahead and is_due and not only_holds_or_tunes:
        yield run(Hook.FINALLY)


def _stamp(effects: Consequences, trial: Trial) -> str:
    """Leaves out whatever changes as a plan runs on, so that progress alone cannot make a stop fail."""
    plan, action = trial.before.plan, effects.action
    if action in (Action.PAUSE, Action.CANCEL):
        return stamp_of_stop(action, plan.id)
    state: list[object] = [action, plan.id, plan.rolled_back]
    bounds = [effects.starts, len(effects.waves), effects.rolled_back_by is not None, trial.answers]
    if action is not Action.ROLLBACK:
        bounds.append(len(effects.dependents))
    match action:
        case Action.APPROVE:
            state += [plan.opened, plan.held_by_gate]
        case Action.UPDATE:
            state += _settings(plan).values()
        case Action.RETRY:
            bounds += [trial.retriable, effects.changed_since]
        case Action.ROLLBACK:
            most = effects.tenants + trial.being_undone + (effects.cancelled if effects.is_running else 0)
            bounds += [most, effects.irreversible_after, effects.changed_since]
    return ".".join([_digest(state), *(str(int(bound)) for bound in bounds)])


def stamp_of_stop(action: Action, plan_id: str) -> str:
    """Returns the stamp of a pause or a cancel, which holds for as long as the action applies."""
    return _digest([action, plan_id])


def _digest(state: Sequence[object]) -> str:
    return hashlib.sha256(repr(list(map(str, state))).encode()).hexdigest()[:12]
