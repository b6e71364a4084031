"""The buttons of a plan or a Task, the questions that some ask first, and what they do."""

from dataclasses import dataclass

from fastapi import Request, Response

from executor.access import lists
from executor.api.callers import Operator
from executor.api.dashboard.cookies import Form
from executor.api.dashboard.pages import go, render
from executor.api.dashboard.words import counted
from executor.api.pools import Work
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
class _Kind:
    verb: str
    done: str
    # For one that asks first.
    warning: str | None = None
    flags: tuple[str, ...] = ()


_KINDS = {
    Action.START: _Kind("Start", "Started."),
    # It asks first, because its button appears by itself, where another may have been.
    Action.APPROVE: _Kind("Approve", "Approved.", "The wave opens, and its tenants start."),
    Action.RESUME: _Kind("Resume", "Resumed."),
    Action.PAUSE: _Kind("Pause", "Paused. Stages that are running go on to their end."),
    Action.RETRY: _Kind(
        "Retry",
        "The retry has begun.",
        "A failed tenant goes on from its checkpoint, or with its undo if that is what failed.",
        ("from_start", "force"),
    ),
    Action.CANCEL: _Kind(
        "Cancel",
        "The cancel has begun.",
        "A tenant stops after its current stage. Nothing is undone.",
        ("terminate",),
    ),
    Action.ROLLBACK: _Kind(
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
    for action, kind in _KINDS.items():
        number, wave = plan.touches.get(action), None
        if number is None or (action in (Action.RETRY, Action.PAUSE) and not number):
            continue
        text = f"{kind.verb} {counted(number, 'tenant') if number else 'the plan'}"
        if action is Action.APPROVE:
            wave = next(it.name for it in plan.waves if it.state is WaveState.APPROVAL)
            text = f"Approve wave {wave}: {counted(number, 'tenant')}"
        buttons.append(Button(action, text, f"/plans/{plan.id}/{action}", kind.warning is not None, wave))
    return buttons


def buttons_of_task(task: TaskView, allowed: list[Action]) -> list[Button]:
    return [
        Button(action, f"{kind.verb} this tenant", f"/plans/{task.id}/{action}", kind.warning is not None)
        for action, kind in _KINDS.items()
        if action in allowed
    ]


def _add(action: Action, kind: _Kind) -> None:
    """`id` is a plan's, or a Task's."""

    @runs_as(Work.CONTROL)
    def ask(caller: Operator, request: Request, id: str) -> Response:
        chosen = caller.finder.select_to_control(id)
        plan = caller.finder.describe(chosen)
        task = lists.task(caller.finder, id) if chosen.named else None
        back = f"/tasks/{task.id}" if task else f"/plans/{plan.id}"
        buttons = buttons_of_task(task, [action]) if task else buttons_of(plan)
        if (button := next((it for it in buttons if it.action is action), None)) is None:
            return go(request, back, f"The plan has moved on, and `{action}` no longer applies.")
        flags = {name: _FLAGS[name] for name in kind.flags}
        return render(request, "ask", plan=plan, task=task, button=button, kind=kind, flags=flags, back=back)

    @runs_as(Work.CONTROL)
    def act(caller: Operator, request: Request, id: str, form: Form) -> Response:
        is_task = "-" in id
        request.state.back = back = f"/tasks/{id}" if is_task else f"/plans/{id}"
        terms = {name: name in form for name in kind.flags}
        wave = {"wave": form.get("wave")} if action is Action.APPROVE else {}
        getattr(caller.client, action)(id, reason=form.get("reason", "").strip() or None, **terms, **wave)
        return go(request, back, kind.done, *caller.warnings)

    router.post(f"/plans/{{id}}/{action}", name=action.value)(act)
    if kind.warning:
        router.get(f"/plans/{{id}}/{action}", name=action.value)(ask)


for _action, _kind in _KINDS.items():
    _add(_action, _kind)
