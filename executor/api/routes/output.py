"""Routes that show what steps have printed and returned."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

from executor.access import lists
from executor.api.callers import Caller, Viewer
from executor.api.paging import Cursor, Limit, Page, decode_cursor, encode_cursor, page
from executor.api.routes.parameters import PlanOrTaskId, Repeatable, TaskId
from executor.api.routing import pooled_router
from executor.status.logs import read_log
from executor.status.views import LogEntryView, OutputView

router = pooled_router(tags=["Plans"])

Stage = Annotated[
    str | None,
    Query(
        description="Select only this stage, `preflight`, or a part of a rollback such as `undo STAGE`. "
        "Without a tenant, it may be `before`, `after` or `finally`."
    ),
]
Later = Annotated[
    str | None, Query(description="To get only what is new, pass the previous answer's `last`.")
]
_BYTE = Annotated[int, Field(ge=0, lt=2**53)]


class LogPage(Page[LogEntryView]):
    last: str = Field(description="The `cursor` to poll with for later text.")
    ended: bool = Field(description="Whether the Task has ended, so that polling can stop.")


@router.get("/plans/{id}/logs")
def plan_logs(
    caller: Viewer, id: PlanOrTaskId, tenant: str | None = None, stage: Stage = None, cursor: Later = None
) -> LogPage:
    """Get what the steps of one tenant's Task have printed, oldest first, on one page."""
    return _log_page(caller, lists.task_id_in(caller.finder, id, tenant, stage), stage, cursor)


@router.get("/tasks/{id}/logs")
def task_logs(caller: Viewer, id: TaskId, stage: Stage = None, cursor: Later = None) -> LogPage:
    """Get what a Task's steps have printed, oldest first, on one page."""
    return _log_page(caller, lists.task(caller.finder, id).id, stage, cursor)


@router.get("/plans/{id}/outputs")
def outputs(
    caller: Viewer,
    id: PlanOrTaskId,
    step: Annotated[str | None, Query(description="Select only the step with this `id`.")] = None,
    tenant: Repeatable = None,
    wave: str | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Page[OutputView]:
    """List the outputs of a plan's steps, by Task. Secrets are masked, and sensitive outputs are left out."""
    chosen = caller.finder.select(id, tenant, wave)
    return page(lists.outputs(caller.finder, chosen, step, decode_cursor(cursor, tuple[int, str])), limit)


def _log_page(caller: Caller, task_id: str, stage: str | None, cursor: str | None) -> LogPage:
    part = read_log(caller.engine, task_id, stage, decode_cursor(cursor, _BYTE) or 0)
    return LogPage(items=part.entries, last=encode_cursor(part.end), ended=part.ended)
