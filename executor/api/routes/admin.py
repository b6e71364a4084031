"""Routes for tokens and the audit log."""

from typing import Annotated

from fastapi import Response
from pydantic import Field

from executor.access.audit import AuditEntryView
from executor.access.audit_filter import AuditFilter, matching_entries
from executor.access.tokens import NewTokenView, TokenView
from executor.access.verify import AuditView
from executor.api.bodies import Body
from executor.api.callers import Admin, Viewer
from executor.api.openapi import request_body
from executor.api.paging import Cursor, Limit, Page, decode_cursor, page
from executor.api.pools import RequestKind
from executor.api.routing import pooled_router, runs_as
from executor.domain.access import Access
from executor.domain.model import read_arguments
from executor.domain.values import PositiveDuration

router = pooled_router(tags=["Access"])

_ENTRY_ID = Annotated[str, Field(pattern=r"^[1-9][0-9]{0,14}-[0-9]{1,15}$")]


class NewToken(Access):
    """A token to create. A limit of null allows everything, and an empty list allows nothing."""

    expires_in: PositiveDuration | None = None
    reason: str | None = None


@router.get("/me")
def me(caller: Viewer) -> Access:
    """Get the caller's name, role and limits."""
    return caller.access


@router.post(
    "/tokens", status_code=201, name="token.create", openapi_extra=request_body(NewToken, required=True)
)
def create_token(caller: Admin, body: Body, response: Response) -> NewTokenView:
    """Create a token. Its secret is in `token`, and is returned only this once."""
    response.headers["Cache-Control"] = "no-store"
    return caller.client.tokens.create(**body.read(NewToken).model_dump())


@router.get("/tokens")
def tokens(caller: Admin, limit: Limit = 100, cursor: Cursor = None) -> Page[TokenView]:
    """List the tokens by name, without their secrets."""
    after = decode_cursor(cursor, str) or ""
    return page(((token.name, token) for token in caller.client.tokens.list() if token.name > after), limit)


@router.delete("/tokens/{id:path}", name="token.revoke")
@runs_as(RequestKind.CONTROL)
def revoke_token(caller: Admin, id: str, reason: str | None = None) -> TokenView:
    """Revoke a token, and end its sessions and streams. `id` is its name. This cannot be taken back."""
    return caller.client.tokens.revoke(id, reason=reason)


@router.get("/audit")
def audit(
    caller: Admin,
    plan: str | None = None,
    by: str | None = None,
    since: str | None = None,
    until: str | None = None,
    timezone: str = "UTC",
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Page[AuditEntryView]:
    """List the audit log, newest first.

    `plan` is an id, its start, or a name, which stands for every plan that has had it. `by` is a caller.
    `since` and `until` are times, or how long ago, such as `2h`. `timezone` is for times without an offset.
    """
    given = {"plan": plan, "by": by, "since": since, "until": until, "timezone": timezone}
    wanted, after = read_arguments(AuditFilter, given), decode_cursor(cursor, _ENTRY_ID)
    return page(matching_entries(caller.system.audit, caller.system.plans, wanted, after), limit)


@router.get("/audit/verify", name="audit.verify")
def verify(caller: Admin, against: str | None = None) -> AuditView:
    """Check that no entry of the audit log has been edited or removed.

    To detect a log that was rewritten from the start, pass an earlier check's `last_hash` as `against`.
    """
    return caller.client.audit.verify(against=against)
