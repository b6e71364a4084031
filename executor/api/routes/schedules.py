"""Routes for schedules, their executions and their statistics."""

from datetime import datetime
from typing import Annotated

from fastapi import Query, Request, Response

from executor.api.bodies import Body
from executor.api.callers import Admin, Caller, Operator, Viewer
from executor.api.openapi import request_body
from executor.api.paging import SCORE_AND_ID, Cursor, Limit, Page, decode_cursor, page
from executor.api.pools import RequestKind
from executor.api.problems import BadRequest, Flaw
from executor.api.routes.control import Asking, Narrowing
from executor.api.routing import pooled_router, runs_as
from executor.domain.values import Duration, Name
from executor.planfile.files.scalars import resolve_in_schedule
from executor.schedules import select
from executor.schedules.describe import describe_schedules
from executor.schedules.file import split_batch
from executor.schedules.views import ExecutionView, ScheduleStatsView, ScheduleView

router = pooled_router(prefix="/schedules", tags=["Schedules"])


class Entity(Asking):
    """Selects one entity's schedules in `account`, or else in every account that the caller may see."""

    source_module: Name
    source_entity_id: Name
    account: Narrowing[Name] = None


def schedule_page(
    caller: Caller, labels: dict[str, str | None], within: float | None, limit: int, cursor: str | None
) -> Page[ScheduleView]:
    engine = caller.engine
    due_by = None if within is None else engine.plans.now() + round(within * 1000)
    found = page(select.marked(engine, labels, due_by, decode_cursor(cursor, SCORE_AND_ID)), limit)
    return Page(items=describe_schedules(engine, found.items), next=found.next)


@router.post("", status_code=201, name="schedule.add", openapi_extra=request_body("Schedules", required=True))
@runs_as(RequestKind.CHECK)
def add(
    caller: Operator, body: Body, request: Request, response: Response
) -> ScheduleView | Page[ScheduleView]:
    """Create a schedule, or update the one with the same identity.

    The body may also be a list of schedules. If one of them is invalid, none is stored.
    """
    sources, is_batch = split_batch(body.source(resolve_in_schedule))
    added = describe_schedules(caller.engine, caller.put_schedules(sources))
    if is_batch:
        return Page[ScheduleView](items=added)
    response.headers["Location"] = f"{request.url.path}/{added[0].id}"
    return added[0]


@router.get("")
def schedules(
    caller: Viewer,
    status: str | None = None,
    tag: str | None = None,
    name: str | None = None,
    account: str | None = None,
    source_module: str | None = None,
    source_entity_id: str | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Page[ScheduleView]:
    """List schedules, newest first."""
    labels = {"status": status, "tag": tag, "name": name, "account": account}
    source = {"source_module": source_module, "source_entity_id": source_entity_id}
    return schedule_page(caller, labels | source, None, limit, cursor)


@router.get("/due", name="schedule.due")
def due(
    caller: Viewer,
    within: Annotated[Duration, Query(description="A number of seconds, or a duration such as `30m`.")] = 0,
    account: str | None = None,
    source_module: str | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Page[ScheduleView]:
    """List the schedules that are overdue or due `within` the given time, soonest first."""
    return schedule_page(caller, {"account": account, "source_module": source_module}, within, limit, cursor)


@router.get("/stats", name="schedule.stats")
def stats(caller: Viewer, account: str | None = None, source_module: str | None = None) -> ScheduleStatsView:
    """Count schedules by status, and executions by outcome.

    Without `account` or `source_module`, the answer also has the figures for each account and each module.
    """
    return caller.client.schedules.stats(account=account, source_module=source_module)


@router.post("/stats/recalculate", name="schedule.recalculate")
def recalculate(caller: Admin) -> ScheduleStatsView:
    """Rebuild the totals in the schedules' statistics."""
    return caller.client.schedules.stats(recalculate=True)


@router.get("/next", name="schedule.next")
def next_firings(
    caller: Viewer, cron: str, timezone: str = "UTC", after: str | None = None, count: Limit = 5
) -> Page[datetime]:
    """List the next times at which a cron expression fires."""
    return Page(items=caller.client.schedules.next(cron, timezone=timezone, after=after, count=count))


@router.get("/{id}")
def schedule(caller: Viewer, id: str) -> ScheduleView:
    """Get a schedule by its id, or by its name if no other schedule has that name."""
    return caller.client.schedules.get(id)


@router.patch("/{id}", name="schedule.update", openapi_extra=request_body("ScheduleChanges", required=True))
@runs_as(RequestKind.CONTROL)
def update(caller: Operator, id: str, body: Body, reason: str | None = None) -> ScheduleView:
    """Change any of a schedule's keys except its identity and its plan. Null resets a key to its default."""
    if not isinstance(changes := body.data(), dict):
        raise BadRequest([Flaw(path="", message="must be a map of keys and values")])
    if "reason" in changes:
        raise BadRequest([Flaw(path="reason", message="is not a key of a schedule; give it in the query")])
    return caller.client.schedules.update(id, reason=reason, **changes)


@router.delete("/{id}", name="schedule.delete")
@runs_as(RequestKind.CONTROL)
def delete(caller: Operator, id: str, reason: str | None = None) -> ScheduleView:
    """Delete a schedule and its history, and return its last state.

    This cannot be taken back. A plan or task that the schedule has already sent keeps running.
    """
    return caller.client.schedules.delete(id, reason=reason)


@router.post("/{id}/trigger", name="schedule.trigger", openapi_extra=request_body(Asking))
def trigger(caller: Operator, id: str, body: Body) -> ExecutionView:
    """Fire a schedule now, even if it is paused.

    Every request fires it again, unless the schedule's `overlap` skips the firing.
    """
    return caller.client.schedules.trigger(id, reason=body.read(Asking).reason)


@router.get("/{id}/executions", name="schedule.executions")
def executions(caller: Viewer, id: str, limit: Limit = 100, cursor: Cursor = None) -> Page[ExecutionView]:
    """List a schedule's executions, newest first."""
    found = caller.client.schedules.history(id, limit=limit + 1, before=decode_cursor(cursor, str))
    return page(((execution.id, execution) for execution in found), limit)


def _add_routes(change: str, description: str) -> None:
    @runs_as(RequestKind.CONTROL)
    def of_one(caller: Operator, id: str, body: Body) -> ScheduleView:
        changed: ScheduleView = getattr(caller.client.schedules, change)(id, reason=body.read(Asking).reason)
        return changed

    @runs_as(RequestKind.BULK)
    def of_entity(caller: Operator, body: Body) -> Page[ScheduleView]:
        entity = body.read(Entity)
        chosen = caller.client.schedules.of_source(
            entity.source_module, entity.source_entity_id, account=entity.account
        )
        return Page(items=getattr(chosen, change)(reason=entity.reason))

    name = f"schedule.{change}"
    router.post(
        f"/{change}",
        name=name,
        operation_id=f"schedules_{change}",
        description=f"{description} Applies to all of one entity's schedules that allow it.",
        openapi_extra=request_body(Entity, required=True),
    )(of_entity)
    if change != "delete":
        extra = request_body(Asking)
        router.post(f"/{{id}}/{change}", name=name, description=description, openapi_extra=extra)(of_one)


_KEEPS_RUNNING = "A plan or task that it has already sent keeps running."
_CHANGES = {
    "pause": f"Stop a schedule from firing until `resume`. {_KEEPS_RUNNING}",
    "resume": "Reactivate a paused or failed schedule, from its next firing.",
    "complete": f"End a schedule that has done its job. {_KEEPS_RUNNING}",
    "cancel": f"End a schedule, and keep its history. {_KEEPS_RUNNING}",
    "delete": f"Delete a schedule and its history. This cannot be taken back. {_KEEPS_RUNNING}",
}

for _change, _description in _CHANGES.items():
    _add_routes(_change, _description)
