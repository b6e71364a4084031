"""Routes for freezes."""

from executor.api.bodies import Body
from executor.api.callers import Operator, Viewer
from executor.api.openapi import request_body
from executor.api.paging import Cursor, Limit, Page, decode_cursor, page
from executor.api.pools import RequestKind
from executor.api.routing import pooled_router, runs_as
from executor.windows.freeze_spec import FreezeSpec
from executor.windows.views import FreezeView

router = pooled_router(tags=["Freezes"])


@router.post(
    "/freezes", status_code=201, name="freeze.add", openapi_extra=request_body(FreezeSpec, required=True)
)
@runs_as(RequestKind.CONTROL)
def add_freeze(caller: Operator, body: Body) -> FreezeView:
    """Stop new starts in every plan that the freeze covers. Begun Tasks finish, and rollbacks pass."""
    return caller.client.freezes.add(**body.read(FreezeSpec).model_dump())


@router.get("/freezes")
def freezes(caller: Viewer, limit: Limit = 100, cursor: Cursor = None) -> Page[FreezeView]:
    """List the freezes that are in force or still to come, by name."""
    after = decode_cursor(cursor, str) or ""
    return page(
        ((freeze.name, freeze) for freeze in caller.client.freezes.list() if freeze.name > after), limit
    )


@router.delete("/freezes/{id:path}", name="freeze.lift")
@runs_as(RequestKind.CONTROL)
def lift_freeze(caller: Operator, id: str, reason: str | None = None) -> FreezeView:
    """Lift a freeze, so that the Tasks which it stopped go on. `id` is its name."""
    return caller.client.freezes.lift(id, reason=reason)
