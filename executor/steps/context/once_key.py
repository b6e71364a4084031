"""The key of an effect that must happen once, however often its stage is run.

An idempotency key is replaced when a `retry` starts the work anew. This key is not, so a statement that has
been applied is not applied again. It changes only if an output that the step reads makes it another step.
"""

import hashlib

from executor.domain.spec import StepSpec
from executor.domain.task import Task
from executor.domain.values import json_text, snake_case
from executor.steps.context.redactor import Redactor
from executor.templates.find import reads_outputs, templates_in
from executor.templates.render import references

_NOT_ITS_EFFECT = ("undo", "expect", "done_when")


def key_of_step(task: Task, position: tuple[int, int]) -> str:
    """Returns what the key of the step at `position` begins with."""
    return "{}-{}-{}".format(task.id, *position)


def once_key(
    task: Task, position: tuple[int, int] | None, spec: StepSpec, fields: StepSpec, redactor: Redactor
) -> str:
    """Returns the key of the step at `position`, which is (stage, step), or else of the current step.

    `fields` is `spec` as it was rendered.
    """
    if position is None and task.undo:
        # A Task is undone a second time only after a retry.
        own = f"{task.id}-undo{task.retry.at if task.retry else ''}-{task.undo.steps[task.current.step]}"
    else:
        own = key_of_step(task, position or (task.stage, task.current.step))
    acting = {key: spec[key] for key in spec if snake_case(key) not in _NOT_ITS_EFFECT}
    by_chance = any(references(template).by_chance for _, template in templates_in(acting, ()))
    if by_chance or not reads_outputs(acting):
        return own
    sealed = json_text(redactor.seal([fields[key] for key in sorted(acting)])).encode(errors="replace")
    return f"{own}-{hashlib.sha256(sealed).hexdigest()[:16]}"
