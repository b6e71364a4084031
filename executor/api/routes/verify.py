"""Routes that start a verification, and read what it has found."""

from typing import Annotated

from fastapi import Path
from pydantic import Field

from executor.access.verifications import CallersVerifications
from executor.api.bodies import Body
from executor.api.callers import Operator
from executor.api.openapi import request_body
from executor.api.paging import Cursor, Limit, Page, decode_cursor, page
from executor.api.pools import RequestKind
from executor.api.routes.control import Narrowing
from executor.api.routes.parameters import PlanOrTaskId
from executor.api.routing import pooled_router, runs_as
from executor.domain import limits
from executor.domain.model import Model
from executor.domain.values import Text
from executor.verify.views import VerificationView, VerifiedTenantView

router = pooled_router(tags=["Plans"])

VerificationId = Annotated[str, Path(description="The `id` that starting the verification returned.")]
_INDEX = Annotated[int, Field(ge=0, le=limits.TENANTS)]


class Verify(Model):
    """Without `tenants` or `wave`, it covers all the completed tenants within the caller's limits."""

    tenants: Narrowing[Annotated[list[Text], Field(min_length=1)]] = Field(
        default=None, description="Verify only these tenants."
    )
    wave: Narrowing[Text] = Field(default=None, description="Verify only this wave's tenants.")


@router.post("/plans/{id}/verify", status_code=202, openapi_extra=request_body(Verify))
@runs_as(RequestKind.BULK)
def verify(caller: Operator, id: PlanOrTaskId, body: Body) -> VerificationView:
    """Have the workers read each completed tenant's writes again, and repeat its last check.

    It changes nothing, and answers at once. Poll the verification until it has `ended`.
    """
    chosen = body.read(Verify)
    return caller.client.start_verification(id, tenants=chosen.tenants, wave=chosen.wave)


@router.get("/verifications/{id}")
def verification(caller: Operator, id: VerificationId) -> VerificationView:
    """Get how far a verification has come."""
    return caller.client.verification(id)


@router.get("/verifications/{id}/tenants")
def verified_tenants(
    caller: Operator, id: VerificationId, limit: Limit = 100, cursor: Cursor = None
) -> Page[VerifiedTenantView]:
    """List each tenant's result, with its fields. A tenant that has no result yet is `unknown`."""
    verifications = CallersVerifications(caller.finder, caller.system.verifications)
    after = decode_cursor(cursor, _INDEX)
    return page(verifications.tenants(verifications.find(id), 0 if after is None else after + 1), limit)


@router.post("/verifications/{id}/stop")
@runs_as(RequestKind.CONTROL)
def stop_verification(caller: Operator, id: VerificationId) -> VerificationView:
    """Stop a verification. What it has found stays."""
    return caller.client.stop_verification(id)
