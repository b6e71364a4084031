"""Supports HEAD and the Allow header. FastAPI gives each route only the one method that it names."""

from fastapi import FastAPI
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
_IS_HEAD = "executor.is_head"


def head_as_get(app: ASGIApp) -> ASGIApp:
    """Routes HEAD as GET. The server still omits the body, because its own ASGI scope still says HEAD."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "HEAD":
            scope = {**scope, "method": "GET", _IS_HEAD: True}
        await app(scope, receive, send)

    return serve


def is_head(scope: Scope) -> bool:
    return _IS_HEAD in scope


def allowed_methods(app: FastAPI, scope: Scope) -> str:
    """Returns the Allow header's value: the methods of all routes that match the request's path."""
    asked = {"type": "http", "path": scope["path"], "root_path": scope.get("root_path", ""), "headers": []}
    allowed = [
        method
        for method in _METHODS
        if any(route.matches({**asked, "method": method})[0] is Match.FULL for route in app.routes)
    ]
    return ", ".join("GET, HEAD" if method == "GET" else method for method in allowed)
