"""What every worker does in the background, so that plans need no beat and no particular process."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import takewhile
from typing import TypeVar

from executor.application.control import settle
from executor.application.ports import Ports
from executor.application.records import Order
from executor.domain.errors import Unreachable
from executor.domain.failure import Failure, FailureType
from executor.domain.states import TaskStatus

T = TypeVar("T")

# A round's share of a long job. It goes on in the next round.
_CHUNKS = 10


def recover(ports: Ports) -> None:
    def mark_failed(order: Order) -> None:
        stage = ports.plans.change(order.plan_id).stages[order.stage].name
        message = "the worker's lease passed; the stage is sent again under a new id"
        ports.broker.mark_failed(order, Failure(FailureType.INFRASTRUCTURE, "WORKER_LOST", message, stage))

    _for_each(ports.backlog.recover(), mark_failed)


def heartbeat(ports: Ports) -> None:
    def announce(task_ids: Iterable[str]) -> None:
        tasks = [record.task for record in ports.tasks.read(task_ids)]
        ports.tasks.announce([task for task in tasks if task.status is TaskStatus.RUNNING])

    _for_each(takewhile(bool, (ports.backlog.heartbeat() for _ in range(_CHUNKS))), announce)


def settle_plans(ports: Ports) -> None:
    _for_each(ports.backlog.unsettled(), partial(settle, ports))


def sweep(ports: Ports) -> None:
    for _ in range(_CHUNKS):
        if not ports.backlog.sweep():
            return


def _for_each(items: Iterable[T], work: Callable[[T], None]) -> None:
    """One plan that cannot be read must hold up no other, so its error is raised last."""
    fault = None
    for item in items:
        try:
            work(item)
        except Unreachable:
            raise
        except Exception as error:
            fault = error
    if fault:
        raise fault
