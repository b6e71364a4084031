"""Builds the FastAPI app from the routes, the dashboard, authentication and error handling."""

from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from executor.access.audit import EntryPoint
from executor.api import dashboard
from executor.api.callers import Site, identify_by_host, identify_by_token
from executor.api.methods import allowed_methods, head_as_get
from executor.api.metrics import FleetCollector
from executor.api.openapi import document
from executor.api.pools import RequestKind, pool_of
from executor.api.problems import Problem
from executor.api.refusals import Refusals
from executor.api.routes import PREFIX, routes
from executor.api.routing import pooled_router, runs_as
from executor.client.system import LazySystem
from executor.domain.errors import ExecutorError
from executor.local.store import Kind
from executor.settings import Settings


def create_app(redis_url: str | None = None, *, authenticate: Callable[..., Any] | None = None) -> FastAPI:
    """Returns the API and the dashboard as an app, which you can mount in your own.

    `authenticate` replaces Executor's tokens. It is a FastAPI dependency that returns the caller's `Access`.
    To refuse a caller, it returns None or raises HTTPException.
    """
    settings = Settings.load(**({} if redis_url is None else {"redis_url": redis_url}))
    return build_app(Site(LazySystem(settings), settings.flower_url, authenticate))


def build_app(site: Site) -> FastAPI:
    # FastAPI's documentation pages are off, because they load their scripts from other sites.
    app = FastAPI(
        title="Executor",
        version=version("rollout-executor"),
        openapi_url=None,
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name.replace(".", "_"),
    )
    app.state.site = site
    app.add_middleware(head_as_get)
    guard = Depends(
        identify_by_host(site.authenticate, EntryPoint.HTTP) if site.authenticate else identify_by_token
    )
    app.include_router(routes, prefix=PREFIX, dependencies=[guard])
    app.include_router(_health(site))
    app.include_router(_metrics(site), dependencies=[guard] if site.authenticate else [])
    app.include_router(_document(app))
    dashboard.add_to(app, site)
    app.openapi = cache(partial(document, app.openapi, site.lazy.settings))  # type: ignore[method-assign]
    _handle_errors(app, site)
    return app


def _handle_errors(app: FastAPI, site: Site) -> None:
    refusals = Refusals(site.lazy)

    def explain(request: Request, error: Exception) -> Response:
        problem = Problem.of(error)
        # A static file is not one of the app's routes, and keeps the Allow header that Starlette gave it.
        if problem.status == 405 and not isinstance(request.scope.get("endpoint"), StaticFiles):
            problem.headers["Allow"] = allowed_methods(app, request.scope)
        path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
        is_page = not path.startswith(("/api/", "/healthz", "/metrics", "/openapi.json"))
        refusals.record(request, problem, EntryPoint.DASHBOARD if is_page else EntryPoint.HTTP)
        return dashboard.error_page(request, problem) if is_page else problem.response()

    async def answer(request: Request, error: Exception) -> Response:
        return await pool_of(request).run_quick(explain, request, error)

    for kind in (ExecutorError, HTTPException, RequestValidationError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, answer)


def _document(app: FastAPI) -> APIRouter:
    """Serves /openapi.json from a thread. FastAPI's own route would build the document on the event loop."""
    router = pooled_router(include_in_schema=False)

    @router.get("/openapi.json")
    def openapi(request: Request) -> Response:
        root = request.scope.get("root_path", "").rstrip("/")
        return JSONResponse(app.openapi() | ({"servers": [{"url": root}]} if root else {}))

    return router


def _health(site: Site) -> APIRouter:
    router = pooled_router(tags=["Fleet"])

    @router.get("/healthz")
    @runs_as(RequestKind.HEALTH)
    def healthz() -> dict[str, str]:
        """Check that the server can reach Redis. Answers 503 if it cannot, and `warning` on memory://."""
        system = site.lazy.get()
        system.connection.now()
        return {"status": "warning" if system.store.kind is Kind.MEMORY else "ok"}

    return router


def _metrics(site: Site) -> APIRouter:
    router = pooled_router(tags=["Fleet"])

    @router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    @runs_as(RequestKind.METRICS)
    def metrics() -> Response:
        """Get the whole fleet's metrics in Prometheus's text format. Every server reports the same."""
        return Response(generate_latest(FleetCollector(site.lazy.get())), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router
