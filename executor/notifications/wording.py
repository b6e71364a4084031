"""Decides which topics an event belongs to, and puts it into words.

The lengths here keep a message within 2,000 characters, which is all that Discord takes.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from executor.domain.events import EventType
from executor.domain.failure import Failure
from executor.domain.gates.look import GateStatus
from executor.domain.plan.lifecycle import UNDO_FAILED
from executor.domain.request import POLICY, Action, Request
from executor.domain.states import TaskStatus
from executor.domain.view import clock, counted
from executor.events.views import EventView
from executor.notifications.facts import Facts
from executor.notifications.inert import inert
from executor.notifications.message import Message, Tone
from executor.notifications.stalls import STALLED
from executor.settings import Topic
from executor.status.counts import split_counts

_NAME, _REASON, _DETAIL = 60, 300, 180


class Outcome(NamedTuple):
    # It follows the plan's name in the title.
    words: str
    tone: Tone
    topics: set[Topic]


def outcome_of(facts: Facts) -> Outcome:
    event = facts.event
    match event.type:
        case EventType.PLAN_APPROVAL_REQUESTED:
            return Outcome(f"needs approval for {_wave(event)}", Tone.WARNING, {Topic.APPROVAL})
        case EventType.PLAN_GATE_HELD:
            return Outcome(f"needs approval: a gate holds {_wave(event)}", Tone.WARNING, {Topic.APPROVAL})
        case EventType.PLAN_COMPLETED:
            return Outcome("has completed", Tone.SUCCESS, {Topic.ENDED})
        case EventType.PLAN_CANCELLED if facts.was_stopped:
            return Outcome("was stopped, and then cancelled", Tone.FAILURE, {Topic.ENDED, Topic.STOPPED})
        case EventType.PLAN_CANCELLED:
            return Outcome("was cancelled", Tone.INFO, {Topic.ENDED})
    if rollback := facts.rollback:
        return _outcome_of_rollback(facts, rollback)
    if event.type == STALLED:
        return Outcome("was stopped, and has not ended", Tone.FAILURE, {Topic.STOPPED})
    return _outcome_of_failure(facts)


def _outcome_of_rollback(facts: Facts, rollback: Request) -> Outcome:
    by_policy = rollback.by == POLICY
    topics = {Topic.ROLLBACK, Topic.STOPPED} if by_policy else {Topic.ROLLBACK}
    if facts.event.type == STALLED:
        return Outcome("is stuck in its rollback", Tone.FAILURE if by_policy else Tone.WARNING, topics)
    topics.add(Topic.ENDED)
    if facts.event.type == EventType.PLAN_FAILED:
        # The reason names the undo first, and then `finally`.
        reason = facts.event.data["reason"] or UNDO_FAILED
        if reason != UNDO_FAILED:
            topics.add(Topic.STOPPED)
        if reason.startswith(UNDO_FAILED):
            return Outcome("has failed in its rollback", Tone.FAILURE, topics)
        return Outcome("was rolled back, but its 'finally' has failed", Tone.FAILURE, topics)
    words, tone = (
        ("was stopped and rolled back", Tone.FAILURE)
        if by_policy
        else ("was rolled back on request", Tone.INFO)
    )
    if facts.view and facts.view.leaves_effects:
        return Outcome(f"{words}, but effects remain", tone if by_policy else Tone.WARNING, topics)
    return Outcome(words, tone, topics)


def _outcome_of_failure(facts: Facts) -> Outcome:
    reason, request = facts.event.data.get("reason"), facts.tenants_request
    topics = {Topic.ENDED, Topic.STOPPED} if reason else {Topic.ENDED}
    if TaskStatus.ROLLBACK_FAILED in facts.counts:
        return Outcome("has ended, and a rollback has failed", Tone.FAILURE, topics | {Topic.ROLLBACK})
    has_failures = facts.failures or facts.last_failure or any(status.failed for status in facts.counts)
    undoes = request and request.action is Action.ROLLBACK
    if undoes:
        topics.add(Topic.ROLLBACK)
    # A request must not hide failures that nobody has been told of.
    if request and (facts.reopened or not (reason or has_failures)):
        done = "rolled back" if undoes else "cancelled"
        return Outcome(f"has ended, with tenants {done} on request", Tone.INFO, topics)
    if reason:
        return Outcome("was stopped" if facts.was_stopped else "has failed", Tone.FAILURE, topics)
    if has_failures:
        return Outcome("has ended with failures", Tone.FAILURE, topics)
    return Outcome("has ended, and not every tenant has the change", Tone.WARNING, topics)


def message_of(facts: Facts, outcome: Outcome) -> Message:
    plan = facts.plan
    name = (
        f"{inert(plan.name, _NAME)} {inert(plan.change_version, _NAME // 2)}" if plan else facts.event.plan_id
    )
    lines = [*_causes(facts), *_counts(facts), *_effects(facts), f"Time: {clock(facts.event.occurred_at)}"]
    return Message(title=f"Plan {name} {outcome.words}", tone=outcome.tone, lines=lines)


def message_of_gap(event: EventView) -> Message:
    """Words an EventsMissed."""
    lines = [
        f"{event.data['changes']:,} changes left the event feed before a worker had read them.",
        f"A plan may have stopped or ended before {clock(event.occurred_at)} without a message.",
    ]
    return Message(
        title="Messages may have been missed", tone=Tone.WARNING, lines=lines, command="executor plans"
    )


def _wave(event: EventView) -> str:
    return f"wave {inert(name, _NAME // 2)}" if (name := event.data.get("wave")) else "the plan"


def _causes(facts: Facts) -> Iterator[str]:
    event, rollback = facts.event, facts.rollback
    request = rollback or facts.cancel or facts.tenants_request
    # These two events repeat their request's reason.
    is_repeat = event.type in (EventType.PLAN_CANCELLED, EventType.PLAN_ROLLED_BACK)
    reason = None if is_repeat else event.data.get("reason")
    if request and request.by == POLICY:
        yield f"Cause: {inert(request.reason or '', _REASON)}"
    elif request:
        why = inert(request.reason or "no reason was given", _DETAIL)
        yield f"Asked by {inert(request.by, _NAME)}: {why}"
    if reason:
        yield f"Then: {inert(reason, _DETAIL)}" if rollback else f"Cause: {inert(reason, _REASON)}"
    gates = facts.view.gates if facts.view and event.type == EventType.PLAN_GATE_HELD else []
    if any(gate.status is GateStatus.NO_DATA for gate in gates):
        yield "It goes on by itself if the data comes back."
    if waiting_for := event.data.get("waiting_for"):
        yield f"Waiting: {inert(waiting_for, _DETAIL)}"
    yield from _failure(facts)


def _failure(facts: Facts) -> Iterator[str]:
    hooks = facts.view.hooks if facts.view else []
    stuck = next((hook for hook in hooks if hook.status is TaskStatus.ROLLBACK_FAILED), None)
    if stuck:
        yield f"The undo of '{stuck.name}' failed: {inert(str(stuck.failure), _DETAIL)}"
    elif facts.failures:
        cause = facts.failures[0]
        what = inert(f"{cause.count:,} x {cause.code} in stage {cause.stage}", _NAME)
        yield f"Commonest failure: {what}"
        yield f"For example, {inert(cause.tenant, _NAME)}: {inert(cause.message, _DETAIL)}"
    elif last := facts.last_failure:
        failure = Failure.read(last.data["failure"])
        yield f"Last failure, {inert(last.tenant or '', _NAME)}: {inert(str(failure), _DETAIL)}"


def _counts(facts: Facts) -> Iterator[str]:
    apart = (facts.view.skipped, facts.view.superseded) if facts.view else (0, 0)
    numbers = Counter[str]()
    for count in split_counts(facts.counts, *apart):
        unstarted = count.status in (TaskStatus.CREATED, TaskStatus.PENDING)
        numbers["not started" if unstarted else count.words] += count.number
    if numbers:
        yield f"Tenants: {', '.join(f'{number:,} {words}' for words, number in numbers.items())}"
    elif facts.plan:
        yield f"Tenants: {facts.plan.total:,} in all"


def _effects(facts: Facts) -> Iterator[str]:
    if view := facts.view:
        left = [counted(view.not_undone, "tenant")] if view.not_undone else []
        left += [f"'{hook.name}'" for hook in view.hooks if hook.not_undone]
        if left:
            yield f"Not undone: effects of {', '.join(left)}"
    elif facts.rollback:
        yield "Whether the rollback left effects could no longer be checked."
