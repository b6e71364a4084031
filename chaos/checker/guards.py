"""Checks hooks, gates, windows, freezes and notifications."""

from collections.abc import Iterator

from chaos.checker.history import TICK
from chaos.checker.verdict import Rule, Verdict
from chaos.evidence import Evidence, PlanRecord
from chaos.guards import ASLEEP, HARMFUL
from executor import EventView, PlanStatus, TaskStatus

_BEGINNINGS = ("TaskStarted", "TaskRollbackStarted")
_ENDINGS = ("TaskCompleted", "TaskFailed", "TaskCancelled", "TaskRolledBack", "TaskRollbackFailed")
_PLAN_ENDINGS = ("PlanCompleted", "PlanFailed", "PlanCancelled", "PlanRolledBack")


def check_guards(evidence: Evidence, verdict: Verdict) -> None:
    for plan in evidence.guarded:
        view = plan.view
        if not view.status.ended:
            verdict.fail(Rule.STUCK, f"plan {view.id} is {view.status}, waiting for: {view.waiting_for}")
            continue
        if not plan.replay.consistent:
            verdict.fail(Rule.REPLAY, f"plan {view.id} differs from its events")
        for fault in [*_faults_in_order(plan), *_faults_at_target(evidence, plan)]:
            verdict.fail(Rule.HOOK, f"in plan {view.id}, {fault}")
        _check_gates(plan, verdict)
        _check_starts(evidence, plan, verdict)
        if not any(view.id in message for message in evidence.messages):
            verdict.fail(Rule.NOTIFIED, f"plan {view.id} has ended, and nobody was told")
        verdict.seen["plans with hooks"] += 1


def _faults_in_order(plan: PlanRecord) -> Iterator[str]:
    """Follows the history, and yields each hook or tenant that began or ended out of turn."""
    hooks: dict[str | None, str] = {}
    # The latest beginning or ending of each tenant, and of each hook.
    tenants: dict[str, str] = {}
    latest: dict[str, str] = {}
    started = False
    for event in plan.events:
        if event.type == "TaskCreated" and "hook" in event.data:
            hooks[event.task_id] = event.data["hook"]
        started = started or event.type in ("PlanStarted", "PlanReopened")
        if event.type in _PLAN_ENDINGS and started and latest.pop("finally", None) not in _ENDINGS:
            yield f"{event.type} came without `finally`"
        if event.type not in (*_BEGINNINGS, *_ENDINGS):
            continue
        if event.tenant:
            tenants[event.tenant] = event.type
            if event.type == "TaskStarted" and latest.get("before") != "TaskCompleted":
                yield f"{event.tenant} started before `before` had completed"
            continue
        hook = hooks[event.task_id]
        latest[hook] = event.type
        remaining = {"TaskCompleted", *_BEGINNINGS}.intersection(tenants.values())
        if (hook, event.type) == ("before", "TaskRollbackStarted") and remaining:
            yield "`before` was undone while a tenant still had the change"


def _faults_at_target(evidence: Evidence, plan: PlanRecord) -> Iterator[str]:
    calls = [call for call in evidence.guard_calls if call.plan == plan.view.id]
    told, status = {call.what for call in calls}, plan.view.status
    retries = sum(event.type == "TaskRetryStarted" and not event.tenant for event in plan.events)
    for hook in ("before", "after"):
        if len({call.key for call in calls if call.what == hook}) > 1 + retries:
            yield f"`{hook}` ran twice"
        if status is PlanStatus.ROLLED_BACK and hook in told and f"undo {hook}" not in told:
            yield f"`{hook}` was not undone"
    if status is PlanStatus.COMPLETED and (missing := {"before", "after", "finally COMPLETED"} - told):
        yield f"the target never heard `{min(missing)}`"
    completed = {event.tenant for event in plan.events if event.type == "TaskCompleted" and event.tenant}
    if "after" in told and len(completed) < len(plan.tasks):
        yield "`after` ran although a tenant had not completed"


def _check_gates(plan: PlanRecord, verdict: Verdict) -> None:
    types, view = {event.type for event in plan.events}, plan.view
    harmful, failed = view.version == HARMFUL, "PlanGateFailed" in types
    if failed and not harmful:
        verdict.fail(Rule.GATE, f"a gate stopped the harmless plan {view.id}")
    if harmful and view.status is PlanStatus.COMPLETED and "PlanGateOverridden" not in types:
        verdict.fail(Rule.GATE, f"the harmful plan {view.id} is COMPLETED")
    verdict.seen["plans stopped by a gate"] += failed
    opened = sum(event.type == "PlanWaveOpened" for event in plan.events)
    verdict.seen["waves passed by a gate"] += opened > 1 and TaskStatus.COMPLETED in view.counts


def _check_starts(evidence: Evidence, plan: PlanRecord, verdict: Verdict) -> None:
    overridden = False
    for event in _starts_and_updates(plan):
        at = event.recorded_at.timestamp()
        if event.type == "PlanUpdated":
            verdict.seen["windows overridden"] += not overridden and "override_window" in event.data
            overridden = overridden or "override_window" in event.data
        elif str(event.tenant).endswith(ASLEEP) and not overridden:
            verdict.fail(Rule.TIME, f"Task {event.task_id} started outside its window")
        elif any(freeze.began < at < freeze.ended - TICK for freeze in evidence.freezes):
            verdict.fail(Rule.TIME, f"Task {event.task_id} started during a freeze, at {at:.3f}")


def _starts_and_updates(plan: PlanRecord) -> Iterator[EventView]:
    """A Task that goes on after a pause emits TaskStarted too, but that is no start."""
    waiting = set()
    for event in plan.events:
        if event.tenant and event.type in ("TaskCreated", "TaskRetryStarted"):
            waiting.add(event.tenant)
        elif event.type == "PlanUpdated" or (event.type == "TaskStarted" and event.tenant in waiting):
            waiting.discard(event.tenant or "")
            yield event
