"""Puts what was done to a plan into words."""

import heapq
from bisect import bisect_right
from collections.abc import Collection, Mapping
from typing import Any

from executor.domain.events import Event, EventType
from executor.domain.hook import Hook
from executor.domain.plan import Plan
from executor.domain.request import POLICY, Action
from executor.domain.states import PlanStatus, TaskStatus
from executor.domain.view import counted, moment
from executor.ledger.ledger import Ledger
from executor.reports.action_log import FLAGS, ActionLog, TaskAction, request_key
from executor.reports.views import ActionView
from executor.status.counts import split_counts

_TENANTS_NAMED = 5
_SETTINGS = ("priority", "max_concurrency", "rate", "max_failures")
_OVERRIDES = {"override_freeze": "the freezes", "override_window": "the windows"}
_ENDINGS = {
    EventType.PLAN_COMPLETED: PlanStatus.COMPLETED,
    EventType.PLAN_CANCELLED: PlanStatus.CANCELLED,
    EventType.PLAN_ROLLED_BACK: PlanStatus.ROLLED_BACK,
    EventType.PLAN_FAILED: PlanStatus.FAILED,
}
# Each event's action, and its words. `{wave}` is "wave canary", or "the plan" if that lists no waves.
_PLAN_WORDS = {
    EventType.PLAN_CREATED: ("submit", "Submitted the plan"),
    EventType.PLAN_STARTED: ("start", "Started the plan"),
    EventType.PLAN_PAUSED: ("pause", "Paused the plan"),
    EventType.PLAN_RESUMED: ("resume", "Resumed the plan"),
    EventType.PLAN_APPROVED: ("approve", "Approved {wave}"),
    EventType.PLAN_CANCEL_REQUESTED: ("cancel", "Cancelled the plan"),
    EventType.PLAN_ROLLBACK_STARTED: ("rollback", "Started the rollback of the plan"),
    EventType.PLAN_GATE_OVERRIDDEN: ("override", "Overrode the gates of {wave}"),
    EventType.PLAN_WAVE_OPENED: ("open_wave", "Opened {wave}"),
    EventType.PLAN_APPROVAL_REQUESTED: ("ask_approval", "Asked for approval of {wave}"),
    EventType.PLAN_GATE_HELD: ("gate_held", "Held {wave} at its gates"),
    EventType.PLAN_GATE_RELEASED: ("gate_released", "Let {wave} go on, as its gates were clear"),
    EventType.PLAN_GATE_FAILED: ("gate_failed", "Stopped {wave}, as a gate failed"),
}
# The words for an action that has taken effect on all its Tasks, and for one that has not.
_TASK_WORDS = {
    Action.PAUSE: ("Paused {}", "Asked to pause {}"),
    Action.RESUME: ("Resumed {}",) * 2,
    Action.CANCEL: ("Cancelled {}", "Asked to cancel {}"),
    Action.RETRY: ("Retried {}",) * 2,
    Action.ROLLBACK: ("Started the rollback of {}", "Asked to roll back {}"),
    Action.DROP: ("Marked {} as fixed by hand",) * 2,
}


def plan_events_to_tell(log: ActionLog) -> list[Event]:
    """Leaves out a reopening whose cause has an entry of its own."""
    updates = {request_key(event) for event in log.plan_events if event.type is EventType.PLAN_UPDATED}
    told = updates | {request for request, _ in log.task_actions}
    return [
        event
        for event in log.plan_events
        if event.type is not EventType.PLAN_REOPENED or request_key(event) not in told
    ]


def describe_plan_event(event: Event) -> list[ActionView]:
    """Returns the actions that the event stands for. Its data may lack what the caller may not see."""
    data = event.data
    wave = data.get("wave")

    def view(action: str, text: str, reason: str | None = data.get("reason")) -> ActionView:
        by = data.get("by", POLICY)
        return ActionView(at=moment(event.at), by=by, action=action, text=text, reason=reason, wave=wave)

    if event.type in _PLAN_WORDS:
        action, words = _PLAN_WORDS[event.type]
        text = words.format(wave=f"wave {wave}" if wave else "the plan")
        finding = f" ({data['finding']})" if data.get("finding") else ""
        return [view(action, text + finding + _flags([flag for flag in FLAGS if flag in data]))]
    if event.type in _ENDINGS:
        # The end of a cancel or a rollback repeats the request, which is told already.
        reason = None if "by" in data else data.get("reason")
        action, text = _ending(data.get("status", _ENDINGS[event.type]), data)
        return [ActionView(at=moment(event.at), by=POLICY, action=action, text=text, reason=reason)]
    match event.type:
        case EventType.PLAN_UPDATED:
            overrides = [
                view("override", f"Overrode {what}", data[name])
                for name, what in _OVERRIDES.items()
                if data.get(name)
            ]
            settings = ", ".join(f"{name} to {_value(data[name])}" for name in _SETTINGS if name in data)
            if settings:
                return [view("update", f"Set {settings}"), *overrides]
            return overrides or [view("update", "Updated the plan")]
        case EventType.PLAN_REOPENED:
            action = data["action"]
            return [view(action, "Retried the plan" if action == Action.RETRY else "Reopened the plan")]
        case EventType.PLAN_HOOK_STARTED if data["hook"] != Hook.GATES:
            return [view("hook", f"Started the {data['hook']} hook", None)]
        case EventType.PLAN_HOOK_ENDED if data["hook"] != Hook.GATES:
            return [view("hook", _hook_end(data["hook"], data["state"]))]
    return []


def describe_task_action(
    ledger: Ledger, plan: Plan, action: TaskAction, visible: Collection[int] | None
) -> ActionView | None:
    """`visible` has the positions that the caller may see, if that is not all of them."""
    positions = {at for at in action.reached if visible is None or at in visible}
    if not positions:
        return None
    first = heapq.nsmallest(_TENANTS_NAMED, positions)
    starts = [wave.start for wave in plan.waves]
    waves = {plan.waves[bisect_right(starts, at) - 1].name for at in (first[0], max(positions))}
    done, asked = _TASK_WORDS[action.action]
    words = done if positions.issubset(action.applied) else asked
    return ActionView(
        at=moment(action.at),
        by=action.by,
        action=action.action,
        text=words.format(counted(len(positions), "tenant")) + _flags(action.flags),
        reason=action.reason,
        wave=waves.pop() if len(waves) == 1 else None,
        tenants=[brief.tenant for brief in ledger.tasks.briefs(plan.id, first)],
        count=len(positions),
    )


def _ending(status: str, data: Mapping[str, Any]) -> tuple[str, str]:
    """A plan is FAILED or PARTIAL_FAILED even if nothing has failed, so its counts are told instead."""
    if status not in (PlanStatus.FAILED, PlanStatus.PARTIAL_FAILED):
        return "end", f"Ended the plan as {_in_words(status)}"
    counts = data.get("counts", {})
    ended = {name: counts[name] for name in TaskStatus if name.ended and counts.get(name)}
    split = split_counts(ended, data.get("skipped", 0), data.get("superseded", 0))
    told = [f"{count.number:,} {count.words}" for count in split]
    if unfinished := sum(number for name, number in counts.items() if not TaskStatus(name).ended):
        return "stop", "Stopped the plan: " + ", ".join([*told, f"{unfinished:,} still to go"])
    return "end", f"Ended the plan: {', '.join(told)}" if told else "Ended the plan without completing it"


def _in_words(status: str) -> str:
    return status.lower().replace("_", " ")


def _hook_end(hook: str, state: str) -> str:
    words = {"completed": "Completed the {} hook", "failed": "The {} hook failed"}
    return words.get(state, "Stopped the {} hook").format(hook)


def _value(value: Any) -> str:
    return "none" if value is None else str(value)


def _flags(flags: Collection[str]) -> str:
    return ", with " + " and ".join(f"--{flag.replace('_', '-')}" for flag in flags) if flags else ""
