"""The buttons of a plan or a Task, the questions that some ask first, and what they do."""

from dataclasses import dataclass

from fastapi import Request, Response

from executor.access import lists
from executor.api.callers import Operator
from executor.api.dashboard.cookies import Form
from executor.api.dashboard.pages import redirect, render
from executor.api.dashboard.words import counted
from executor.api.pools import RequestKind
from executor.api.routing import pooled_router, runs_as
from executor.domain.request import Action
from executor.status.views import PlanView, TaskView, WaveState

router = pooled_router()

_FLAGS = {
    "from_start": "Drop the checkpoints, and run every stage again",
    "terminate": "Do not wait for running steps to end",
    "force": "Even where a tenant has been changed since, or a step is overdue",
}


@dataclass(frozen=True)
class _Wording:
    verb: str
    done: str
    # For one that asks first.
    warning: str | None = None
    flags: tuple[str, ...] = ()


_WORDINGS = {
    Action.START: _Wording("Start", "Started."),
    # It asks first, because its button appears by itself, where another may have been.
    Action.APPROVE: _Wording("Approve", "Approved.", "The wave opens, and its tenants start."),
    Action.RESUME: _Wording("Resume", "Resumed."),
    Action.PAUSE: _Wording("Pause", "Paused. Stages that are running go on to their end."),
    Action.RETRY: _Wording(
        "Retry",
        "The retry has begun.",
        "A failed tenant goes on from its checkpoint, or with its undo if that is what failed.",
        ("from_start", "force"),
    ),
    Action.CANCEL: _Wording(
        "Cancel",
        "The cancel has begun.",
        "A tenant stops after its current stage. Nothing is undone.",
        ("terminate",),
    ),
    Action.ROLLBACK: _Wording(
        "Roll back",
        "The rollback has begun.",
        "What was done is undone, last stage first.",
        ("terminate", "force"),
    ),
}


@dataclass(frozen=True)
class Button:
    action: Action
    text: str
    path: str
    asks: bool
    # An approval names its wave, so that a page which is out of date cannot open the next one.
    wave: str | None = None


def buttons_of(plan: PlanView) -> list[Button]:
    buttons = []
    for action, wording in _WORDINGS.items():
        number, wave = plan.touches.get(action), None
        if number is None or (action in (Action.RETRY, Action.PAUSE) and not number):
            continue
        text = f"{wording.verb} {counted(number, 'tenant') if number else 'the plan'}"
        if action is Action.APPROVE:
            wave = next(shown.name for shown in plan.waves if shown.state is WaveState.APPROVAL)
            text = f"Approve wave {wave}: {counted(number, 'tenant')}"
        buttons.append(Button(action, text, f"/plans/{plan.id}/{action}", wording.warning is not None, wave))
    return buttons


def buttons_of_task(task: TaskView, allowed: list[Action]) -> list[Button]:
    return [
        Button(
            action, f"{wording.verb} this tenant", f"/plans/{task.id}/{action}", wording.warning is not None
        )
        for action, wording in _WORDINGS.items()
        if action in allowed
    ]


def _add_routes(action: Action, wording: _Wording) -> None:
    """`id` is a plan's, or a Task's."""

    @runs_as(RequestKind.CONTROL)
    def ask(caller: Operator, request: Request, id: str) -> Response:
        chosen = caller.finder.select_to_control(id)
        plan = caller.finder.describe(chosen)
        task = lists.task(caller.finder, id) if chosen.named else None
        back = f"/tasks/{task.id}" if task else f"/plans/{plan.id}"
        buttons = buttons_of_task(task, [action]) if task else buttons_of(plan)
        if (button := next((offered for offered in buttons if offered.action is action), None)) is None:
            return redirect(request, back, f"The plan has moved on, and `{action}` no longer applies.")
        flags = {name: _FLAGS[name] for name in wording.flags}
        return render(
            request, "ask", plan=plan, task=task, button=button, wording=wording, flags=flags, back=back
        )

    @runs_as(RequestKind.CONTROL)
    def act(caller: Operator, request: Request, id: str, form: Form) -> Response:
        is_task = "-" in id
        request.state.back = back = f"/tasks/{id}" if is_task else f"/plans/{id}"
        arguments = {name: name in form for name in wording.flags}
        wave = {"wave": form.get("wave")} if action is Action.APPROVE else {}
        getattr(caller.client, action)(id, reason=form.get("reason", "").strip() or None, **arguments, **wave)
        return redirect(request, back, wording.done, *caller.warnings)

    router.post(f"/plans/{{id}}/{action}", name=action.value)(act)
    if wording.warning:
        router.get(f"/plans/{{id}}/{action}", name=action.value)(ask)


for _action, _kind in _WORDINGS.items():
    _add_routes(_action, _kind)
