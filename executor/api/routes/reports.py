"""The route that reports on a plan."""

from typing import Annotated

from fastapi import Query, Response

from executor.access.reports import plan_report
from executor.api.callers import Caller, Viewer
from executor.api.routing import pooled_router
from executor.reports.formats import FORMATS, format_named
from executor.reports.html import CONTENT_POLICY
from executor.reports.views import ReportView

router = pooled_router(tags=["Plans"])

_FILES: dict[str, dict[str, str]] = {
    format.media_type: {} for name, format in FORMATS.items() if name != "json"
}


@router.get("/plans/{id}/report", response_model=ReportView, responses={200: {"content": _FILES}})
def report(
    caller: Viewer,
    id: str,
    format: Annotated[str, Query(description=f"One of {', '.join(FORMATS)}.")] = "json",
) -> Response:
    """Get a report on the plan: what ran, who did what and why, and what has become of each tenant.

    A token that sees only part of the plan gets its own tenants, without the plan's steps, hooks and gates.
    """
    return report_file(caller, id, format)


def report_file(caller: Caller, plan: str, format: str) -> Response:
    """A browser shows HTML and JSON, and saves the other formats."""
    chosen = format_named(format)
    found = plan_report(caller.finder, plan)
    disposition = "inline" if chosen.extension in ("html", "json") else "attachment"
    headers = {
        "Content-Disposition": f'{disposition}; filename="report-{found.plan.id}.{chosen.extension}"',
        "Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'none'",
        "Cache-Control": "no-store",
        "X-Content-Type-Options": "nosniff",
    }
    return Response(chosen.render(found), headers=headers, media_type=chosen.media_type)
