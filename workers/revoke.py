"""Makes Celery's revoke and terminate, which Flower's buttons send, cancel the stage's Task.

The `task_revoked` signal would come too late: only once a queued message is taken, only after a running
stage's process has been killed, and never on the threads pool.
"""

import logging
from typing import Any

from celery.utils.functional import maybe_list
from celery.worker import control

from executor.access.audit import Act, EntryPoint
from executor.access.audit_log import audited
from executor.domain.errors import ExecutorError, NotFound
from executor.domain.request import Action
from executor.engine import actions
from executor.ledger.celery_names import stage_message_of
from workers.system import system

log = logging.getLogger(__name__)


@control.control_command(variadic="task_id", signature="[id1 [id2 [... [idN]]]]")
def revoke(state: Any, task_id: Any, terminate: bool = False, signal: Any = None, **options: Any) -> Any:
    """Revoke tasks by id. A stage's Task is cancelled."""
    stages = [id for id in maybe_list(task_id) or () if _cancel(str(id), bool(terminate))]
    try:
        return control.revoke(state, task_id, terminate, signal, **options)
    except NotImplementedError:
        # This pool cannot kill. The stage hears of the cancel from the ledger, and stops by itself.
        if not stages:
            raise
        return control.ok(f"terminate: {', '.join(stages)}")


@control.control_command(
    variadic="task_id", args=[("signal", str)], signature="<signal> [id1 [id2 [... [idN]]]]"
)
def terminate(state: Any, signal: Any, task_id: Any, **options: Any) -> Any:
    """Terminate tasks by id. A stage's Task is cancelled."""
    return revoke(state, task_id, terminate=True, signal=signal)


def _cancel(celery_id: str, terminate: bool) -> bool:
    if (stage_message := stage_message_of(celery_id)) is None:
        return False
    reason = f"{celery_id} was {'terminated' if terminate else 'revoked'}"
    # Every worker hears of it. They share the act's id, so it is on record once.
    act = Act(
        "celery",
        EntryPoint.CELERY,
        "cancel",
        stage_message.task_id,
        {"reason": reason, "terminate": terminate},
        id=reason,
    )
    try:
        system.plans.get(stage_message.plan_id)
        with audited(system.audit, act):
            request = actions.ask(system.engine, Action.CANCEL, act.by, reason, terminate=terminate)
            actions.revoke(system.engine, stage_message, request)
    except NotFound:  # It belongs to another namespace on this broker.
        return False
    except ExecutorError as error:
        log.warning("%s, but its Task is not cancelled: %s", reason, error)
    return True
