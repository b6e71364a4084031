"""Routes that show what a plan's gates have found."""

from datetime import datetime
from typing import Annotated

from fastapi import Query

from executor.access.gates import LOOKS, MOST_LOOKS, gate_history
from executor.api.callers import Viewer
from executor.api.paging import Page
from executor.api.routes.parameters import PlanOrTaskId
from executor.api.routing import pooled_router
from executor.status.gate_views import GateHistoryView

router = pooled_router(tags=["Plans"])


@router.get("/plans/{id}/gates")
def gates(
    caller: Viewer,
    id: PlanOrTaskId,
    wave: str | None = None,
    limit: Annotated[int, Query(ge=1, le=MOST_LOOKS, description="The most looks for each gate.")] = LOOKS,
    before: Annotated[
        datetime | None, Query(description="To get a gate's earlier looks, pass its `earlier`.")
    ] = None,
) -> Page[GateHistoryView]:
    """List the gates of every wave with their latest looks, on one page.

    The list is empty for a token that sees only part of the plan.
    """
    return Page(items=gate_history(caller.finder, id, wave, limit, before))
