"""Renders pages, error pages and redirects."""

import hashlib
from functools import cache, partial
from importlib.resources import files
from secrets import token_urlsafe
from typing import Any
from urllib.parse import quote, unquote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from executor.api.callers import site_of
from executor.api.dashboard import words
from executor.api.dashboard.cookies import CSRF_SECRET, NOTICE, csrf_token, root_of, set_cookie
from executor.api.problems import Problem
from executor.domain.access import Role

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_NOTICE_BYTES = 1000

_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(words.FILTERS)


def url(request: Request, path: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return root_of(request) + path + (f"?{urlencode(given, doseq=True)}" if given else "")


def is_refresh(request: Request) -> bool:
    return "x-refresh" in request.headers


def render(request: Request, template: str, /, status: int = 200, **values: Any) -> Response:
    site, caller = site_of(request), getattr(request.state, "caller", None)
    secret = request.cookies.get(CSRF_SECRET) or token_urlsafe(32)
    notice = "" if is_refresh(request) else unquote(request.cookies.get(NOTICE, ""))
    html = _templates.get_template(f"{template}.html").render(
        url=partial(url, request),
        asset=lambda name: url(request, f"/static/{name}", v=_digest_of(name)),
        csrf=csrf_token(request, secret),
        notice=notice,
        me=caller and caller.access,
        audited_as=caller and caller.by,
        may_act=bool(caller and caller.access.role.covers(Role.OPERATOR)),
        has_sessions=site.authenticate is None,
        flower_url=site.flower_url,
        **values,
    )
    response = HTMLResponse(html, status, _HEADERS)
    if CSRF_SECRET not in request.cookies:
        set_cookie(request, response, CSRF_SECRET, secret)
    if notice:
        set_cookie(request, response, NOTICE, "", 0)
    return response


def redirect(request: Request, path: str, *notices: str, **query: object) -> Response:
    """Redirects to a page that shows `notices`. A form ends this way, so that a reload does not repeat it."""
    response = RedirectResponse(url(request, path, **query), 303, _HEADERS)
    if notices:
        set_cookie(request, response, NOTICE, quote("\n".join(notices).encode()[:_NOTICE_BYTES], safe=""), 60)
    return response


def error_page(request: Request, problem: Problem) -> Response:
    if problem.status == 401 and site_of(request).authenticate is None:
        if request.method != "GET":
            return render(
                request, "sign_in", 401, next=getattr(request.state, "next", "/"), error=problem.detail
            )
        path = request.scope["path"].removeprefix(root_of(request))
        query = request.scope["query_string"].decode("latin-1")
        here = quote(path) + (f"?{query}" if query else "")
        return redirect(request, "/sign-in", next=None if here == "/" else here)
    back = getattr(request.state, "back", None)
    response = render(
        request, "error", problem.status, problem=problem, back=back, is_read=request.method == "GET"
    )
    response.headers.update(problem.headers)
    if problem.status == 503 and request.method == "GET":
        response.headers["Refresh"] = str(problem.retry_after)
    return response


@cache
def _digest_of(asset: str) -> str:
    """Returns a digest for a static file's URL, so that a browser does not use an older release's copy."""
    return hashlib.sha256((files(__package__) / "static" / asset).read_bytes()).hexdigest()[:8]
