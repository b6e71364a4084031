"""The names of Celery tasks, queues and ids. Other services depend on them."""

import re
from collections.abc import Iterable

from executor.ledger.admission import StageMessage

RUN_STAGE = "executor.run_stage"
SUBMIT_PLAN = "executor.submit_plan"
RUN_SCHEDULED_PLAN = "executor.schedule.run_plan"
PUT_SCHEDULE = "executor.schedule.put"
PAUSE_SCHEDULE = "executor.schedule.pause"
RESUME_SCHEDULE = "executor.schedule.resume"
DELETE_SCHEDULE = "executor.schedule.delete"


def stages_queue(namespace: str) -> str:
    return f"{namespace}.stages"


def rollback_queue(namespace: str) -> str:
    return f"{namespace}.rollback"


def control_queue(namespace: str) -> str:
    return f"{namespace}.control"


def wakeup_queue(namespace: str) -> str:
    """Returns the queue that wakes a worker for a request. Workers never consume the control queue."""
    return f"{namespace}:requests:wakeups"


def queue_for(namespace: str, queue_name: str, *, undo: bool) -> str:
    """Returns the Celery queue for a queue name, which is what a plan's `queue` gave for a tenant."""
    if queue_name:
        return f"{stages_queue(namespace)}.{queue_name}"
    return rollback_queue(namespace) if undo else stages_queue(namespace)


def undo_queue_beside(namespace: str, queue: str) -> str | None:
    """Returns the queue that carries the undos of a named queue. Whoever takes that queue takes this one too.

    It is a queue of its own, so that no undo waits behind a stage.
    """
    queue_name = queue_name_of(namespace, queue)
    return f"{rollback_queue(namespace)}.{queue_name}" if queue_name else None


def queue_name_of(namespace: str, queue: str) -> str | None:
    """Returns the queue name of a Celery queue, or None if no stage is sent to that queue."""
    if queue in (stages_queue(namespace), rollback_queue(namespace)):
        return ""
    found = re.fullmatch(rf"{re.escape(stages_queue(namespace))}\.([A-Za-z0-9_.-]+)", queue)
    return found[1] if found else None


def queue_names_of(namespace: str, queues: Iterable[str]) -> set[str]:
    return {
        queue_name for queue in list(queues) if (queue_name := queue_name_of(namespace, queue)) is not None
    }


def all_queues(namespace: str) -> list[str]:
    return [stages_queue(namespace), rollback_queue(namespace), control_queue(namespace)]


def celery_id(stage_message: StageMessage) -> str:
    """Returns an id that is new for each attempt. It begins with the plan's id, which helps in Flower."""
    return f"{stage_message.task_id}-{stage_message.stage}-{stage_message.epoch}"


def stage_message_of(celery_id: str) -> StageMessage | None:
    found = re.fullmatch(r"([0-9a-f]{16}-[0-9]{1,9})-([0-9]{1,9})-([0-9]{1,18})", celery_id)
    return StageMessage(found[1], int(found[2]), int(found[3])) if found else None
