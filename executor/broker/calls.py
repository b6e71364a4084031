"""Calls of users' own Celery tasks."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from executor.domain.events import Millis
from executor.domain.trace import Trace


@dataclass(frozen=True)
class TaskCall:
    """A call of a user's Celery task. It must not start once `seconds` have passed."""

    id: str
    name: str
    args: list[Any]
    kwargs: dict[str, Any]
    queue: str
    idempotency_key: str
    about: str
    seconds: float
    trace: Trace | None


@dataclass(frozen=True)
class TaskOutcome:
    result: Any
    error: str | None = None
    # When it ended, by its worker's clock.
    at: Millis | None = None
    # It was revoked, or its result cannot be read: calling it again would not help.
    final: bool = False
    # Celery also says so of a task that another worker is still running.
    revoked: bool = False


class Recall(Enum):
    """What came of calling a task back."""

    NEVER_STARTED = auto()  # it was taken out of its queue
    STOPPED = auto()  # it has no result, and will not run any more
    FINISHED = auto()  # it has a result
    RUNNING = auto()  # a worker has it
    UNANSWERED = auto()  # some worker has yet to say whether it has it
    UNSEEN = auto()  # it has left its queue, and no worker owns up to it
