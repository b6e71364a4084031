"""Estimates how much of Redis's memory a Task will take, so that a plan which cannot fit is refused."""

from executor.domain.quota import STORED_BYTES
from executor.domain.spec import PlanDefinition, StepSpec
from executor.steps.base import BaseStep
from executor.steps.built_in import BUILT_IN

_TASK_BYTES, _STAGE_BYTES, _STEP_BYTES, _DATA_BYTES = 800, 900, 500, 1000


def plan_bytes(definition: PlanDefinition, total: int, tenant_bytes: int) -> int:
    """Returns about how many bytes a plan with `total` Tasks takes in Redis by its end."""
    # A tenant is stored twice: with its Task, and in the Task's first event.
    return total * (STORED_BYTES + weight_of(definition)) + 2 * tenant_bytes


def weight_of(definition: PlanDefinition) -> int:
    """Returns about how many bytes one Task adds to Redis between its start and its end."""
    steps = [*definition.preflight, *(spec for stage in definition.stages for spec in stage.steps)]
    stages = len(definition.stages) + bool(definition.preflight)
    return _TASK_BYTES + _STAGE_BYTES * stages + sum(map(_weight_of_step, steps))


def _weight_of_step(spec: StepSpec) -> int:
    # A step with an `id` stores its output. A custom step is assumed to store data.
    stores_data = "id" in spec or BUILT_IN.get(spec["type"], BaseStep).stores_data
    return _STEP_BYTES + (_DATA_BYTES if stores_data else 0)
