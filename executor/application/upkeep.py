"""What every worker does in the background, so that plans need no beat and no particular process."""

from executor.application.control import settle
from executor.application.ports import Ports
from executor.domain.failure import Failure, FailureType
from executor.domain.states import TaskStatus

# A round's share of a long job. It goes on in the next round.
_CHUNKS = 10


def recover(ports: Ports) -> None:
    for order in ports.backlog.recover():
        stage = ports.plans.change(order.plan_id).stages[order.stage].name
        message = "the worker's lease passed; the stage is sent again under a new id"
        ports.broker.mark_failed(order, Failure(FailureType.INFRASTRUCTURE, "WORKER_LOST", message, stage))


def heartbeat(ports: Ports) -> None:
    for _ in range(_CHUNKS):
        if not (task_ids := ports.backlog.heartbeat()):
            return
        tasks = [record.task for record in ports.tasks.read(task_ids)]
        ports.tasks.announce([task for task in tasks if task.status is TaskStatus.RUNNING])


def settle_plans(ports: Ports) -> None:
    for plan_id in ports.backlog.unsettled():
        settle(ports, plan_id)


def sweep(ports: Ports) -> None:
    for _ in range(_CHUNKS):
        if not ports.backlog.sweep():
            return
