"""How far a Task has come, forward and back."""

from dataclasses import dataclass
from enum import StrEnum

from executor.domain.events import Millis
from executor.domain.failure import Failure
from executor.domain.request import Request


class Phase(StrEnum):
    PREFLIGHT = "preflight"
    STAGES = "stages"
    ROLLBACK = "rollback"


@dataclass(frozen=True)
class Checkpoint:
    """The stages that never run again. Their steps' outputs are stored apart, out of the events."""

    # -1 once only the preflight has passed.
    last_stage: int
    completed_stages: tuple[str, ...]
    skipped_stages: tuple[str, ...]
    saved_at: Millis


@dataclass(frozen=True)
class Progress:
    """How far the stage that has begun has come. The preflight and each part of an undo run as stages do."""

    stage: str
    deadline: Millis
    step: int = 0
    retries: int = 0
    # The key of the step's unsettled work, if a worker can see it end: a Celery task of the user's.
    watched: str | None = None


@dataclass(frozen=True)
class Undo:
    request: Request
    # The plan's `on_failure` began it, and not a person.
    automatic: bool = False
    # The names of the parts that are done.
    done: tuple[str, ...] = ()
    # The part that is under way, and the names of its steps. A deploy of other step code changes neither.
    part: str | None = None
    steps: tuple[str, ...] = ()
    not_undone: tuple[str, ...] = ()
    failure: Failure | None = None
    # It has failed before, and a person has set it going again.
    retried: bool = False


@dataclass(frozen=True)
class Try:
    at: Millis
    failure: Failure
