"""How far a Task has come in its stages, and in its undo."""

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
    """The stages that have ended, and so do not run again. Their outputs are stored separately."""

    # The index of the last stage that ended, or -1 if only the preflight has passed.
    last_stage: int
    completed_stages: tuple[str, ...]
    skipped_stages: tuple[str, ...]
    saved_at: Millis


@dataclass(frozen=True)
class Progress:
    """How far the current stage has come. The preflight and each part of an undo count as stages here."""

    stage: str
    deadline: Millis
    step: int = 0
    retries: int = 0
    # The key of the step's unsettled work, if a worker can see that work end, as with a user's Celery task.
    watched: str | None = None


@dataclass(frozen=True)
class Undo:
    request: Request
    # The plan's `on_failure` began the undo, and not a person.
    automatic: bool = False
    # The names of the parts that are done.
    done: tuple[str, ...] = ()
    # The part that is under way, and the names of its steps. They are stored so that a deploy of other step
    # code cannot change them.
    part: str | None = None
    steps: tuple[str, ...] = ()
    not_undone: tuple[str, ...] = ()
    failure: Failure | None = None
    # The undo has failed before, and a person has started it again.
    retried: bool = False
    # The Task had completed, and no part of the undo has started yet.
    intact: bool = False
    # The undo has a step's `undo` or `rollback` steps. Unlike a restore, those do not know what was before.
    has_own_steps: bool = False


@dataclass(frozen=True)
class Try:
    """One failed try of a step."""

    at: Millis
    failure: Failure
