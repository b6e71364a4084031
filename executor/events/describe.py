"""Turns stored events into the views that callers see."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace

from executor.domain.events import Event, EventType, Millis
from executor.domain.view import moment
from executor.events.streams import StreamEntry
from executor.events.views import EventView
from executor.ledger.codec import EVENTS
from executor.ledger.connection import time_of

# These keys of an event's data are stored as milliseconds, and shown as text.
_SCHEDULE_TIMES = ("scheduled_for", "scheduled_until", "started_at", "attempt_at", "deadline", "next_firing")
_NOTICE_TIMES = ("since", "until")


def plan_views(plan_id: str, entry: StreamEntry, trace_id: str) -> Iterator[EventView]:
    # The feed's copy may have been written a millisecond after the history's entry, so it names that entry.
    recorded_at = time_of(entry.fields.get("entry", entry.id))
    for event in EVENTS.decode(entry.fields["events"]):
        yield _view(
            event,
            owner=event.task_id or plan_id,
            recorded_at=recorded_at,
            trace_id=trace_id,
            plan_id=plan_id,
            first_cause=f"{plan_id}:1" if event.type is EventType.TASK_CREATED else None,
        )


def schedule_views(schedule_id: str, entry: StreamEntry) -> Iterator[EventView]:
    for event in EVENTS.decode(entry.fields["events"]):
        yield _view(
            _with_times_as_text(event, _SCHEDULE_TIMES),
            owner=schedule_id,
            recorded_at=time_of(entry.id),
            trace_id=_trace_id_of(schedule_id),
            plan_id=event.data.get("plan_id"),
            schedule_id=schedule_id,
        )


def notice_view(id: str, event: Event, trace_id: str | None = None) -> EventView:
    """Describes a notice: an event that belongs to no history, such as PlanArchived."""
    return _view(
        _with_times_as_text(event, _NOTICE_TIMES),
        owner=id,
        recorded_at=event.at,
        trace_id=trace_id or _trace_id_of(id),
        plan_id=event.data.get("plan_id"),
    )


def missed(after: int, changes: int, since: int | None, until: int, plan_id: str | None = None) -> EventView:
    """Returns the EventsMissed notice for `changes` entries that followed the feed's entry number `after`."""
    data = {"changes": changes, "since": since, "until": until, "plan_id": plan_id}
    return notice_view(f"missed-{after}", Event(EventType.EVENTS_MISSED, until, data))


def _trace_id_of(owner: str) -> str:
    return hashlib.sha256(owner.encode()).hexdigest()[:32]


def _with_times_as_text(event: Event, names: tuple[str, ...]) -> Event:
    times = {
        name: moment(time).isoformat().replace("+00:00", "Z")
        for name in names
        if (time := event.data.get(name))
    }
    return replace(event, data={**event.data, **times})


def _view(
    event: Event,
    *,
    owner: str,
    recorded_at: Millis,
    trace_id: str,
    plan_id: str | None,
    schedule_id: str | None = None,
    first_cause: str | None = None,
) -> EventView:
    """An event's cause is the previous event of its owner. The cause of the first is `first_cause`."""
    previous = (event.sequence or 1) - 1
    return EventView(
        id=f"{owner}:{event.sequence or f'at-{event.at}'}",
        type=event.type.value,
        plan_id=plan_id,
        task_id=event.task_id,
        tenant=event.tenant,
        schedule_id=schedule_id,
        sequence=event.sequence,
        caused_by=f"{owner}:{previous}" if previous else first_cause,
        trace_id=trace_id,
        occurred_at=moment(event.at),
        recorded_at=moment(max(event.at, recorded_at)),
        data=event.data,
    )
