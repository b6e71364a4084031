"""Routes for the actions on a plan, or on some of its Tasks."""

from typing import Annotated, NamedTuple, TypeVar

from pydantic import BeforeValidator, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from executor.api.bodies import Body
from executor.api.callers import Operator
from executor.api.openapi import request_body
from executor.api.pools import RequestKind
from executor.api.routes.parameters import PlanOrTaskId
from executor.api.routes.plans import PlanAnswer
from executor.api.routing import pooled_router, runs_as
from executor.domain import limits
from executor.domain.model import Model
from executor.domain.request import Action
from executor.domain.spec import Update
from executor.domain.values import Text
from executor.status.consequences import Consequences

router = pooled_router(tags=["Control"])


T = TypeVar("T")


def _not_null(value: object) -> object:
    if value is None:
        raise ValueError("must not be null; leave it out if you do not want to select by it")
    return value


# A field that narrows an action. Null is refused, because it would select the whole plan, and clients send it
# by accident: for an unset variable, or for an empty list in Go.
Narrowing = Annotated[T | SkipJsonSchema[None], BeforeValidator(_not_null)]
Terminate = Annotated[
    bool, Field(description="Interrupt running steps. A request that was already sent may still take effect.")
]
FromStart = Annotated[bool, Field(description="Run every stage again, with new idempotency keys.")]
ForceRetry = Annotated[bool, Field(description="Retry even if that overwrites a later change to the tenant.")]


class Asking(Model):
    reason: Annotated[Text, Field(max_length=limits.REASON_LENGTH)] | None = Field(
        default=None, description="Why you did this, for the events and the audit log."
    )


class Acting(Asking):
    expect: Narrowing[Text] = Field(
        default=None,
        description="The `stamp` of a preview. The answer is 409 if the action no longer applies, "
        "or if more would now follow.",
    )


class Choosing(Acting):
    """Without `tenants` or `wave`, the action applies to the whole plan."""

    tenants: Narrowing[Annotated[list[Text], Field(min_length=1)]] = Field(
        default=None,
        description="Select these tenants' Tasks. If one does not allow the action, nothing changes.",
    )
    wave: Narrowing[Text] = Field(default=None, description="Select this wave's Tasks that allow the action.")


class Approve(Acting):
    wave: Narrowing[Text] = Field(
        default=None,
        description="Approve only this wave, so that a repeated request cannot open the next one too.",
    )


class Cancel(Choosing):
    terminate: Terminate = False
    force: bool = Field(
        default=False,
        description="Terminate, and free a tenant even if its step is still running. "
        "That step can still take effect.",
    )


class Retry(Choosing):
    from_start: FromStart = False
    force: ForceRetry = False


class Rollback(Choosing):
    terminate: Terminate = False
    force: bool = Field(
        default=False,
        description="Overwrite later changes to the tenant, and stop waiting for an overdue step. "
        "That step can still take effect.",
    )


class Changes(Acting, Update, defer_build=False):
    """A `rate` of "none" removes the rate limit. A null changes nothing.

    `override_freeze` and `override_window` are reasons to start tenants despite the freezes that exist now,
    or outside their windows. They need an admin.
    """

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: object) -> object:
        return (
            {key: value for key, value in given.items() if value is not None}
            if isinstance(given, dict)
            else given
        )


class Previewing(Model):
    """An action, with the arguments that it would be given."""

    action: Action
    tenants: Narrowing[Annotated[list[Text], Field(min_length=1)]] = None
    wave: Narrowing[Text] = None
    force: bool = False
    terminate: bool = False
    from_start: bool = False
    settings: dict[str, str | int | None] | None = Field(default=None, description="The body of an `update`.")


@router.post("/plans/{id}/preview", openapi_extra=request_body(Previewing))
@runs_as(RequestKind.BULK)
def preview(caller: Operator, id: PlanOrTaskId, body: Body) -> Consequences:
    """Say all that an action would do now. Nothing is changed."""
    arguments = body.read(Previewing).model_dump()
    return caller.client.preview(arguments.pop("action"), id, **arguments)


class _ActionRoute(NamedTuple):
    body: type[Asking]
    description: str


_ROUTES = {
    Action.START: _ActionRoute(Acting, "Start a plan that was submitted with `hold`."),
    Action.APPROVE: _ActionRoute(Approve, "Open the wave that is waiting for approval, so its Tasks start."),
    Action.UPDATE: _ActionRoute(
        Changes,
        "Change a plan's priority or limits while it runs. "
        "If its failure budget stopped the plan, a large enough `max_failures` lets it continue.",
    ),
    Action.PAUSE: _ActionRoute(Choosing, "Let running stages end, and start no new ones until `resume`."),
    Action.RESUME: _ActionRoute(
        Choosing, "Continue after a pause. If you paused by tenant or wave, resume in the same way."
    ),
    Action.CANCEL: _ActionRoute(Cancel, "End each Task after its current stage. Nothing is undone."),
    Action.RETRY: _ActionRoute(
        Retry, "Retry failed Tasks from the stage that failed, or continue a rollback that failed."
    ),
    Action.ROLLBACK: _ActionRoute(
        Rollback,
        "Undo what the Tasks did, last stage first. A rollback cannot be paused or cancelled. "
        "**Once a whole plan's rollback has begun, that plan never goes forward again.**",
    ),
}


def _add_route(action: Action, route: _ActionRoute) -> None:
    @runs_as(RequestKind.CONTROL)
    def act(caller: Operator, id: PlanOrTaskId, body: Body) -> PlanAnswer:
        arguments = body.read(route.body).model_dump(exclude_unset=True)
        if arguments.get("rate", "") is None:
            arguments["rate"] = "none"
        plan = getattr(caller.client, action)(id, **arguments)
        return PlanAnswer(**dict(plan), warnings=caller.warnings)

    path, extra = f"/plans/{{id}}/{action}", request_body(route.body)
    router.post(path, name=action.value, description=route.description, openapi_extra=extra)(act)


for _action, _queue_name in _ROUTES.items():
    _add_route(_action, _queue_name)
