"""The routes under /api/v1. A route's name is its action in the audit log."""

from inspect import signature
from typing import get_args

from fastapi import APIRouter, Depends, Request

from executor.api.problems import BadRequest, Flaw
from executor.api.routes import (
    admin,
    control,
    dead_letters,
    events,
    freezes,
    gates,
    output,
    plans,
    reports,
    schedules,
    verify,
    versions,
)
from executor.domain.values import nearest

PREFIX = "/api/v1"
_NOT_IN_THE_QUERY = {"caller", "body", "request", "response", "id", "key", "last_event_id"}


async def _refuse_unknown_parameters(request: Request) -> None:
    """Refuses unknown and repeated parameters. An ignored `?tenant=acme` would roll back the whole plan."""
    parameters = signature(request.scope["endpoint"]).parameters
    known = parameters.keys() - _NOT_IN_THE_QUERY
    for name in request.query_params:
        if name not in known:
            hint = nearest(name, known) if known else "this route takes none"
            raise BadRequest([Flaw(path=name[:100], message=f"unknown query parameter; {hint}")])
        takes_many = any(list[str] in get_args(member) for member in get_args(parameters[name].annotation))
        if len(request.query_params.getlist(name)) > 1 and not takes_many:
            raise BadRequest([Flaw(path=name, message="can be given only once")])


routes = APIRouter(dependencies=[Depends(_refuse_unknown_parameters)])
for module in (
    plans,
    output,
    gates,
    reports,
    verify,
    versions,
    control,
    freezes,
    events,
    dead_letters,
    schedules,
    admin,
):
    routes.include_router(module.router)
