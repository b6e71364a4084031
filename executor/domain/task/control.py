"""Actions on one Task. A repeat records nothing, and an action that is not allowed raises Refused."""

from contextlib import suppress
from dataclasses import dataclass, replace

from executor.domain.errors import Refused
from executor.domain.events import EventType, Millis
from executor.domain.request import POLICY, Action, Request
from executor.domain.states import TaskStatus
from executor.domain.task.progress import Undo
from executor.domain.task.work import Task

_REQUESTED = {
    Action.PAUSE: EventType.TASK_PAUSE_REQUESTED,
    Action.CANCEL: EventType.TASK_CANCEL_REQUESTED,
    Action.ROLLBACK: EventType.TASK_ROLLBACK_REQUESTED,
}


@dataclass(frozen=True)
class Setting:
    """The facts outside a Task that decide what an action does to it."""

    now: Millis
    # A worker has the Task, or was lost in its step. Only a worker can tell what became of that step.
    busy: bool = False
    wave_open: bool = True
    plan_paused: bool = False
    plan_rolled_back: bool = False
    gate_failed: bool = False
    # A checkpoint that was saved at or before this time has expired.
    stale_at: Millis = 0
    # The id of a later plan whose change a retry would overwrite.
    superseded_by: str | None = None


class _NotInThisState(Refused):
    """The Task's state does not allow the action. The message, if any, is added after its status."""


def control(task: Task, request: Request, setting: Setting) -> None:
    try:
        _ACTIONS[request.action](task, request, setting)
    except _NotInThisState as detail:
        raise Refused(
            f"Tenant {task.tenant_id} is {task.status}{detail}, so `{request.action}` does not apply. "
            f"Allowed: {', '.join(_allowed(task, setting)) or 'nothing'}."
        ) from None


def obey(task: Task, now: Millis, *, undo_failure: bool) -> None:
    """Carries out what had to wait for the Task's worker: a stop request, and the undo of a failure.

    The worker calls this as it releases the Task.
    """
    can_stop_now = (task.must_stop or not task.progress) and not task.watched
    if task.request and can_stop_now and not task.held:
        _stop_now(task, task.request, now)
    if undo_failure and task.status is TaskStatus.FAILED:
        _stop_now(task, Request(Action.ROLLBACK, POLICY, now, "on_failure"), now)


def _pause(task: Task, request: Request, setting: Setting) -> None:
    _require_no_stop(task, request)
    _stop_or_request(task, request, setting)


def _resume(task: Task, request: Request, setting: Setting) -> None:
    if task.pause_asked:
        task.record(EventType.TASK_RESUMED, setting.now, **request.data)
        return
    _require_no_stop(task, request)
    if setting.plan_paused:
        raise Refused(f"Tenant {task.tenant_id} is paused with its whole plan. Allowed: resume the plan.")


def _cancel(task: Task, request: Request, setting: Setting) -> None:
    if task.status is not TaskStatus.CANCELLED:
        _require_no_stop(task, request)
        _stop_or_request(task, request, setting)


def _roll_back(task: Task, request: Request, setting: Setting) -> None:
    if task.undo:
        tries_again = task.status is TaskStatus.ROLLBACK_FAILED and request != task.undo.request
        adds_force = task.status is TaskStatus.ROLLING_BACK and request.force and not task.undo.request.force
        if tries_again or adds_force:
            task.record(EventType.TASK_ROLLBACK_STARTED, setting.now, **request.data)
    elif task.touched or task.status not in (TaskStatus.CANCELLED, TaskStatus.VALIDATION_FAILED):
        _stop_or_request(task, request.with_flags_of(task.request), setting)


def _retry(task: Task, request: Request, setting: Setting) -> None:
    if task.undo and task.status is not TaskStatus.ROLLED_BACK:
        _retry_undo(task, task.undo, request, setting)
    elif setting.plan_rolled_back:
        raise _NotInThisState(" in a plan whose rollback has begun")
    elif task.status is TaskStatus.COMPLETED:
        raise _NotInThisState
    elif task.status.ended:
        _retry_stages(task, request, setting)
    elif not task.retry or task.request:
        # Only the repeat of a retry is accepted while the Task is unfinished.
        raise _NotInThisState


def _retry_undo(task: Task, undo: Undo, request: Request, setting: Setting) -> None:
    if not (undo.failure or undo.retried or setting.plan_rolled_back):
        raise Refused(f"Tenant {task.tenant_id} is {task.status}. Allowed: retry, once that has ended.")
    _roll_back(task, replace(request, action=Action.ROLLBACK, from_start=False), setting)


def _retry_stages(task: Task, request: Request, setting: Setting) -> None:
    if setting.superseded_by and not request.force:
        raise Refused(
            f"Tenant {task.tenant_id} is SUPERSEDED: plan {setting.superseded_by} has changed it since. "
            "Allowed: retry --force."
        )
    if setting.gate_failed and not request.in_bulk:
        raise Refused(
            f"A gate has failed, so tenant {task.tenant_id} may not start. "
            "Allowed: retry of the plan or a wave, which looks at the gates again."
        )
    uses_checkpoint = task.tried and not (request.from_start or task.undo)
    if uses_checkpoint and task.checkpoint and task.checkpoint.saved_at <= setting.stale_at:
        raise Refused(f"The checkpoint of tenant {task.tenant_id} has expired. Allowed: retry --from-start.")
    # A retry starts despite the failure budget only if the tenant has failed, or a person has named it.
    goes_ahead = setting.wave_open and (task.counted or not request.in_bulk)
    waits = {} if goes_ahead else {"fresh": True}
    task.record(EventType.TASK_RETRY_STARTED, setting.now, **request.data, **waits)


def _drop(task: Task, request: Request, setting: Setting) -> None:
    if not task.status.failed:
        raise _NotInThisState
    if not task.dropped:
        task.record(EventType.TASK_DROPPED, setting.now, **request.data)


def _require_no_stop(task: Task, request: Request) -> None:
    """Refuses if the Task has ended or is being undone, or if another cancel or rollback is pending."""
    if task.status.ended or task.undo:
        raise _NotInThisState
    if task.request and task.request.action not in (Action.PAUSE, request.action):
        raise _NotInThisState(f" with a {task.request.action} on its way")


def _stop_or_request(task: Task, request: Request, setting: Setting) -> None:
    """Stops the Task now if that is safe, and otherwise records a request for its worker."""
    if not request.adds_to(task.request):
        return
    at_once = request.terminate or request.action is Action.ROLLBACK or not task.progress
    if at_once and not (setting.busy or task.watched):
        _stop_now(task, request, setting.now)
    else:
        task.record(_REQUESTED[request.action], setting.now, **request.data)


def _stop_now(task: Task, request: Request, now: Millis) -> None:
    task.interrupt(now)
    if request.action is Action.PAUSE:
        task.stand_by(now)
        task.record(EventType.TASK_PAUSED, now, **request.data)
    elif request.action is Action.CANCEL or not (task.touched or task.status.ended):
        task.record(EventType.TASK_CANCELLED, now, **request.data)
    elif task.status is not TaskStatus.VALIDATION_FAILED:
        task.record(EventType.TASK_ROLLBACK_STARTED, now, **request.data)


def _allowed(task: Task, setting: Setting) -> list[Action]:
    """Returns the actions that would change the Task, by trying each on a copy."""
    allowed: list[Action] = []
    for action, act in _ACTIONS.items():
        trial = task.copy()
        with suppress(Refused):
            act(trial, Request(action, POLICY, setting.now), setting)
        if trial.version > task.version and action is not Action.DROP:
            allowed.append(action)
    return allowed


_ACTIONS = {
    Action.PAUSE: _pause,
    Action.RESUME: _resume,
    Action.CANCEL: _cancel,
    Action.RETRY: _retry,
    Action.ROLLBACK: _roll_back,
    Action.DROP: _drop,
}
