"""The pages that list plans and show one plan, and the search box."""

from contextlib import suppress

from fastapi import Request, Response

from executor.access import lists
from executor.api.callers import Viewer
from executor.api.dashboard.actions import buttons_of
from executor.api.dashboard.gate_chart import charts_of
from executor.api.dashboard.pages import is_refresh, redirect, render, url
from executor.api.dashboard.tenant_map import TenantMap
from executor.api.paging import SCORE_AND_ID, decode_cursor, page
from executor.api.routing import pooled_router
from executor.domain.errors import BadInput, NotFound
from executor.domain.states import PlanStatus

router = pooled_router()

_FILTERS = {
    "all": [],
    "under way": [status for status in PlanStatus if not status.ended],
    "failed": [PlanStatus.FAILED, PlanStatus.PARTIAL_FAILED],
    "completed": [PlanStatus.COMPLETED],
}


@router.get("/")
def plans(caller: Viewer, request: Request, show: str = "all", cursor: str | None = None) -> Response:
    show = show if show in _FILTERS else "all"
    found = page(lists.plans(caller.finder, None, _FILTERS[show], decode_cursor(cursor, SCORE_AND_ID)), 25)
    return render(request, "plans", page=found, cursor=cursor, show=show, filters=list(_FILTERS))


@router.get("/plans/{id}")
def plan(caller: Viewer, request: Request, id: str, sheet: int = 0) -> Response:
    finder = caller.finder
    chosen = finder.select(id)
    if chosen.plan_id != id:  # A name would come to mean a newer plan while the page is open.
        return redirect(request, f"/plans/{chosen.plan_id}")
    record = finder.engine.plans.get(id)
    view, state = finder.describe(chosen, record), record.plan
    tenants = TenantMap.of(finder.engine, state, chosen.positions, sheet)
    groups = [] if is_refresh(request) else list(tenants.groups(url(request, "/tasks/")))
    # A caller who sees only part of the plan is not shown the request: its reason may name other tenants.
    last_request = None if view.partial else state.directive or state.pause
    return render(
        request,
        "plan",
        plan=view,
        buttons=buttons_of(view),
        charts=list(charts_of(finder, view)),
        map=tenants,
        groups=groups,
        last_request=last_request,
    )


@router.get("/search")
def search(caller: Viewer, request: Request, q: str = "") -> Response:
    """Finds a tenant, plan, Task or schedule. A tenant's id wins over the prefix of a plan's id."""
    finder, text = caller.finder, q.strip()
    if not text:
        return redirect(request, "/")
    if any(lists.tasks_of_tenant(finder, text)):
        return redirect(request, "/tenant", id=text)
    with suppress(BadInput):
        chosen = finder.select(text)
        return redirect(
            request, f"/tasks/{next(chosen.task_ids)}" if chosen.named else f"/plans/{chosen.plan_id}"
        )
    if len(caller.client.schedules.list(name=text, limit=2)) > 1:
        return redirect(request, "/schedules", name=text)
    with suppress(BadInput):
        return redirect(request, f"/schedules/{caller.client.schedules.get(text).id}")
    raise NotFound(f"No plan, Task, tenant or schedule has the name or id {text!r}.")
