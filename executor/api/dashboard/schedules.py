"""The pages that list schedules and show one schedule, and their buttons."""

from fastapi import Request, Response

from executor.api.callers import Operator, Viewer
from executor.api.dashboard.cookies import Form
from executor.api.dashboard.pages import redirect, render
from executor.api.pools import RequestKind
from executor.api.routes.schedules import executions, schedule_page
from executor.api.routing import pooled_router, runs_as
from executor.schedules.week import coming_week

router = pooled_router(prefix="/schedules")

_DONE = {
    "pause": "Paused. A plan or task that was already sent keeps running.",
    "resume": "Resumed, from its next firing.",
}


@router.get("")
def schedules(
    caller: Viewer,
    request: Request,
    name: str | None = None,
    module: str | None = None,
    cursor: str | None = None,
) -> Response:
    labels = {"name": name, "source_module": module}
    found, stats = schedule_page(caller, labels, None, 25, cursor), caller.client.schedules.stats()
    week = coming_week(caller.engine, labels)
    return render(
        request, "schedules", page=found, cursor=cursor, stats=stats, week=week, name=name, module=module
    )


@router.get("/{id}")
def schedule(caller: Viewer, request: Request, id: str, cursor: str | None = None) -> Response:
    view = caller.client.schedules.get(id)
    found = executions(caller, view.id, 25, cursor)
    return render(request, "schedule", schedule=view, page=found, cursor=cursor)


@router.post("/{id}/trigger", name="schedule.trigger")
def trigger(caller: Operator, request: Request, id: str, form: Form) -> Response:
    request.state.back = back = f"/schedules/{id}"
    execution = caller.client.schedules.trigger(id)
    return redirect(
        request, back, f"The schedule did not run: {execution.error}" if execution.error else "Triggered."
    )


@router.get("/{id}/delete", name="schedule.delete")
@runs_as(RequestKind.CONTROL)
def ask_delete(caller: Operator, request: Request, id: str) -> Response:
    return render(request, "ask_delete", schedule=caller.client.schedules.get(id))


@router.post("/{id}/delete", name="schedule.delete")
@runs_as(RequestKind.CONTROL)
def delete(caller: Operator, request: Request, id: str, form: Form) -> Response:
    deleted = caller.client.schedules.delete(id, reason=form.get("reason", "").strip() or None)
    return redirect(request, "/schedules", f"Schedule {deleted.name} is deleted.")


def _add_route(change: str, done: str) -> None:
    @router.post(f"/{{id}}/{change}", name=f"schedule.{change}")
    @runs_as(RequestKind.CONTROL)
    def act(caller: Operator, request: Request, id: str, form: Form) -> Response:
        request.state.back = back = f"/schedules/{id}"
        getattr(caller.client.schedules, change)(id)
        return redirect(request, back, done)


for _change, _done in _DONE.items():
    _add_route(_change, _done)
