"""The types that describe a call of a user's own Celery task, and how it ended."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from executor.domain.events import Millis
from executor.domain.trace import Trace


@dataclass(frozen=True)
class TaskCall:
    """A call of a user's Celery task. The task must not start once `seconds`, if given, have passed."""

    id: str
    name: str
    args: list[Any]
    kwargs: dict[str, Any]
    queue: str
    idempotency_key: str
    # Flower and the logs show this text in place of the arguments.
    about: str
    seconds: float | None
    trace: Trace | None


@dataclass(frozen=True)
class AppCall:
    """A call of a task of a named Celery app."""

    id: str
    name: str
    args: list[Any]
    kwargs: dict[str, Any]
    # None leaves the queue to the app's routes.
    queue: str | None
    headers: dict[str, Any]
    about: str
    # Whether its result will be read.
    wait: bool
    # The task must not start after this.
    expires_at: Millis | None
    time_limit: float | None = None


@dataclass
class Sent:
    """What is known of a message to a named Celery app. Its sender stores this before it publishes."""

    id: str
    queue: str
    expires_at: Millis | None
    # When its RabbitMQ queue was last seen without a consumer. None once it may have had one.
    unserved_at: Millis | None
    # The broker is known to have got it.
    confirmed: bool = False
    # The worker that last said that it had the task, and when.
    holder: str | None = None
    held_at: Millis = 0
    # The workers that have been told to discard it. None if it has not been revoked.
    revoked_on: list[str] | None = None

    def has_expired(self, now: Millis) -> bool:
        return self.expires_at is not None and now >= self.expires_at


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
    # The worker that had the task has revoked it, because it had expired or was terminated.
    discarded: bool = False
    # A schedule could not queue the task.
    unsent: bool = False


class Recall(Enum):
    """What happened when Executor tried to call a task back."""

    NEVER_STARTED = auto()  # it was removed from its queue
    STOPPED = auto()  # it has no result, and will not run any more
    FINISHED = auto()  # it has a result
    RUNNING = auto()  # a worker has it
    UNANSWERED = auto()  # some worker has yet to say whether it has it
    UNSEEN = auto()  # it was not found in its queue, and no worker says that it has it
