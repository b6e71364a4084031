"""Sends to the workers whatever may run now."""

from functools import cache

from executor.application.ports import Ports
from executor.domain.errors import Unreachable
from executor.domain.spec import Change


def admit(ports: Ports) -> float | None:
    """Returns the seconds until there may be more. If the send fails, recovery finds the messages lost."""
    admission = ports.backlog.admit()
    if admission.tasks:
        change = cache(lambda plan_id: _change_if_readable(ports, plan_id))
        ports.broker.send([(task, change(task.order.plan_id)) for task in admission.tasks])
    return admission.next_in


def _change_if_readable(ports: Ports, plan_id: str) -> Change | None:
    """A plan of a newer format must hold up no other. Its worker can read it, or says that it cannot."""
    try:
        return ports.plans.change(plan_id)
    except Unreachable:
        raise
    except Exception:
        return None
