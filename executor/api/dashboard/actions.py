"""The confirmation of each action on a plan, a wave or a Task, and the route that it posts to.

A form carries the stamp of the consequences that it showed, and acts only while they still hold.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fastapi import Request, Response

from executor.access import lists
from executor.access.consequences import preview, require_as_shown
from executor.api.callers import Caller, Operator
from executor.api.dashboard.approval import approval_of
from executor.api.dashboard.buttons import VERBS, text_for_plan, text_for_task
from executor.api.dashboard.cookies import Form
from executor.api.dashboard.pages import redirect, render
from executor.api.pools import RequestKind
from executor.api.routing import pooled_router, runs_as
from executor.domain.access import Role
from executor.domain.errors import BadInput, Changed, Denied, NotFound, Refused
from executor.domain.request import Action
from executor.domain.spec import Priority, Update
from executor.engine.actions import ask, check_settings
from executor.engine.selection import Selection
from executor.status.next_command import wave_to_approve
from executor.status.views import PlanView

router = pooled_router()

_NOTICES = {
    Action.START: "Started.",
    Action.APPROVE: "Approved.",
    Action.RESUME: "Resumed.",
    Action.PAUSE: "Paused. Running stages will end, and no new ones start.",
    Action.RETRY: "The retry has begun.",
    Action.DROP: "Recorded as fixed by hand.",
    Action.UPDATE: "The plan's settings are changed.",
    Action.CANCEL: "The cancel has begun.",
    Action.ROLLBACK: "The rollback has begun.",
}
_TERMINATE = "Interrupt running steps. A request that was already sent may still take effect."
# The label of each checkbox on a confirmation.
_FLAGS = {
    Action.RETRY: {
        "from_start": "Run every stage again, even those that completed",
        "force": "Force: retry even if that overwrites a later change to a tenant",
    },
    Action.CANCEL: {"terminate": _TERMINATE},
    Action.ROLLBACK: {
        "terminate": _TERMINATE,
        "force": "Force: overwrite later changes to a tenant, and do not wait for an overdue step",
    },
}
_ON_WHOLE_PLAN = (Action.START, Action.APPROVE, Action.UPDATE)
_NOT_AS_SHOWN = (
    "Nothing was done yet, because the plan has changed or more would follow than the page said. "
    "Read what would follow now, and confirm again."
)


@dataclass(frozen=True)
class _Asked:
    """An action as a link or a form gives it."""

    action: Action
    # A plan's id or a Task's.
    id: str
    fields: Mapping[str, str] = field(default_factory=dict)

    @property
    def wave(self) -> str | None:
        """The wave that is selected. The `wave` of an approval selects nothing."""
        return None if self.action in _ON_WHOLE_PLAN else self.fields.get("wave")

    @property
    def flags(self) -> dict[str, bool]:
        return {name: name in self.fields for name in _FLAGS.get(self.action, {})}

    @property
    def settings(self) -> dict[str, str]:
        """The settings that the person has edited. The form also sends what each was, as `was_NAME`."""
        typed = {name: self.fields[name].strip() for name in Update.model_fields if name in self.fields}
        edited = {name: text for name, text in typed.items() if text != self.fields.get(f"was_{name}", "")}
        return edited | ({"rate": "none"} if edited.get("rate") == "" else {})

    def select(self, caller: Caller) -> Selection:
        chosen = caller.finder.select_to_control(self.id, None, self.wave)
        if self.action in _ON_WHOLE_PLAN and not chosen.whole:
            raise NotFound(f"`{self.action}` is for a whole plan, and {self.id} is one Task.")
        if self.action is Action.DROP and not chosen.named:
            raise NotFound(f"`drop` is for one Task, and {self.id} is a plan.")
        return chosen


def _page_of(chosen: Selection) -> str:
    return f"/tasks/{next(chosen.task_ids)}" if chosen.named else f"/plans/{chosen.plan_id}"


def _confirmation(
    caller: Caller, request: Request, asked: _Asked, error: str | None = None, status: int = 200
) -> Response:
    """Shows what the action would do now, or else the page of its plan or Task, if it does not apply."""
    action, chosen = asked.action, asked.select(caller)
    request.state.back = back = _page_of(chosen)
    try:
        shown = preview(caller.finder, chosen, action, settings=_valid(asked.settings), **asked.flags)
    except Denied:
        raise
    except Refused as refusal:
        return redirect(request, back, f"Nothing was done. {refusal}")
    if not shown.applies:
        return redirect(request, back, f"Nothing was done: there is nothing to {VERBS[action].lower()} now.")
    plan = caller.finder.describe(chosen)
    task = lists.task(caller.finder, asked.id) if chosen.named else None
    if task:
        text = text_for_task(action)
        title = (
            f"Mark {task.tenant} as fixed by hand"
            if action is Action.DROP
            else f"{VERBS[action]} {task.tenant}"
        )
    else:
        title = text = text_for_plan(plan, action) if chosen.whole else f"{VERBS[action]} wave {asked.wave}"
    approved = wave_to_approve(plan) if action is Action.APPROVE else None
    return render(
        request,
        "ask_update" if action is Action.UPDATE else "ask",
        status,
        plan=plan,
        task=task,
        # An approval names its wave, so that not even two at the same instant can open the next one.
        wave=approved.name if approved else asked.wave,
        selected=next((wave for wave in plan.waves if wave.name == asked.wave), None),
        title=title,
        text=text,
        shown=shown,
        asked=asked,
        labels=_FLAGS.get(action, {}),
        approval=approval_of(caller, plan) if action in (Action.START, Action.APPROVE) else None,
        current=_settings_of(plan),
        priorities=list(Priority),
        may_override=caller.access.role.covers(Role.ADMIN),
        error=error,
        back=back,
    )


def _settings_of(plan: PlanView) -> dict[str, str]:
    values = plan.model_dump(mode="json", include={"priority", "max_concurrency", "rate", "max_failures"})
    return {name: "" if value is None else str(value) for name, value in values.items()}


def _valid(settings: dict[str, str]) -> dict[str, str]:
    """Returns the settings, or none if one is wrong. The form then says what is wrong with it."""
    try:
        check_settings(settings)
    except BadInput:
        return {}
    return settings


def _carry_out(caller: Caller, asked: _Asked, chosen: Selection) -> None:
    action, reason, stamp = (
        asked.action,
        asked.fields.get("reason", "").strip() or None,
        asked.fields.get("expect"),
    )
    if action is Action.DROP:
        require_as_shown(caller.finder, chosen, ask(caller.engine, action, caller.by), stamp)
        caller.client.drop(*chosen.task_ids, reason=reason)
        return
    arguments: dict[str, Any] = {**asked.flags}
    if action is Action.UPDATE:
        arguments = asked.settings
    elif action is not Action.START:
        arguments["wave"] = asked.fields.get("wave")
    getattr(caller.client, action)(asked.id, reason=reason, expect=stamp, **arguments)


def _add_routes(action: Action) -> None:
    """Adds an action's confirmation and its route. Both take a plan's or a Task's id."""

    @runs_as(RequestKind.OTHER if action in (Action.START, Action.APPROVE) else RequestKind.CONTROL)
    def confirm(caller: Operator, request: Request, id: str, wave: str | None = None) -> Response:
        return _confirmation(caller, request, _Asked(action, id, {} if wave is None else {"wave": wave}))

    @runs_as(RequestKind.CONTROL)
    def act(caller: Operator, request: Request, id: str, form: Form) -> Response:
        asked = _Asked(action, id, form)
        chosen = asked.select(caller)
        request.state.back = back = _page_of(chosen)
        try:
            _carry_out(caller, asked, chosen)
        except (BadInput, Refused) as error:
            if isinstance(error, Denied) or "expect" not in form:
                raise
            problem = _NOT_AS_SHOWN if isinstance(error, Changed) else str(error)
            return _confirmation(caller, request, asked, problem, 409 if isinstance(error, Refused) else 422)
        return redirect(request, back, _NOTICES[action], *caller.warnings)

    if action is not Action.PAUSE:
        router.get(f"/plans/{{id}}/{action}", name=action.value)(confirm)
    router.post(f"/plans/{{id}}/{action}", name=action.value)(act)


for _action in VERBS:
    _add_routes(_action)
