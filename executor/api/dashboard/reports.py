"""A plan's report, to print or to save."""

from fastapi import Response

from executor.api.callers import Viewer
from executor.api.routes.reports import report_file
from executor.api.routing import pooled_router

router = pooled_router()


@router.get("/plans/{id}/report")
def report(caller: Viewer, id: str, format: str = "html") -> Response:
    return report_file(caller, id, format)
