"""The types that describe a call of a user's own Celery task, and how it ended."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from executor.domain.events import Millis
from executor.domain.trace import Trace


@dataclass(frozen=True)
class TaskCall:
    """A call of a user's Celery task. The task must not start once `seconds` have passed."""

    id: str
    name: str
    args: list[Any]
    kwargs: dict[str, Any]
    queue: str
    idempotency_key: str
    # Flower and the logs show this text in place of the arguments.
    about: str
    seconds: float
    trace: Trace | None


@dataclass(frozen=True)
class TaskOutcome:
    result: Any
    error: str | None = None
    # When the task ended, by its worker's clock.
    at: Millis | None = None
    # Calling the task again would not help: it was revoked, or its result cannot be read.
    final: bool = False
    # This does not prove that it has stopped. Celery also says so of a task that another worker still runs.
    revoked: bool = False


class Recall(Enum):
    """What happened when Executor tried to call a task back."""

    NEVER_STARTED = auto()  # it was removed from its queue
    STOPPED = auto()  # it has no result, and will not run any more
    FINISHED = auto()  # it has a result
    RUNNING = auto()  # a worker has it
    UNANSWERED = auto()  # some worker has yet to say whether it has it
    UNSEEN = auto()  # it has left its queue, and no worker says that it has it
