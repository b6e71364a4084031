"""The pages for a plan's Tasks, one Task and one tenant."""

from contextlib import suppress

from fastapi import Request, Response

from executor.access import lists, tenants, versions
from executor.api.callers import Viewer
from executor.api.dashboard.buttons import buttons_of_task
from executor.api.dashboard.pages import render
from executor.api.dashboard.plans import links_to_plans
from executor.api.dashboard.timeline import timeline
from executor.api.dashboard.versions import failed_tasks_of, live_plans_of
from executor.api.dashboard.words import shown_as
from executor.api.paging import SCORE_AND_ID, decode_cursor, page
from executor.api.routing import pooled_router
from executor.domain import limits
from executor.domain.errors import NotFound
from executor.domain.states import TaskStatus
from executor.domain.task import position_of
from executor.engine.actions import allowed_for_task
from executor.status.logs import read_log

router = pooled_router()


@router.get("/plans/{id}/tasks")
def tasks(
    caller: Viewer,
    request: Request,
    id: str,
    status: str | None = None,
    wave: str | None = None,
    code: str | None = None,
    stage: str | None = None,
    match: str = "",
    cursor: str | None = None,
) -> Response:
    finder = caller.finder
    chosen = finder.select(id, None, wave)
    found = page(lists.tasks(finder, chosen, status, code, stage, decode_cursor(cursor, int), match), 100)
    filters = {
        "status": status and status.upper(),
        "wave": wave,
        "code": code and code.upper(),
        "stage": stage,
        "match": match.strip() or None,
    }
    cancelled = [position_of(task.id) for task in found.items if task.status is TaskStatus.CANCELLED]
    briefs = finder.engine.tasks.briefs(chosen.plan_id, cancelled)
    return render(
        request,
        "tasks",
        plan=caller.client.status(id),
        page=found,
        cursor=cursor,
        filters=filters,
        untouched={brief.tenant for brief in briefs if "to_undo" not in brief.counters},
    )


@router.get("/tasks/{id}")
def task(caller: Viewer, request: Request, id: str) -> Response:
    view = lists.task(caller.finder, id)
    rounds = timeline(caller.system.history.of_task(view.id, limits.PAGE))
    buttons = buttons_of_task(view, allowed_for_task(caller.engine, view.id))
    log = read_log(caller.engine, view.id).entries
    return render(
        request,
        "task",
        task=view,
        version=caller.engine.plans.definition(view.plan_id).version,
        links=links_to_plans(caller.finder, request, view.blockers),
        rounds=rounds,
        buttons=buttons,
        log=log,
    )


@router.get("/tenant")
def tenant(caller: Viewer, request: Request, id: str, cursor: str | None = None) -> Response:
    """Takes the tenant's id from the query, because a browser would remove `..` from a path."""
    finder = caller.finder
    found = page(tenants.history(finder, id, decode_cursor(cursor, SCORE_AND_ID)), 50)
    view, holder = tenants.describe(finder, id, found.items), None
    with suppress(NotFound):
        holder = view.held_by and next(iter(caller.client.tasks(view.held_by, tenants=id)), None)
    # For a caller with limits, the counts would take a read of every record.
    spreads = () if finder.permissions.limited else versions.spreads(finder)
    return render(
        request,
        "tenant",
        tenant=view,
        holder=holder,
        tasks={task.id: task for task in view.tasks},
        live_plans=live_plans_of(finder, view.versions),
        failed_tasks=failed_tasks_of(finder, view.versions),
        latest={spread.name: spread.latest for spread in spreads},
        shown_as=shown_as,
        page=found,
        cursor=cursor,
    )
