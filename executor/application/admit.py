"""Sends to the workers whatever may run now."""

from executor.application.ports import Ports


def admit(ports: Ports) -> float | None:
    """Returns the seconds until there may be more. If the send fails, recovery finds the messages lost."""
    admission = ports.backlog.admit()
    if admission.orders:
        change = ports.plans.change
        ports.broker.send([(order, tenant, change(order.plan_id)) for order, tenant in admission.orders])
    return admission.next_in
