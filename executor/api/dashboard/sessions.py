"""Signs users in and out. A session belongs to a token, and ends when the token does."""

import re

from fastapi import Request, Response

from executor.access.audit import EntryPoint
from executor.access.tokens import digest_of, new_secret
from executor.api.callers import Caller, site_of, unauthenticated
from executor.api.dashboard.cookies import SESSION, SessionForm, set_cookie
from executor.api.dashboard.pages import redirect, render
from executor.api.pools import RequestKind, pool_of
from executor.api.routing import pooled_router, runs_as

router = pooled_router()

_SESSION_SECONDS = 12 * 3600
# A browser reads `//host` and `/\host` as another site, and signing in must never lead there.
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")


async def identify_by_session(request: Request) -> None:
    await pool_of(request).run_quick(_identify, request)


def _identify(request: Request) -> None:
    site, session = site_of(request), request.cookies.get(SESSION)
    digest = session and site.lazy.get().tokens.token_of(digest_of(session))
    if not digest or (access := site.access_of(digest)) is None:
        raise unauthenticated("Your session has ended, so nothing was done. Sign in again.")
    Caller(request, EntryPoint.DASHBOARD, access, digest)


@router.get("/sign-in")
@runs_as(RequestKind.CONTROL)
def sign_in_page(request: Request, token: str = "", next: str = "/") -> Response:
    """Only the link from `executor up` signs in at once. Other tokens last, and URLs end up in logs."""
    if token and digest_of(token) == site_of(request).up_token_digest:
        return _start_session(request, token, next)
    stale = "That link has expired. Each `executor up` prints a new one."
    return render(request, "sign_in", status=401 if token else 200, next=next, error=token and stale)


@router.post("/sign-in")
@runs_as(RequestKind.CONTROL)
def sign_in(request: Request, form: SessionForm) -> Response:
    return _start_session(request, form.get("token", "").strip(), form.get("next", "/"))


@router.post("/sign-out")
@runs_as(RequestKind.CONTROL)
def sign_out(request: Request, form: SessionForm) -> Response:
    site_of(request).lazy.get().tokens.sign_out(digest_of(request.cookies.get(SESSION, "")))
    response = redirect(request, "/sign-in", "You have signed out.")
    set_cookie(request, response, SESSION, "", 0)
    return response


def _start_session(request: Request, token: str, next: str) -> Response:
    if not _LOCAL_PATH.fullmatch(next):
        next = "/"
    request.state.next = next
    digest = digest_of(token)
    if (access := site_of(request).access_of(digest)) is None:
        raise unauthenticated("That token is unknown, has expired, or has been revoked.")
    caller, session = Caller(request, EntryPoint.DASHBOARD, access, digest), new_secret()
    with caller.audit("sign_in", address=request.client and request.client.host):
        caller.system.tokens.sign_in(digest_of(session), digest, _SESSION_SECONDS)
    # The new cookie replaces the earlier session's, and then nobody could sign out of that one.
    if earlier := request.cookies.get(SESSION):
        caller.system.tokens.sign_out(digest_of(earlier))
    response = redirect(request, next)
    set_cookie(request, response, SESSION, session, _SESSION_SECONDS)
    return response
