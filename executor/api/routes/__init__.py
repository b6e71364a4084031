"""The routes under /api/v1. A route's name is its action in the audit log."""

from inspect import signature

from fastapi import APIRouter, Depends, Request

from executor.api.problems import BadRequest, Flaw
from executor.api.routes import admin, control, dead_letters, events, plans, schedules
from executor.domain.values import nearest

PREFIX = "/api/v1"
_NOT_IN_THE_QUERY = {"caller", "body", "request", "response", "id", "key", "last_event_id"}


async def _no_unknown_parameter(request: Request) -> None:
    """A `?tenant=acme` that is passed over would turn one tenant's rollback into the whole plan's."""
    for name in request.query_params:
        if name not in (known := signature(request.scope["endpoint"]).parameters.keys() - _NOT_IN_THE_QUERY):
            hint = nearest(name, known) if known else "this route takes none"
            raise BadRequest([Flaw(path=name[:100], message=f"unknown query parameter; {hint}")])


routes = APIRouter(dependencies=[Depends(_no_unknown_parameter)])
for module in (plans, control, events, dead_letters, schedules, admin):
    routes.include_router(module.router)
