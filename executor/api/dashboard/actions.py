"""The buttons on a plan's or Task's page, their confirmation pages, and the routes that they post to."""

from dataclasses import dataclass, field, replace

from fastapi import Request, Response

from executor.access import lists
from executor.api.callers import Operator
from executor.api.dashboard.cookies import Form
from executor.api.dashboard.pages import redirect, render
from executor.api.pools import RequestKind
from executor.api.routing import pooled_router, runs_as
from executor.domain.request import Action
from executor.domain.view import counted
from executor.status.next_command import wave_to_approve
from executor.status.views import PlanView, TaskView, WaveState

router = pooled_router()

_TERMINATE = "Interrupt running steps. A request that was already sent may still take effect."
_OVERRIDE = (
    "Missing or inconclusive data no longer holds this wave, so the plan goes on without that proof. "
    "A breach still stops it."
)
_RETRY_HOOKS = (
    "The gates look again, or the steps that failed go on. Failed tenants are retried. "
    "If all goes well, those that have not begun then start."
)


@dataclass(frozen=True)
class _Wording:
    verb: str
    done: str
    # The text of the confirmation page. An action without one is not confirmed.
    warning: str | None = None
    # The label of each checkbox on that page.
    flags: dict[str, str] = field(default_factory=dict)


_WORDINGS = {
    Action.START: _Wording("Start", "Started."),
    # Approval is confirmed, because a refresh can put its button where the user was about to click another.
    Action.APPROVE: _Wording("Approve", "Approved.", "The wave opens, and its tenants start."),
    Action.RESUME: _Wording("Resume", "Resumed."),
    Action.PAUSE: _Wording("Pause", "Paused. Running stages will end, and no new ones start."),
    Action.RETRY: _Wording(
        "Retry",
        "The retry has begun.",
        "Each failed tenant runs its failed stage again. If its rollback failed, the rollback continues.",
        {
            "from_start": "Run every stage again, even those that completed",
            "force": "Retry even if that overwrites a later change to a tenant",
        },
    ),
    Action.CANCEL: _Wording(
        "Cancel",
        "The cancel has begun.",
        "Each tenant stops after its current stage, and cannot be resumed. Nothing is undone.",
        {"terminate": _TERMINATE},
    ),
    Action.ROLLBACK: _Wording(
        "Roll back",
        "The rollback has begun.",
        "The changes are undone, last stage first. A rollback cannot be paused or cancelled.",
        {
            "terminate": _TERMINATE,
            "force": "Overwrite later changes to a tenant, and do not wait for an overdue step",
        },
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
    # It replaces the action's usual warning.
    warning: str | None = None
    needs_reason: bool = False


def buttons_of(plan: PlanView) -> list[Button]:
    buttons = []
    for action, wording in _WORDINGS.items():
        number = plan.touches.get(action)
        if number is None or (
            action in (Action.RETRY, Action.PAUSE) and not (number or plan.hooks or plan.gates)
        ):
            continue
        text = f"{wording.verb} {counted(number, 'tenant') if number else 'the plan'}"
        button = Button(action, text, f"/plans/{plan.id}/{action}", wording.warning is not None)
        if action is Action.APPROVE:
            button = _approval(plan, button, number)
        elif action is Action.RETRY and plan.stopped_by and not plan.rollback_begun:
            button = replace(button, text="Retry the plan", warning=_RETRY_HOOKS)
        buttons.append(button)
    return buttons


def _approval(plan: PlanView, button: Button, tenants: int) -> Button:
    wave = wave_to_approve(plan)
    if wave and wave.state is WaveState.APPROVAL:
        return replace(button, text=f"Approve wave {wave.name}: {counted(tenants, 'tenant')}", wave=wave.name)
    watched = wave.name if wave else None
    return replace(button, text="Override the gate", wave=watched, warning=_OVERRIDE, needs_reason=True)


def buttons_of_task(task: TaskView, allowed: list[Action]) -> list[Button]:
    return [
        Button(
            action, f"{wording.verb} this tenant", f"/plans/{task.id}/{action}", wording.warning is not None
        )
        for action, wording in _WORDINGS.items()
        if action in allowed
    ]


def _add_routes(action: Action, wording: _Wording) -> None:
    """Adds an action's route, and its confirmation page if it has one. Both take a plan's or a Task's id."""

    @runs_as(RequestKind.CONTROL)
    def ask(caller: Operator, request: Request, id: str) -> Response:
        chosen = caller.finder.select_to_control(id)
        plan = caller.finder.describe(chosen)
        task = lists.task(caller.finder, id) if chosen.named else None
        back = f"/tasks/{task.id}" if task else f"/plans/{plan.id}"
        buttons = buttons_of_task(task, [action]) if task else buttons_of(plan)
        if (button := next((offered for offered in buttons if offered.action is action), None)) is None:
            return redirect(request, back, f"The plan has changed, and `{action}` no longer applies.")
        return render(request, "ask", plan=plan, task=task, button=button, wording=wording, back=back)

    @runs_as(RequestKind.CONTROL)
    def act(caller: Operator, request: Request, id: str, form: Form) -> Response:
        is_task = "-" in id  # A Task's id is PLAN_ID-POSITION.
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
