"""The pages that show how far each plan name has spread, and who is behind."""

from collections.abc import Iterable
from typing import Literal

from fastapi import Request, Response

from executor.access import search, versions
from executor.access.finder import Finder
from executor.api.callers import Viewer
from executor.api.dashboard.pages import render
from executor.api.dashboard.spread_bar import SpreadBar
from executor.api.paging import Page, decode_cursor, page
from executor.api.routing import pooled_router
from executor.domain.errors import NotFound
from executor.versions.record import VersionState
from executor.versions.store import RecordFilter
from executor.versions.views import VersionView

router = pooled_router()

_NAMES_SHOWN = 25
_TENANTS_SHOWN = 100
_Show = Literal["behind", "current", "changing", "partial", "none"]


@router.get("/versions")
def overview(caller: Viewer, request: Request, cursor: str | None = None) -> Response:
    spreads = versions.spreads(caller.finder, after=decode_cursor(cursor, str) or "")
    found = page(((spread.name, spread) for spread in spreads), _NAMES_SHOWN)
    known = search.count_known(caller.finder)
    bars = [SpreadBar(spread, known) for spread in found.items]
    return render(request, "versions", bars=bars, known=known, page=found, cursor=cursor)


@router.get("/versions/tenants")
def tenants(
    caller: Viewer,
    request: Request,
    name: str,
    show: _Show | None = None,
    version: str | None = None,
    cursor: str | None = None,
) -> Response:
    """Takes the name from the query, because a browser would remove `..` from a path."""
    finder, after = caller.finder, decode_cursor(cursor, str) or ""
    if not (spread := next(versions.spreads(finder, name), None)):
        raise NotFound(f"No tenant has a version of {name!r} yet.")
    bar = SpreadBar(spread, search.count_known(finder))
    if show is None and version is None:
        show = "none" if bar.unrecorded and not spread.behind else "behind"

    found: Page[str] | Page[VersionView]
    records: list[VersionView] = []
    if show == "none":
        found = page(((id, id) for id in search.without_record(finder, name, after)), _TENANTS_SHOWN)
    else:
        state = None if show in (None, "behind") else VersionState(str(show))
        wanted = RecordFilter(version, state, spread.latest if show == "behind" else None)
        listed = versions.versions(finder, name, wanted, after=(name, after))
        found = page(((view.tenant, view) for _, view in listed), _TENANTS_SHOWN)
        records = found.items
    ids = [item if isinstance(item, str) else item.tenant for item in found.items]
    rolled_back = finder.engine.versions.behind(name, spread.latest, ids).rolled_back if spread.latest else []
    return render(
        request,
        "version",
        bar=bar,
        show=show,
        version=version,
        page=found,
        cursor=cursor,
        live_plans=live_plans_of(finder, records),
        failed_tasks=failed_tasks_of(finder, records),
        rolled_back=set(rolled_back),
    )


def failed_tasks_of(finder: Finder, records: Iterable[VersionView]) -> dict[tuple[str, str], str]:
    """Returns the id of the Task that left each `partial` tenant half-way, by its plan's id and tenant."""
    by_plan: dict[str, list[str]] = {}
    for record in records:
        if record.state is VersionState.PARTIAL and record.unfinished_plan_id:
            by_plan.setdefault(record.unfinished_plan_id, []).append(record.tenant)
    return {
        (plan_id, tenant): task_id
        for plan_id, tenants in by_plan.items()
        for tenant, task_id in finder.engine.tasks.find(plan_id, tenants).items()
    }


def live_plans_of(finder: Finder, records: Iterable[VersionView]) -> set[str]:
    """Returns those of the records' plans that have a page. A record outlasts its plan."""
    plan_ids = (id for record in records for id in (record.plan_id, record.unfinished_plan_id) if id)
    return {id for id, kept in search.index_of(finder).plans(plan_ids).items() if kept.archive_file is None}
