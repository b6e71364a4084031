"""Reads what was true of a plan at one of its events."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile

from executor.domain.errors import Damaged, NewerFormat, NotFound
from executor.domain.events import EventType
from executor.domain.failure import SUPERSEDED
from executor.domain.hook import Hook
from executor.domain.plan import Plan
from executor.domain.request import POLICY, Action, Request
from executor.domain.states import TaskStatus
from executor.events.history import History
from executor.events.views import EventView
from executor.ledger.codec import PLAN
from executor.ledger.connection import Connection
from executor.ledger.fields import CANCELLED
from executor.ledger.ledger import Ledger
from executor.status.plans import describe_plan
from executor.status.views import CauseView, PlanView

UNREADABLE = (Damaged, NewerFormat, ValueError)
# How far back in a plan's history to look for a person's request.
_ENTRIES_SEARCHED = 500
_ASKED_FOR: dict[str, Action] = {
    EventType.TASK_ROLLED_BACK: Action.ROLLBACK,
    EventType.TASK_CANCELLED: Action.CANCEL,
}


@dataclass(frozen=True)
class Facts:
    event: EventView
    # The plan as it is now, for what never changes, such as its name. It is None once the plan has expired.
    plan: Plan | None = None
    # It is None if the plan has changed since the event, because it would then describe another moment.
    view: PlanView | None = None
    # A person's cancel or rollback of some tenants, if the plan has ended after one.
    tenants_request: Request | None = None
    # The plan had ended once before, and its failures until then have been announced.
    reopened: bool = False
    # The last TaskFailed before the event. It is looked up only if there is no view to give the causes.
    last_failure: EventView | None = None

    @property
    def failures(self) -> list[CauseView]:
        """The commonest is first."""
        causes = self.view.failures if self.view else []
        return [cause for cause in causes if cause.code not in (CANCELLED, SUPERSEDED)]

    @property
    def counts(self) -> dict[TaskStatus, int]:
        if self.view:
            return self.view.counts
        return {TaskStatus(status): number for status, number in self.event.data.get("counts", {}).items()}

    @property
    def was_stopped(self) -> bool:
        """Tells whether a budget, a gate or `before` is known to have stopped the plan."""
        if not (self.plan and self.view):
            return False
        return bool(self.view.over_budget or self.plan.hooks.failure_of(Hook.BEFORE, Hook.GATES))

    @property
    def cancel(self) -> Request | None:
        """The cancel of the whole plan that has led to this end."""
        data = self.event.data
        asked = data if self.event.type == EventType.PLAN_CANCELLED else data.get("cancel", {})
        return Request.read(Action.CANCEL, asked) if "by" in asked else None

    @property
    def rollback(self) -> Request | None:
        """The rollback of the whole plan, if it had begun by the time of the event."""
        if self.event.type == EventType.PLAN_ROLLED_BACK:
            return Request.read(Action.ROLLBACK, self.event.data)
        request = self.plan.directive if self.plan and self.plan.rolled_back else None
        is_current = self.plan and self.plan.version == self.event.sequence
        is_earlier = request and request.at < self.event.occurred_at.timestamp() * 1000
        return request if is_current or is_earlier else None


class FactFinder:
    def __init__(self, connection: Connection, ledger: Ledger, history: History) -> None:
        self._connection, self._ledger, self._history = connection, ledger, history

    def facts_of(self, event: EventView) -> Facts:
        """A plan that is gone or damaged gives fewer facts, and no error."""
        plan_id = event.plan_id or ""
        try:
            record = self._ledger.plans.get(plan_id)
            is_current = record.plan.version == event.sequence
            facts = Facts(event, record.plan, describe_plan(self._ledger, record) if is_current else None)
            return self._with_history(facts, record.plan) if event.type == EventType.PLAN_FAILED else facts
        except (NotFound, *UNREADABLE):
            return Facts(event, self._archived(plan_id))

    def _archived(self, plan_id: str) -> Plan | None:
        """An archived plan's last state stays in Redis until its retention ends."""
        with self._connection.redis() as client:
            state = client.hget(self._connection.key("plan", plan_id), "state")
        with suppress(*UNREADABLE):
            return PLAN.decode(state) if state else None
        return None

    def _with_history(self, facts: Facts, plan: Plan) -> Facts:
        hook_tasks = {run.task_id for run in plan.hooks.runs}
        history = list(self._history.before(facts.event, _ENTRIES_SEARCHED))
        # Whatever came before the plan was last reopened has been announced with an earlier end.
        recent = list(takewhile(lambda event: event.type != EventType.PLAN_REOPENED, history))
        events = [event for event in recent if event.task_id not in hook_tasks]
        failures = (event for event in events if event.type == EventType.TASK_FAILED)
        return replace(
            facts,
            tenants_request=None if facts.rollback else _tenants_request(facts, events),
            reopened=len(recent) < len(history),
            last_failure=None if facts.view else next(failures, None),
        )


def _tenants_request(facts: Facts, newest_first: list[EventView]) -> Request | None:
    """A plan ends as FAILED or PARTIAL_FAILED even if a person has only taken some tenants out of it."""
    later_causes: set[str] = {EventType.TASK_FAILED, EventType.PLAN_GATE_FAILED}
    # If something may have failed, a request explains the end only if the plan did no other work after it.
    if facts.failures or facts.event.data.get("reason") or not facts.view:
        later_causes.add(EventType.TASK_COMPLETED)
    for event in newest_first:
        if event.type in later_causes or (
            event.type == EventType.PLAN_HOOK_ENDED and event.data.get("reason")
        ):
            return None
        if event.type in _ASKED_FOR and event.data["by"] != POLICY:
            return Request.read(_ASKED_FOR[event.type], event.data)
    return None
