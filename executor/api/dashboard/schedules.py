"""The pages that list schedules and show one schedule, and their buttons."""

from fastapi import Request, Response

from executor.api.callers import Caller, Operator, Viewer
from executor.api.dashboard.cookies import Form
from executor.api.dashboard.pages import redirect, render
from executor.api.pools import RequestKind
from executor.api.routes.schedules import executions, schedule_page
from executor.api.routing import pooled_router, runs_as
from executor.client.schedules import Schedules
from executor.domain.states import ScheduleStatus
from executor.schedules import manage, select, wording
from executor.schedules.describe import describe_schedules, describe_sent
from executor.schedules.shown import ScheduleChanged, stamp_of
from executor.schedules.views import ScheduleView
from executor.schedules.week import coming_week

router = pooled_router(prefix="/schedules")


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
        request,
        "schedules",
        page=found,
        cursor=cursor,
        stats=stats,
        week=week,
        name=name,
        module=module,
        wording=wording,
    )


@router.get("/{id}")
def schedule(caller: Viewer, request: Request, id: str, cursor: str | None = None) -> Response:
    view = caller.client.schedules.get(id)
    found = executions(caller, view.id, 25, cursor)
    return render(
        request,
        "schedule",
        schedule=view,
        page=found,
        cursor=cursor,
        actions=_actions_of(view),
        wording=wording,
    )


def _ask(
    caller: Caller, request: Request, id: str, action: str, changed: str = "", reason: str = ""
) -> Response:
    """Renders an action's confirmation. `changed` says why the user is asked a second time."""
    stored, _ = manage.get(caller.engine, select.find(caller.engine, id))
    (view,) = describe_schedules(caller.engine, [stored])
    if action not in _actions_of(view):
        gone = changed or "The schedule has changed."
        return redirect(request, f"/schedules/{view.id}", gone, f"It is now {view.status.lower()}.")
    sent = describe_sent(stored)
    return render(
        request,
        "ask_schedule",
        409 if changed else 200,
        schedule=view,
        action=action,
        sent=sent,
        waiting=view.open_executions - len(sent),
        stamp=stamp_of(stored),
        changed=changed,
        reason=reason,
        wording=wording,
    )


def _actions_of(schedule: ScheduleView) -> list[str]:
    if schedule.status.ended:
        return ["delete"]
    return ["pause" if schedule.status is ScheduleStatus.ACTIVE else "resume", "trigger", "delete"]


def _carry_out(caller: Caller, schedules: Schedules, id: str, action: str, reason: str | None) -> list[str]:
    """Carries out the action, and returns the notices that say what it did."""
    if action == "trigger":
        execution = schedules.trigger(id, reason=reason)
        return [f"The schedule did not run: {execution.error}" if execution.error else "Triggered."]
    if action == "resume":
        schedules.resume(id, reason=reason)
        return ["Resumed, from its next firing."]
    sent = describe_sent(manage.get(caller.engine, select.find(caller.engine, id))[0])
    if action == "pause":
        schedules.pause(id, reason=reason)
        return ["Paused.", *wording.what_goes_on(sent)]
    return [f"Schedule {schedules.delete(id, reason=reason).name} is deleted.", *wording.what_goes_on(sent)]


def _add_routes(action: str) -> None:
    @router.get(f"/{{id}}/{action}", name=f"schedule.{action}")
    @runs_as(RequestKind.CONTROL)
    def ask(caller: Operator, request: Request, id: str) -> Response:
        return _ask(caller, request, id, action)

    @router.post(f"/{{id}}/{action}", name=f"schedule.{action}")
    @runs_as(RequestKind.CONTROL)
    def act(caller: Operator, request: Request, id: str, form: Form) -> Response:
        request.state.back = back = f"/schedules/{id}"
        reason = form.get("reason", "").strip()
        try:
            notices = _carry_out(caller, Schedules(caller, form.get("expect")), id, action, reason or None)
        except ScheduleChanged as changed:
            return _ask(caller, request, id, action, str(changed), reason)
        return redirect(request, "/schedules" if action == "delete" else back, *notices)


for _action in ("pause", "resume", "trigger", "delete"):
    _add_routes(_action)
