"""The dashboard's cookies, and the CSRF check that a form comes from one of its own pages."""

import hmac
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Request, Response

from executor.access.tokens import digest_of
from executor.api.bodies import read_body
from executor.api.callers import require_same_origin
from executor.domain import limits
from executor.domain.errors import Denied

SESSION, CSRF_SECRET, NOTICE = "executor_session", "executor_forms", "executor_notice"
_FORM_BYTES = 64 * limits.KIB


def root_of(request: Request) -> str:
    """Returns the path at which the app is mounted."""
    return str(request.scope.get("root_path", "")).rstrip("/")


def set_cookie(
    request: Request, response: Response, name: str, value: str, seconds: int | None = None
) -> None:
    path, secure = root_of(request) or "/", request.url.scheme == "https"
    response.set_cookie(name, value, seconds, path=path, secure=secure, httponly=True, samesite="lax")


def csrf_token(request: Request, secret: str) -> str:
    """Returns the value that each form carries. It is made from two cookies that no other site can read.

    Its first part belongs to the browser, and the rest to the browser's current session.
    """
    return _browser_part(secret) + digest_of(f"form {secret} {request.cookies.get(SESSION, '')}")


def _browser_part(secret: str) -> str:
    return digest_of(f"browser {secret}")


async def _form(request: Request) -> dict[str, str]:
    form, secret = await _read_form(request), request.cookies.get(CSRF_SECRET)
    if not secret or not _same(form.pop("csrf", ""), csrf_token(request, secret)):
        raise Denied("This form has expired, or did not come from the dashboard. Reload the page.")
    return form


async def _session_form(request: Request) -> dict[str, str]:
    form, secret = await _read_form(request), request.cookies.get(CSRF_SECRET)
    expected = _browser_part(secret or "")
    if not secret or not _same(form.pop("csrf", "")[: len(expected)], expected):
        still = " You are still signed in." if SESSION in request.cookies else ""
        raise Denied(f"This form has expired, or did not come from the dashboard.{still} Reload the page.")
    return form


async def _read_form(request: Request) -> dict[str, str]:
    require_same_origin(request)
    return dict(parse_qsl((await read_body(request, _FORM_BYTES)).decode(errors="replace"), True))


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


Form = Annotated[dict[str, str], Depends(_form)]
# A form that signs in or out. It may come from a page that this browser loaded in an earlier session.
SessionForm = Annotated[dict[str, str], Depends(_session_form)]
