"""Routes for dead letters: the Tasks that failed, or failed to roll back."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

from executor.access import lists
from executor.access.dead_letters import listed
from executor.api.bodies import Body
from executor.api.callers import Operator, Viewer
from executor.api.openapi import request_body
from executor.api.paging import Cursor, Limit, Page, decode_cursor, page
from executor.api.pools import RequestKind
from executor.api.routes.control import Asking, ForceRetry, FromStart, Narrowing
from executor.api.routes.parameters import FailureCode
from executor.api.routing import pooled_router, runs_as
from executor.domain.errors import NotFound
from executor.domain.values import Text
from executor.status.views import DeadLetterView, TaskView

router = pooled_router(prefix="/dead-letters", tags=["Dead letters"])


class Redrive(Asking):
    from_start: FromStart = False
    force: ForceRetry = False


class Letters(Asking):
    """Selects the dead letters that match every filter. Give at least one of `ids`, `plan` and `code`."""

    ids: Annotated[list[Text], Field(min_length=1, default_factory=list)]
    plan: Narrowing[Text] = None
    code: Narrowing[Text] = None
    stage: Narrowing[Text] = None


class RedriveLetters(Letters, Redrive):
    """Selects the dead letters that match every filter. Give at least one of `ids`, `plan` and `code`."""


class TasksAnswer(Page[TaskView]):
    warnings: list[str]


@router.get("")
def dead_letters(
    caller: Viewer,
    plan: str | None = None,
    code: FailureCode = None,
    stage: Annotated[str | None, Query(description="Select only those that failed in this stage.")] = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Page[DeadLetterView]:
    """List the dead letters: the Tasks that failed, or failed to roll back."""
    return page(listed(caller.finder, plan, code, stage, decode_cursor(cursor, str)), limit)


@router.get("/{id}")
def dead_letter(caller: Viewer, id: str) -> DeadLetterView:
    """Get a dead letter by its Task's id, with its recent errors and last response."""
    for letter in caller.client.dead_letters(id):
        return letter
    raise NotFound(f"There is no dead letter {id!r}.")


@router.post("/redrive", openapi_extra=request_body(RedriveLetters, required=True))
@runs_as(RequestKind.BULK)
def redrive(caller: Operator, body: Body) -> TasksAnswer:
    """Retry dead letters from the stage that failed, or continue their failed rollbacks."""
    arguments = body.read(RedriveLetters).model_dump()
    return TasksAnswer(
        items=caller.client.redrive(*arguments.pop("ids"), **arguments), warnings=caller.warnings
    )


@router.post("/drop", openapi_extra=request_body(Letters, required=True))
@runs_as(RequestKind.BULK)
def drop(caller: Operator, body: Body) -> TasksAnswer:
    """Record that you fixed dead letters by hand. Their Tasks keep their status."""
    arguments = body.read(Letters).model_dump()
    return TasksAnswer(items=caller.client.drop(*arguments.pop("ids"), **arguments), warnings=caller.warnings)


@router.post("/{id}/redrive", name="redrive", operation_id="redrive_one", openapi_extra=request_body(Redrive))
@runs_as(RequestKind.CONTROL)
def redrive_one(caller: Operator, id: str, body: Body) -> TaskView:
    """Retry one dead letter from the stage that failed, or continue its failed rollback."""
    caller.client.redrive(id, **body.read(Redrive).model_dump())
    return lists.task(caller.finder, id)


@router.post("/{id}/drop", name="drop", operation_id="drop_one", openapi_extra=request_body(Asking))
@runs_as(RequestKind.CONTROL)
def drop_one(caller: Operator, id: str, body: Body) -> TaskView:
    """Record that you fixed one dead letter by hand. Its Task keeps its status."""
    caller.client.drop(id, reason=body.read(Asking).reason)
    return lists.task(caller.finder, id)
