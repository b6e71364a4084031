"""The page of dead letters, grouped by plan and failure code."""

from itertools import groupby

from fastapi import Request, Response

from executor.access import lists
from executor.api.callers import Operator, Viewer
from executor.api.dashboard.cookies import Form
from executor.api.dashboard.pages import redirect, render
from executor.api.paging import decode_cursor, page
from executor.api.pools import RequestKind
from executor.api.routing import pooled_router, runs_as
from executor.domain.view import counted
from executor.status.views import DeadLetterView

router = pooled_router(prefix="/dead-letters")


@router.get("")
def dead_letters(
    caller: Viewer, request: Request, plan: str | None = None, cursor: str | None = None
) -> Response:
    found = page(lists.dead_letters(caller.finder, plan, None, decode_cursor(cursor, str)), 100)

    def cause(letter: DeadLetterView) -> tuple[str, str, str]:
        return letter.plan_name, letter.plan_id, letter.code

    groups = [list(letters) for _, letters in groupby(sorted(found.items, key=cause), cause)]
    return render(request, "dead_letters", page=found, groups=groups, cursor=cursor, plan=plan)


@router.post("/redrive")
@runs_as(RequestKind.BULK)
def redrive(caller: Operator, request: Request, form: Form) -> Response:
    """Redrives by id, so that only the dead letters that the page showed are retried."""
    request.state.back = "/dead-letters"
    tasks = caller.client.redrive(*form.get("ids", "").split())
    return redirect(request, "/dead-letters", f"Redriving {counted(len(tasks), 'tenant')}.", *caller.warnings)
