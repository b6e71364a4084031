"""The dashboard. The server renders its pages, and one small script keeps them up to date."""

from fastapi import Depends, FastAPI
from fastapi.staticfiles import StaticFiles

from executor.access.audit import EntryPoint
from executor.api.callers import Site, identify_by_host
from executor.api.dashboard import (
    actions,
    dead_letters,
    freezes,
    plans,
    reports,
    schedules,
    search,
    sessions,
    tasks,
    versions,
)
from executor.api.dashboard.pages import error_page

__all__ = ["add_to", "error_page"]


def add_to(app: FastAPI, site: Site) -> None:
    guard = Depends(
        identify_by_host(site.authenticate, EntryPoint.DASHBOARD)
        if site.authenticate
        else sessions.identify_by_session
    )
    for module in (search, plans, reports, actions, tasks, versions, schedules, freezes, dead_letters):
        app.include_router(module.router, dependencies=[guard], include_in_schema=False)
    if not site.authenticate:
        app.include_router(sessions.router, include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[(__name__, "static")]))
