"""Routes for the versions that tenants have."""

from executor.access import versions as access
from executor.api.bodies import Body
from executor.api.callers import Operator, Viewer
from executor.api.openapi import request_body
from executor.api.paging import Cursor, Limit, Page, decode_cursor, page
from executor.api.routing import pooled_router
from executor.versions.record import VersionState
from executor.versions.requests import Forgetting, Recording
from executor.versions.store import RecordFilter
from executor.versions.views import ForgottenView, RecordedView, SpreadView, VersionView

router = pooled_router(tags=["Versions"])


@router.get("/versions")
def versions(
    caller: Viewer,
    name: str | None = None,
    version: str | None = None,
    tenant: str | None = None,
    state: VersionState | None = None,
    behind: bool = False,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Page[VersionView]:
    """List which version of each plan name each tenant has, by name and then by tenant."""
    after = decode_cursor(cursor, tuple[str, str]) or ("", "")
    wanted = RecordFilter(version, state)
    if behind:
        wanted = access.only_behind(caller.finder, name, wanted)
    return page(access.versions(caller.finder, name, wanted, tenant, after), limit)


@router.get("/versions/counts")
def version_counts(
    caller: Viewer, name: str | None = None, limit: Limit = 100, cursor: Cursor = None
) -> Page[SpreadView]:
    """Count the tenants of each plan name by their versions."""
    spreads = access.spreads(caller.finder, name, after=decode_cursor(cursor, str) or "")
    return page(((spread.name, spread) for spread in spreads), limit)


@router.post("/versions/record", name="record", openapi_extra=request_body(Recording, required=True))
def record(caller: Operator, body: Body) -> RecordedView:
    """Record a version that tenants reached without Executor. No step runs."""
    return caller.client.record(**body.read(Recording).model_dump())


@router.post("/versions/forget", name="forget", openapi_extra=request_body(Forgetting, required=True))
def forget(caller: Operator, body: Body) -> ForgottenView:
    """Forget the versions of tenants that have left, or those of a plan name."""
    given = body.read(Forgetting)
    return caller.client.forget(*given.tenants or (), name=given.name, reason=given.reason)
