"""What the tasks on the control queue share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from celery import Task

from executor.domain.errors import BadInput, ExecutorError, Refused
from workers.system import app, system


def control_task(name: str) -> Any:
    return app.task(name=name, bind=True, shared=False, trail=False, throws=(ValueError, ExecutorError))


@contextmanager
def answering(task: Task, /, **arguments: Any) -> Iterator[str]:
    """Gives who asks. A refusal becomes a ValueError, which a sender without Executor can catch."""
    try:
        with system.inbox.holding(task.request.id, task.name, arguments):
            yield f"celery:{task.request.origin}"
    except (BadInput, Refused) as error:
        raise ValueError(str(error)) from None
