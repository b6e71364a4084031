"""A Task's id is its plan's id, a dash, and its position in the plan."""


def task_id(plan_id: str, position: int) -> str:
    return f"{plan_id}-{position}"


def plan_id_of(task_id: str) -> str:
    return task_id.rpartition("-")[0]


def position_of(task_id: str) -> int:
    return int(task_id.rpartition("-")[2])
