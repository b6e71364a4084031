"""Sends to the workers whatever may run now."""

from collections.abc import Sequence
from functools import cache

from executor.application.ports import Ports
from executor.application.records.dispatch import Admitted
from executor.application.records.turns import Lease
from executor.application.running.rejections import fail_rejected
from executor.domain.errors import Rejected, Unreachable
from executor.domain.spec import Change


def admit(ports: Ports, *, as_worker: bool = False) -> float | None:
    """Returns the seconds until there may be more. If the send fails, recovery finds the messages lost.

    A worker fails the Tasks whose messages Redis rejects. Others leave that to it: it may have more rights.
    """
    admission = ports.backlog.admit()
    if admission.tasks:
        change = cache(lambda plan_id: _change_if_readable(ports, plan_id))
        chains = [(task, change(task.order.plan_id)) for task in admission.tasks]
        try:
            ports.broker.send(chains)
        except Rejected:
            if not as_worker:
                raise
            _send_each_or_fail(ports, chains)
    return admission.next_in


def _send_each_or_fail(ports: Ports, chains: Sequence[tuple[Admitted, Change | None]]) -> None:
    """One queue must not stop the others. A message that goes out twice fails its second claim."""
    for task, change in chains:
        try:
            ports.broker.send([(task, change)])
        except Rejected as error:
            fail_rejected(ports, task.order, Lease(task.order.task_id), str(error))


def _change_if_readable(ports: Ports, plan_id: str) -> Change | None:
    """A plan of a newer format must hold up no other. Its worker can read it, or says that it cannot."""
    try:
        return ports.plans.change(plan_id)
    except Rejected:
        return None
    except Unreachable:
        raise
    except Exception:
        return None
