"""Chooses and words the buttons of a plan, a wave and a Task."""

from contextlib import suppress
from dataclasses import dataclass

from executor.domain.errors import Refused
from executor.domain.plan.control import allow_for_tasks
from executor.domain.request import Action
from executor.domain.states import TaskStatus
from executor.domain.view import counted
from executor.engine.actions import covers_hooks
from executor.engine.consequences import stamp_of_stop
from executor.engine.selection import Selection
from executor.ledger.plan_record import PlanRecord
from executor.status.next_command import wave_to_approve
from executor.status.views import PlanView, TaskView, WaveState

# In the order in which the buttons are shown.
VERBS = {
    Action.START: "Start",
    Action.APPROVE: "Approve",
    Action.RESUME: "Resume",
    Action.PAUSE: "Pause",
    Action.RETRY: "Retry",
    Action.DROP: "Mark as fixed by hand",
    Action.UPDATE: "Change limits",
    Action.CANCEL: "Cancel",
    Action.ROLLBACK: "Roll back",
}


@dataclass(frozen=True)
class Button:
    action: Action
    text: str
    path: str
    # A button that acts at once carries this stamp. Any other is a link to its confirmation.
    stamp: str | None = None
    wave: str | None = None

    @property
    def asks(self) -> bool:
        return self.stamp is None


def buttons_of(plan: PlanView) -> list[Button]:
    def is_offered(action: Action) -> bool:
        if action in (Action.RETRY, Action.PAUSE) and not (plan.hooks or plan.gates):
            return bool(plan.touches.get(action))
        return action in plan.touches

    return [
        _button(action, text_for_plan(plan, action), plan.id, plan.id)
        for action in VERBS
        if is_offered(action)
    ]


def text_for_plan(plan: PlanView, action: Action) -> str:
    number = plan.touches.get(action, 0)
    if action is Action.UPDATE:
        return VERBS[action]
    if action is Action.APPROVE:
        wave = wave_to_approve(plan)
        if wave and wave.state is WaveState.APPROVAL:
            return f"Approve wave {wave.name}: {counted(number, 'tenant')}"
        return "Override the gate"
    # The tenants of a plan that also awaits approval do not go on when it is resumed.
    still_waits = action is Action.RESUME and Action.APPROVE in plan.actions
    if not number or still_waits or (action is Action.RETRY and plan.stopped_by and not plan.rollback_begun):
        return f"{VERBS[action]} the plan"
    return f"{VERBS[action]} {counted(number, 'tenant')}"


def buttons_of_task(task: TaskView, allowed: list[Action]) -> list[Button]:
    offered = [*allowed, Action.DROP] if task.status.failed and not task.dropped else allowed
    return [
        _button(action, text_for_task(action), task.id, task.plan_id) for action in VERBS if action in offered
    ]


def text_for_task(action: Action) -> str:
    return VERBS[action] if action is Action.DROP else f"{VERBS[action]} this tenant"


def buttons_of_waves(plan: PlanView, record: PlanRecord) -> dict[str, list[Button]]:
    """Returns each wave's buttons by its name. A caller who sees only part of the plan gets none."""
    buttons: dict[str, list[Button]] = {wave.name: [] for wave in plan.waves}
    for index, wave in enumerate(() if plan.partial else record.plan.waves):
        for action in _actions_of_wave(record, index) if wave.name in buttons else ():
            buttons[str(wave.name)].append(_button(action, VERBS[action], plan.id, plan.id, wave.name))
    return buttons


def _actions_of_wave(record: PlanRecord, index: int) -> list[Action]:
    """Goes by the plan's counters, as the page is refreshed often. The confirmation reads the Tasks."""
    plan, tally = record.plan, record.tally
    counts, held = tally.counts([index]), tally.held([index])
    going = tally.unended([index]) - counts[TaskStatus.ROLLING_BACK]
    stuck = counts[TaskStatus.ROLLBACK_FAILED]
    failed = counts[TaskStatus.FAILED] + counts[TaskStatus.VALIDATION_FAILED]
    may_be_changed = counts[TaskStatus.COMPLETED] + counts[TaskStatus.FAILED] + counts[TaskStatus.CANCELLED]
    may_be_changed += going - counts[TaskStatus.PENDING]
    may_go_again = (failed and tally.to_retry) or counts[TaskStatus.ROLLED_BACK]
    has_failed_gates = covers_hooks(record, Selection(plan.id, (), index))
    numbers = {
        Action.PAUSE: not plan.status.ended and going - held,
        Action.RESUME: held,
        Action.RETRY: stuck or has_failed_gates or (may_go_again and not plan.rolled_back),
        Action.CANCEL: not plan.directive and going,
        Action.ROLLBACK: index < plan.opened and not plan.rolled_back and may_be_changed + stuck,
    }
    actions = []
    for action in (action for action, number in numbers.items() if number):
        with suppress(Refused):
            allow_for_tasks(plan, tally, action)
            actions.append(action)
    return actions


def _button(action: Action, text: str, id: str, plan_id: str, wave: str | None = None) -> Button:
    """Only Pause acts at once, because it is safe and may be urgent."""
    stamp = stamp_of_stop(action, plan_id) if action is Action.PAUSE else None
    return Button(action, text, f"/plans/{id}/{action}", stamp, wave)
