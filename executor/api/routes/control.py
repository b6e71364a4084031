"""The actions on a plan, or on some of its Tasks."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field, field_validator

from executor.api.bodies import Body
from executor.api.callers import Operator
from executor.api.openapi import takes
from executor.api.routes.plans import PlanAnswer
from executor.client import Client
from executor.domain import limits
from executor.domain.model import Model
from executor.domain.request import Action
from executor.domain.spec import Update
from executor.domain.values import Text

router = APIRouter(tags=["Control"])


class Asking(Model):
    reason: Annotated[Text, Field(max_length=limits.REASON_LENGTH)] | None = None


class Choosing(Asking):
    """Without `tenants` or `wave`, the whole plan."""

    tenants: Annotated[list[Text], Field(min_length=1)] | None = None
    wave: Text | None = None

    @field_validator("tenants", mode="before")
    @classmethod
    def _not_null(cls, tenants: object) -> object:
        # Go and others write an empty list so.
        if tenants is None:
            raise ValueError("must not be null; for the whole plan, leave it out")
        return tenants


class Approve(Asking):
    wave: Text | None = None


class Cancel(Choosing):
    terminate: bool = False


class Retry(Choosing):
    from_start: bool = False
    force: bool = False


class Rollback(Cancel):
    force: bool = False


class Changes(Asking, Update):
    """A `rate` of "none" lifts it."""


TERMS: dict[Action, type[Asking]] = {
    Action.START: Asking,
    Action.APPROVE: Approve,
    Action.UPDATE: Changes,
    Action.PAUSE: Choosing,
    Action.RESUME: Choosing,
    Action.CANCEL: Cancel,
    Action.RETRY: Retry,
    Action.ROLLBACK: Rollback,
}


def _add(action: Action, model: type[Asking]) -> None:
    def act(caller: Operator, id: str, body: Body) -> PlanAnswer:
        terms = body.read(model).model_dump(exclude_unset=True)
        if terms.get("rate", "") is None:
            terms["rate"] = "none"
        plan = getattr(caller.client, action)(id, **terms)
        return PlanAnswer(**dict(plan), warnings=caller.warnings)

    about = getattr(Client, action).__doc__.partition(" With `wait`")[0]
    router.post(f"/plans/{{id}}/{action}", name=action.value, description=about, openapi_extra=takes(model))(
        act
    )


for _action, _model in TERMS.items():
    _add(_action, _model)
