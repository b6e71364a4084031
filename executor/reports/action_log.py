"""Gathers what was done to a plan from its history, and keeps up with that history."""

import threading
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from executor.domain.errors import NotFound
from executor.domain.events import Event, EventType, Millis
from executor.domain.request import POLICY, Action
from executor.domain.task import position_of
from executor.ledger.connection import Connection
from executor.reports.history import HistoryScan

_PLAN_TYPES = [type for type in EventType if type.name.startswith("PLAN_")]
_STOP_REQUESTS = (EventType.PLAN_CANCEL_REQUESTED, EventType.PLAN_ROLLBACK_STARTED)
# These wait for a worker, and the Task may end first.
_REQUESTED = {
    EventType.TASK_PAUSE_REQUESTED: Action.PAUSE,
    EventType.TASK_CANCEL_REQUESTED: Action.CANCEL,
    EventType.TASK_ROLLBACK_REQUESTED: Action.ROLLBACK,
}
_ACTIONS = _REQUESTED | {
    EventType.TASK_PAUSED: Action.PAUSE,
    EventType.TASK_RESUMED: Action.RESUME,
    EventType.TASK_CANCELLED: Action.CANCEL,
    EventType.TASK_RETRY_STARTED: Action.RETRY,
    EventType.TASK_ROLLBACK_STARTED: Action.ROLLBACK,
    EventType.TASK_DROPPED: Action.DROP,
}
FLAGS = ("force", "terminate", "from_start")

# Who asked, when and why. Every event that one request causes has the same three.
RequestKey = tuple[str, Millis | None, str | None]


@dataclass
class TaskAction:
    """One request, with the tenants' Tasks to which it did the same thing."""

    action: Action
    by: str
    at: Millis
    reason: str | None
    flags: tuple[str, ...]
    # The positions of those Tasks, and of those on which it has taken effect. Both may have repeats.
    reached: "array[int]" = field(default_factory=lambda: array("I"))
    applied: "array[int]" = field(default_factory=lambda: array("I"))


def request_key(event: Event) -> RequestKey:
    return event.data.get("by", POLICY), event.data.get("asked_at"), event.data.get("reason")


class ActionLog:
    def __init__(self, connection: Connection, plan_id: str) -> None:
        self._connection, self._plan_id, self._lock = connection, plan_id, threading.Lock()
        self._start_again()

    def _start_again(self) -> None:
        self._scan = HistoryScan(self._connection, self._plan_id, [*_PLAN_TYPES, *_ACTIONS])
        self.plan_events: list[Event] = []
        self.task_actions: dict[tuple[RequestKey, Action], TaskAction] = {}
        self._stop_requests: set[RequestKey] = set()

    @contextmanager
    def up_to_date(self) -> Iterator[None]:
        """Reads what is new. No other thread changes the log until the block ends."""
        with self._lock:
            try:
                self._read()
            except NotFound:  # A failover may have taken the end of the history.
                self._start_again()
                self._read()
            yield

    def _read(self) -> None:
        for event in self._scan.read():
            if event.task_id is None:
                self._add_plan_event(event)
            elif event.tenant is not None and "by" in event.data:
                self._add_task_event(event, position_of(event.task_id))

    def _add_plan_event(self, event: Event) -> None:
        if event.type is EventType.PLAN_CREATED:
            event = replace(event, data={name: event.data[name] for name in ("by", "total")})
        if event.type in _STOP_REQUESTS:
            self._stop_requests.add(request_key(event))
        self.plan_events.append(event)

    def _add_task_event(self, event: Event, position: int) -> None:
        by, at, reason = key = request_key(event)
        action = _ACTIONS[event.type]
        # A retry may start some Tasks again, and go on with the rollback of others. Those are told apart.
        kind = Action.ROLLBACK if action is Action.CANCEL else action
        if kind is Action.ROLLBACK and key in self._stop_requests:
            return
        if action is Action.CANCEL and "in_bulk" in event.data:
            action = Action.ROLLBACK  # A wave's rollback cancels the Tasks that have nothing to undo.
        if by == POLICY:
            # A policy makes a request for each Task, so those of one kind are taken together.
            reason = _policy_reason(event, action)
            key = by, None, reason
        if (found := self.task_actions.get((key, kind))) is None:
            flags = tuple(flag for flag in FLAGS if flag in event.data and by != POLICY)
            found = self.task_actions[key, kind] = TaskAction(action, by, at or event.at, reason, flags)
        if action is Action.ROLLBACK:
            found.action = action
        found.reached.append(position)
        if event.type not in _REQUESTED:
            found.applied.append(position)


def _policy_reason(event: Event, action: Action) -> str | None:
    """Returns the reason without the name of another plan, which differs from Task to Task."""
    if event.data.get("superseded_by"):
        return "superseded by a later plan"
    reason: str | None = event.data["reason"]
    if action is Action.CANCEL and "terminate" in event.data and (reason or "").startswith("skipped:"):
        return "on_conflict is skip, and another plan held the tenant"
    return "on_failure undoes a tenant that has failed" if reason == "on_failure" else reason
