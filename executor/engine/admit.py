"""Sends the Tasks that may run now to the workers. The rules are in ledger/lua/admission/rules/."""

from collections.abc import Sequence
from functools import cache

from executor.domain.errors import Rejected, Unreachable
from executor.domain.spec import PlanDefinition
from executor.engine.engine import Engine
from executor.ledger.admission import Admitted
from executor.ledger.claims import Lease


def admit(engine: Engine, *, as_worker: bool = False) -> float | None:
    """Admits Tasks, and returns the seconds until there may be more to admit.

    If the send fails, recovery finds that the messages are lost. Only a worker fails the Tasks whose messages
    Redis rejects, because another process may just have fewer rights.
    """
    admission = engine.backlog.admit()
    if admission.tasks:
        definition = cache(lambda plan_id: _definition_if_readable(engine, plan_id))
        chains = [(task, definition(task.stage_message.plan_id)) for task in admission.tasks]
        try:
            engine.broker.send(chains)
        except Rejected:
            if not as_worker:
                raise
            _send_each_or_fail(engine, chains)
    return admission.next_in


def _send_each_or_fail(engine: Engine, chains: Sequence[tuple[Admitted, PlanDefinition | None]]) -> None:
    """Sends one by one, so that one queue stops no other. A repeated message fails its second claim."""
    from executor.engine.runner.rejected_writes import fail_rejected

    for task, definition in chains:
        try:
            engine.broker.send([(task, definition)])
        except Rejected as error:
            fail_rejected(engine, task.stage_message, Lease(task.stage_message.task_id), str(error))


def _definition_if_readable(engine: Engine, plan_id: str) -> PlanDefinition | None:
    """Returns None for a plan of a newer format, so that it delays no other. Its worker reports it."""
    try:
        return engine.plans.definition(plan_id)
    except Rejected:
        return None
    except Unreachable:
        raise
    except Exception:
        return None
