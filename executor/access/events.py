"""The allow-lists for events that a limited caller shares with others.

An event of the caller's own Task or schedule, or of a plan that is wholly the caller's, is shown as it is.
Any other event may tell of other tenants. So a new type or field is hidden until someone lists it here.
"""

from typing import Any

from executor.domain.events import EventType
from executor.events.views import EventView

_PLAN_EVENT_TYPES = frozenset(
    {
        EventType.PLAN_CREATED,
        EventType.PLAN_VALIDATION_STARTED,
        EventType.PLAN_READY,
        EventType.PLAN_STARTED,
        EventType.PLAN_PAUSED,
        EventType.PLAN_RESUMED,
        EventType.PLAN_UPDATED,
        EventType.PLAN_WAVE_OPENED,
        EventType.PLAN_APPROVAL_REQUESTED,
        EventType.PLAN_APPROVED,
        EventType.PLAN_CANCEL_REQUESTED,
        EventType.PLAN_ROLLBACK_STARTED,
        EventType.PLAN_COMPLETED,
        EventType.PLAN_FAILED,
        EventType.PLAN_CANCELLED,
        EventType.PLAN_ROLLED_BACK,
        EventType.PLAN_REOPENED,
        EventType.PLAN_HOOK_STARTED,
        EventType.PLAN_HOOK_ENDED,
        EventType.PLAN_GATE_HELD,
        EventType.PLAN_GATE_RELEASED,
        EventType.PLAN_GATE_OVERRIDDEN,
        EventType.PLAN_GATE_FAILED,
        EventType.PLAN_REFUSED,
        EventType.PLAN_DRIFTED,
        EventType.PLAN_REPAIRED,
        EventType.PLAN_ARCHIVED,
        EventType.PLAN_RESTORED,
    }
)
_PLAN_EVENT_FIELDS = ("status", "wave", "by", "action", "hook", "state")
_EVENTS_MISSED_FIELDS = ("changes", "since", "until")


def shared_plan_event(event: EventView) -> EventView | None:
    """Returns what a caller who has only some of a plan's Tasks may see of the plan's own event."""
    data = shared_plan_data(event.type, event.data)
    return None if data is None else _rebuild(event, event.plan_id, data)


def shared_plan_data(type: str, data: dict[str, Any]) -> dict[str, Any] | None:
    """Returns what that caller may see of the event's data, or None if the event itself is hidden."""
    return _listed_data(data, _PLAN_EVENT_FIELDS) if type in _PLAN_EVENT_TYPES else None


def shared_events_missed(event: EventView) -> EventView:
    """Returns an `EventsMissed` notice without its plan, which may be someone else's."""
    return _rebuild(event, None, {**_listed_data(event.data, _EVENTS_MISSED_FIELDS), "plan_id": None})


def _listed_data(data: dict[str, Any], fields: tuple[str, ...]) -> dict[str, Any]:
    return {name: data[name] for name in fields if name in data}


def _rebuild(event: EventView, plan_id: str | None, data: dict[str, Any]) -> EventView:
    return EventView(
        id=event.id,
        type=event.type,
        plan_id=plan_id,
        task_id=None,
        tenant=None,
        sequence=event.sequence,
        caused_by=event.caused_by,
        trace_id=event.trace_id,
        occurred_at=event.occurred_at,
        recorded_at=event.recorded_at,
        data=data,
    )
