"""The search box, which finds tenants, plans, Tasks and schedules."""

from contextlib import suppress
from itertools import islice

from fastapi import Request, Response

from executor.access import search as access
from executor.access.finder import Finder
from executor.api.callers import Viewer
from executor.api.dashboard.pages import redirect, render
from executor.api.routing import pooled_router
from executor.domain.errors import BadInput, NotFound
from executor.engine.selection import Selection
from executor.ledger.tenants import fold

router = pooled_router()

_SHOWN = 50


@router.get("/search")
def search(caller: Viewer, request: Request, q: str = "") -> Response:
    """Goes to whatever has the text as its id or name, or to the only match. It lists several matches."""
    finder, text = caller.finder, q.strip()
    if not text:
        return redirect(request, "/")
    if any(access.visible_among(finder, [text])):
        return redirect(request, "/tenant", id=text)
    chosen = _selected(finder, text)
    if chosen and chosen.named:
        return redirect(request, f"/tasks/{next(chosen.task_ids)}")
    plans = {}
    if chosen:
        name = finder.engine.plans.get(chosen.plan_id).plan.name
        if text in (name, chosen.plan_id):
            return redirect(request, f"/plans/{chosen.plan_id}")
        # The start of a plan's id may just as well be a part of a tenant's.
        plans[chosen.plan_id] = name
    if len(caller.client.schedules.list(name=text, limit=2)) > 1:
        return redirect(request, "/schedules", name=text)
    with suppress(BadInput):
        return redirect(request, f"/schedules/{caller.client.schedules.get(text).id}")

    tenants = list(islice(access.tenants(finder, text), _SHOWN + 1))
    plans |= {id: name for name, id in islice(access.plan_names(finder, text), _SHOWN + 1)}
    whole_tenants = [id for id in tenants if fold(id) == fold(text)]
    whole_plans = [id for id, name in plans.items() if fold(name) == fold(text)]
    match (whole_tenants, whole_plans) if whole_tenants or whole_plans else (tenants, list(plans)):
        case [], []:
            raise NotFound(
                f"No tenant's id or plan's name contains {text!r}, and no Task or schedule has it."
            )
        case [id], []:
            return redirect(request, "/tenant", id=id)
        case [], [id]:
            return redirect(request, f"/plans/{id}")
    return render(request, "search", text=text, tenants=tenants, plans=list(plans.items()), most=_SHOWN)


def _selected(finder: Finder, reference: str) -> Selection | None:
    try:
        return finder.select(reference)
    except BadInput:
        return None
