"""Routes that read events, as pages or as a stream."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from fastapi import Header, Query, Request, Response
from pydantic import Field

from executor.access import lists
from executor.api.callers import Viewer, site_of
from executor.api.paging import Cursor, Limit, Page, decode_cursor, encode_cursor, page
from executor.api.routes.parameters import PlanId, TaskId
from executor.api.routing import pooled_router
from executor.api.streams import Reader, stream
from executor.domain import limits
from executor.domain.errors import BadInput
from executor.domain.events import EventType
from executor.domain.subscription import check_pattern, types_matching
from executor.events.tail import TailPosition
from executor.events.views import EventView

router = pooled_router(tags=["Events"])

Types = Annotated[
    list[str] | None, Query(description="Select only these event types. Takes patterns such as `Task*`.")
]
Follow = Annotated[bool, Query(description="Stream the events, as `Accept: text/event-stream` does.")]
LastEventId = Annotated[
    str | None, Header(alias="Last-Event-ID", description="Resume a stream after the event with this `id`.")
]


class EventPage(Page[EventView]):
    last: str = Field(
        description="The `cursor` to poll with for later events. Unlike `next`, it is never null."
    )


_PAGE_OR_STREAM: dict[str, Any] = {
    "response_model": EventPage,
    "responses": {200: {"content": {"text/event-stream": {}}}, 204: {"description": "The stream has ended."}},
}


@router.get("/plans/{id}/events", **_PAGE_OR_STREAM)
def plan_events(
    caller: Viewer,
    request: Request,
    id: PlanId,
    type: Types = None,
    follow: Follow = False,
    limit: Limit = 100,
    cursor: Cursor = None,
    last_event_id: LastEventId = None,
) -> EventPage | Response:
    """List or stream a plan's events, oldest first. A stream ends when the plan does."""
    plan_id, system = caller.finder.select(id).plan_id, caller.system
    reader = Reader(
        caller,
        _start_position(last_event_id, cursor) or TailPosition(),
        partial(system.tail.of_plan, plan_id),
        _type_filter(type),
        lambda: system.plans.get(plan_id).plan.status.ended,
    )
    return stream(site_of(request), reader) if _wants_stream(request, follow) else _page(reader, limit)


@router.get("/events", **_PAGE_OR_STREAM)
def events(
    caller: Viewer,
    request: Request,
    type: Types = None,
    schedule: Annotated[
        str | None, Query(description="Select only the events of the schedule with this id.")
    ] = None,
    follow: Follow = False,
    limit: Limit = 100,
    cursor: Cursor = None,
    last_event_id: LastEventId = None,
) -> EventPage | Response:
    """List or stream the events of all plans and schedules.

    Pages begin with the oldest event on the feed. A stream begins with the next event to happen.
    """
    tail, has_wanted_type, streams = caller.system.tail, _type_filter(type), _wants_stream(request, follow)

    def wanted(event: EventView) -> bool:
        if event.type == EventType.EVENTS_MISSED:
            return True
        return has_wanted_type(event) and schedule in (None, event.schedule_id)

    position = _start_position(last_event_id, cursor) or (tail.end_of_feed() if streams else TailPosition())
    reader = Reader(caller, position, tail.of_all, wanted)
    return stream(site_of(request), reader) if streams else _page(reader, limit)


@router.get("/tasks/{id}/events")
def task_events(caller: Viewer, id: TaskId) -> Page[EventView]:
    """List the events of a Task's latest 1,000 changes, on one page."""
    return Page(items=caller.system.history.of_task(lists.task(caller.finder, id).id, limits.PAGE))


def _page(reader: Reader, limit: int) -> EventPage:
    found = page(reader.events(), limit)
    return EventPage(items=found.items, next=found.next, last=found.next or encode_cursor(reader.position))


def _wants_stream(request: Request, follow: bool) -> bool:
    return follow or "text/event-stream" in request.headers.get("accept", "")


def _start_position(last_event_id: str | None, cursor: str | None) -> TailPosition | None:
    """Prefers the header, because a browser that reconnects sends it with the original URL and cursor."""
    if last_event_id:
        position: TailPosition | None = decode_cursor(last_event_id, TailPosition, "Last-Event-ID")
    else:
        position = decode_cursor(cursor, TailPosition)
    return position


def _type_filter(patterns: list[str] | None) -> Callable[[EventView], bool]:
    try:
        types = types_matching([check_pattern(pattern) for pattern in patterns or ()]) | {
            EventType.EVENTS_MISSED
        }
    except ValueError as error:
        raise BadInput(f"type: {error}") from None
    return lambda event: event.type in types
