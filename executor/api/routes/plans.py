"""Routes that submit plans, and show plans, Tasks and tenants."""

from typing import Annotated

from fastapi import Header, Query, Request, Response
from pydantic import Field

from executor.access import lists, tenants
from executor.api.bodies import Body
from executor.api.callers import Caller, Operator, Viewer
from executor.api.headers import unquoted
from executor.api.openapi import request_body
from executor.api.paging import SCORE_AND_ID, Cursor, Limit, Page, decode_cursor, page
from executor.api.pools import RequestKind, require_pool
from executor.api.routes.parameters import FailureCode, PlanId, PlanOrTaskId, Repeatable, TaskId
from executor.api.routing import pooled_router, runs_as
from executor.domain.errors import BadInput
from executor.planfile.check import check
from executor.planfile.checks.plan import CheckedPlan
from executor.planfile.checks.selection import Criteria
from executor.planfile.checks.tenants import fetches_tenants
from executor.planfile.files.scalars import resolve_in_plan
from executor.planfile.selectors import NothingBehind, SelectorArguments, parse_selectors
from executor.planfile.validation import describe_checked
from executor.planfile.views import NothingBehindView, SelectionView, ValidationView
from executor.status.views import PlanView, TaskView, TenantView

router = pooled_router(tags=["Plans"])

_RESERVED_KEY_PREFIXES = ("schedule:", "celery:")

Only = Annotated[list[str] | None, Query(description="Take only these tenants, as in `a,b`.")]
Exclude = Annotated[list[str] | None, Query(description="Leave out these tenants, as in `a,b`.")]
Where = Annotated[list[str] | None, Query(description="Take only tenants with `FIELD=VALUE`. All must hold.")]
Behind = Annotated[bool, Query(description="Take only the tenants that are not at the plan's version.")]


class PlanAnswer(PlanView):
    warnings: list[str] = Field(description="Warnings about the plan, or about Tasks that an action skipped.")


class SubmittedPlan(PlanAnswer):
    selection: SelectionView | None = Field(description="The counts of tenants, if selectors narrowed them.")


class TenantPage(TenantView):
    next: str | None


@router.post(
    "/plans",
    status_code=201,
    responses={200: {"model": NothingBehindView, "description": "Nothing is behind, so no plan was made."}},
    response_model=SubmittedPlan,
    openapi_extra=request_body("Plan", required=True),
)
@runs_as(RequestKind.CHECK)
def submit(
    caller: Operator,
    body: Body,
    request: Request,
    response: Response,
    key: Annotated[
        str | None,
        Header(
            alias="Idempotency-Key", description="The same key returns the same plan, and starts nothing new."
        ),
    ] = None,
    hold: Annotated[bool, Query(description="Store the plan, but run nothing until `start`.")] = False,
    only: Only = None,
    exclude: Exclude = None,
    where: Where = None,
    behind: Behind = False,
    override_freeze: Annotated[
        str | None,
        Query(description="A reason to start tenants despite the freezes that exist now. Needs an admin."),
    ] = None,
    override_window: Annotated[
        str | None, Query(description="A reason to start tenants outside their windows. Needs an admin.")
    ] = None,
) -> SubmittedPlan | Response:
    """Submit a plan, in JSON or YAML. Unless you set `hold`, it starts changing tenants at once."""
    key = key and unquoted(key)
    if key and key.startswith(_RESERVED_KEY_PREFIXES):
        raise BadInput(
            f"Keys that begin with {' or '.join(_RESERVED_KEY_PREFIXES)} are reserved for Executor."
        )
    checked = _check(caller, body, request, parse_selectors(only, exclude, where, behind))
    try:
        plan_id = caller.submit(
            checked, key, None, hold=hold, override_freeze=override_freeze, override_window=override_window
        )
    except NothingBehind as nothing:
        return Response(nothing.result.model_dump_json(), media_type="application/json")
    plan = caller.client.status(plan_id)
    response.headers["Location"] = f"{request.url.path}/{plan.id}"
    told = (warning.removeprefix("Warning: ") for warning in caller.warnings)
    warnings = list(dict.fromkeys([*checked.warnings, *told]))
    # A repeated key returns a plan that was selected earlier, and today's counts may not be its own.
    selection = checked.selection if len(checked.tenants) == plan.total else None
    return SubmittedPlan(**dict(plan), warnings=warnings, selection=selection)


@router.post("/plans/validate", openapi_extra=request_body("Plan", required=True))
@runs_as(RequestKind.CHECK)
def validate(
    caller: Operator,
    body: Body,
    request: Request,
    only: Only = None,
    exclude: Exclude = None,
    where: Where = None,
    behind: Behind = False,
) -> ValidationView:
    """Check a plan, in JSON or YAML, without submitting it. A 422 lists its problems."""
    checked = _check(caller, body, request, parse_selectors(only, exclude, where, behind))
    caller.permissions.require_plan(checked)
    return describe_checked(checked)


@router.get("/plans")
def plans(
    caller: Viewer,
    name: str | None = None,
    status: Repeatable = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Page[PlanView]:
    """List plans, newest first."""
    return page(lists.plans(caller.finder, name, status or (), decode_cursor(cursor, SCORE_AND_ID)), limit)


@router.get("/plans/{id}")
def plan(caller: Viewer, id: PlanId) -> PlanView:
    """Get a plan's progress, its failures, and what its Tasks are waiting for."""
    return caller.client.status(id)


@router.get("/plans/{id}/tasks")
def tasks(
    caller: Viewer,
    id: PlanOrTaskId,
    status: str | None = None,
    tenant: Repeatable = None,
    wave: str | None = None,
    code: FailureCode = None,
    match: Annotated[str | None, Query(description="A part of the tenant's id, in any case.")] = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Page[TaskView]:
    """List a plan's Tasks by wave, and within a wave in the order of the plan's tenants."""
    chosen = caller.finder.select(id, tenant, wave)
    after = decode_cursor(cursor, int)
    return page(lists.tasks(caller.finder, chosen, status, code, after=after, match=match), limit)


@router.get("/tasks/{id}")
def task(caller: Viewer, id: TaskId) -> TaskView:
    """Get one Task."""
    return lists.task(caller.finder, id)


@router.get("/tenants/{id:path}")
def tenant(caller: Viewer, id: str, limit: Limit = 100, cursor: Cursor = None) -> TenantPage:
    """Get a tenant's versions, the plan that holds it, and what each plan did to it, the latest first."""
    found = page(tenants.history(caller.finder, id, decode_cursor(cursor, SCORE_AND_ID)), limit)
    return TenantPage(**dict(tenants.describe(caller.finder, id, found.items)), next=found.next)


def _check(caller: Caller, body: Body, request: Request, selectors: SelectorArguments) -> CheckedPlan:
    source = body.source(resolve_in_plan)
    caller.permissions.require_no_fetch(source.data)
    if fetches_tenants(source.data):
        require_pool(request, RequestKind.FETCH)
    narrowing = caller.narrowing(Criteria.from_arguments(**selectors))
    return check(source, {}, caller.settings, caller.lazy.capabilities, narrowing=narrowing)
