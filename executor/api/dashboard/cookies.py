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
    """Returns the value that each form carries. It is made from two cookies that no other site can read."""
    return digest_of(f"form {secret} {request.cookies.get(SESSION, '')}")


async def _form(request: Request) -> dict[str, str]:
    require_same_origin(request)
    form = dict(parse_qsl((await read_body(request, _FORM_BYTES)).decode(errors="replace"), True))
    secret, given = request.cookies.get(CSRF_SECRET), form.pop("csrf", "")
    if not secret or not hmac.compare_digest(given.encode(), csrf_token(request, secret).encode()):
        raise Denied("This form has expired, or did not come from the dashboard. Reload the page.")
    return form


Form = Annotated[dict[str, str], Depends(_form)]
