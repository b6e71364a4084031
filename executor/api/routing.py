"""Runs each route in the pool for its kind of request.

FastAPI would run all routes in one pool, and serialize their responses on the event loop.
"""

from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from functools import cached_property, partial, wraps
from inspect import Parameter, signature
from typing import Any, TypeVar

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import TypeAdapter

from executor.api.callers import unauthenticated
from executor.api.pools import RequestKind, WrongPool, pool_of
from executor.domain import limits

F = TypeVar("F", bound=Callable[..., Any])


def runs_as(kind: RequestKind) -> Callable[[F], F]:
    """Sets a route's kind. Put it under the route's decorator. A route without it runs as OTHER."""

    def mark(endpoint: F) -> F:
        endpoint.__dict__["kind"] = kind
        return endpoint

    return mark


class _PooledRoute(APIRoute):
    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        self._kind: RequestKind = getattr(endpoint, "kind", RequestKind.OTHER)
        super().__init__(path, self._in_a_thread(endpoint), **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_in_pool(request: Request) -> Response:
            with ExitStack() as request.state.pool_membership:
                _join_pool(request, self._kind)
                return await handle(request)

        return handle_in_pool

    def _in_a_thread(self, endpoint: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps an endpoint to run in its pool. The wrapper also takes `request` and `response`."""
        own = signature(endpoint)

        @wraps(endpoint)
        async def run(**given: Any) -> Response:
            request = given["request"]
            call = partial(endpoint, **{name: given[name] for name in own.parameters})
            large = getattr(request.state, "body_bytes", 0) > limits.LARGE_BODY_BYTES
            answer = partial(self._answer, call, request, given["response"])
            try:
                return await pool_of(request).run(answer, large=large)
            except WrongPool as wrong_pool:
                _join_pool(request, wrong_pool.kind)
            return await pool_of(request).run(answer, large=large)

        needed = {"request": Request, "response": Response}
        added = [
            Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation)
            for name, annotation in needed.items()
            if name not in own.parameters
        ]
        run.__dict__["__signature__"] = own.replace(parameters=[*own.parameters.values(), *added])
        return run

    def _answer(self, call: Callable[[], object], request: Request, draft: Response) -> Response:
        """Calls the endpoint, and serializes its result. `draft` has the headers that the endpoint sets."""
        caller = getattr(request.state, "caller", None)
        # Check the token again: a request can spend minutes sending its body and waiting for a thread.
        if caller and request.method != "GET" and not caller.still_has_access():
            raise unauthenticated("Your access ended while the request was being sent.")
        if isinstance(result := call(), Response):
            return result
        content = self._model.dump_json(self._model.validate_python(result), by_alias=True)
        return Response(content, self.status_code or 200, draft.headers, "application/json")

    @cached_property
    def _model(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.response_model)


def _join_pool(request: Request, kind: RequestKind) -> None:
    """Counts the request in the pool of `kind`, and no longer in any other."""
    request.state.pool_membership.close()
    request.state.pool_kind = kind
    request.state.pool_membership.enter_context(pool_of(request).accept())


def pooled_router(**options: Any) -> APIRouter:
    return APIRouter(route_class=_PooledRoute, **options)
