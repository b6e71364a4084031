"""Makes Celery's revoke and terminate, which Flower's buttons send, cancel the stage's Task.

The `task_revoked` signal would come too late. For a queued stage, it fires only once the message is taken.
For a running stage, it fires only after the process has been killed, and never on the threads pool.
"""

import logging
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from celery.utils.functional import maybe_list
from celery.worker import control

from executor.access.audit import Act, EntryPoint
from executor.client.actor import Actor
from executor.domain.errors import ExecutorError, NotFound
from executor.domain.request import Action
from executor.engine import actions
from executor.ledger.celery_names import stage_message_of
from workers.pool import Pool
from workers.system import lazy

log = logging.getLogger(__name__)


@control.control_command(variadic="task_id", signature="[id1 [id2 [... [idN]]]]")
def revoke(state: Any, task_id: Any, terminate: bool = False, signal: Any = None, **options: Any) -> Any:
    """Revoke tasks by id. A stage's Task is cancelled."""
    stages = [id for id in maybe_list(task_id) or () if _cancel(str(id), bool(terminate))]
    if terminate and isinstance(state.consumer.pool, Pool):
        # This pool ends no task. Only a stage stops by itself, so no other may be shown as terminated.
        control.revoke(state, [id for id in maybe_list(task_id) or () if id not in stages], **options)
        task_id = stages
    try:
        return control.revoke(state, task_id, terminate, signal, **options)
    except NotImplementedError:
        # This pool cannot kill a task. A stage learns of the cancel from the ledger, and stops by itself.
        if not stages:
            raise
        return control.ok(f"terminate: {', '.join(stages)}")


@control.control_command(
    variadic="task_id", args=[("signal", str)], signature="<signal> [id1 [id2 [... [idN]]]]"
)
def terminate(state: Any, signal: Any, task_id: Any, **options: Any) -> Any:
    """Terminate tasks by id. A stage's Task is cancelled."""
    return revoke(state, task_id, terminate=True, signal=signal)


class _Revoker(Actor):
    """The sender of a revoke. Celery does not say who that is."""

    @property
    def by(self) -> str:
        return "celery"

    def _new_act(self, action: str, target: object, details: dict[str, object]) -> Act:
        # Every worker hears the revoke. Their acts share an id, so the audit log gets one entry.
        return replace(super()._new_act(action, target, details), id=str(details["reason"]))

    def _waiting_for_replicas(self) -> AbstractContextManager[None]:
        # A revoke runs in every worker's consumer thread, which takes no message while it waits.
        return nullcontext()


def _cancel(celery_id: str, terminate: bool) -> bool:
    """Cancels the Task of the stage with this Celery id. Returns False if the id is not one of our stages."""
    if (stage_message := stage_message_of(celery_id)) is None:
        return False
    reason = f"{celery_id} was {'terminated' if terminate else 'revoked'}"
    actor = _Revoker(lazy, EntryPoint.CELERY)
    try:
        actor.engine.plans.get(stage_message.plan_id)
        with actor.audit("cancel", stage_message.task_id, reason=reason, terminate=terminate):
            request = actions.ask(actor.engine, Action.CANCEL, actor.by, reason, terminate=terminate)
            actions.revoke(actor.engine, stage_message, request)
    except NotFound:  # The stage belongs to another namespace on this broker.
        return False
    except ExecutorError as error:
        log.warning("%s, but its Task is not cancelled: %s", reason, error)
    return True
