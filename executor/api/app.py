"""The routes of `executor serve`."""

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from executor.api.metrics import FleetCollector
from executor.domain.errors import Unreachable
from executor.infrastructure.servers.store import Kind
from executor.wiring.system import LazySystem


def create_app(system: LazySystem) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from elsewhere.
    app = FastAPI(title="Executor", docs_url=None, redoc_url=None)

    @app.get("/healthz")
    def healthz() -> dict[str, str]:
        """503 while Redis cannot be reached."""
        system.get().connection.now()
        return {"status": "warning" if system.get().store.kind is Kind.MEMORY else "ok"}

    @app.get("/metrics")
    def metrics() -> Response:
        """The whole fleet's, in Prometheus's text format."""
        return Response(generate_latest(FleetCollector(system.get())), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.exception_handler(Unreachable)
    def unreachable(request: Request, error: Unreachable) -> Response:
        problem = {"title": "Redis cannot be reached", "status": 503}
        return JSONResponse(problem, 503, media_type="application/problem+json")

    return app
