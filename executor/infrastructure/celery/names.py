"""The names of Celery tasks, queues and ids. Other services depend on them."""

from executor.application.records import Order

RUN_STAGE = "executor.run_stage"
SUBMIT_PLAN = "executor.submit_plan"


def stages_queue(namespace: str) -> str:
    return f"{namespace}.stages"


def control_queue(namespace: str) -> str:
    return f"{namespace}.control"


def all_queues(namespace: str) -> list[str]:
    return [stages_queue(namespace), f"{namespace}.rollback", control_queue(namespace)]


def celery_id(order: Order) -> str:
    """New for each attempt, and it begins with the Task's id, which begins with the plan's."""
    return f"{order.task_id}-{order.stage}-{order.ticket}"
