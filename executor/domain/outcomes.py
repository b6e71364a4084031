"""The ways in which a step can end without an output: it waits, fails or is stopped."""

import traceback
from dataclasses import dataclass

from executor.domain.failure import Answer, FailureType
from executor.domain.model import Flaw
from executor.domain.task.keys import Rejection
from executor.domain.values import parse_duration


@dataclass(frozen=True)
class Wait:
    """Returned by a step to be called again in `seconds`.

    Meanwhile the Task keeps its slot and its tenant's lock, and occupies no worker.
    """

    seconds: float
    reason: str = "a wait"

    def __post_init__(self) -> None:
        object.__setattr__(self, "seconds", parse_duration(self.seconds))


class StepError(Exception):
    """The step failed. A transient error is retried, no sooner than `retry_after` seconds."""

    def __init__(
        self, message: str, *, transient: bool = False, code: str = "STEP_ERROR", retry_after: float = 0
    ) -> None:
        super().__init__(message)
        self.transient, self.code, self.retry_after = transient, code, float(retry_after)


class Fault(StepError):
    """A StepError with the details that only built-in steps give."""

    rejection: Rejection | None = None
    # No try of the step in this run of its stage has had any effect, so an undo has nothing to do for it.
    untried = False

    def __init__(
        self,
        message: str,
        *,
        code: str,
        transient: bool = False,
        type: FailureType = FailureType.EXECUTION,
        retry_after: float = 0,
        attempts: int = 1,
        response: Answer | None = None,
    ) -> None:
        super().__init__(message, transient=transient, code=code, retry_after=retry_after)
        self.type, self.attempts, self.response = type, attempts, response


@dataclass
class Crash(Exception):
    """Describes an unexpected exception of a step, in a form that can be sent to another process."""

    name: str
    message: str
    # The traceback in full, and without any message.
    trace: str
    frames: str

    @classmethod
    def of(cls, error: BaseException) -> "Crash":
        if isinstance(error, Crash):
            return error
        trace, frames = traceback.format_exception(error), traceback.format_tb(error.__traceback__)
        return cls(type(error).__name__, str(error), "".join(trace), "".join(frames))


@dataclass
class InvalidStep(Exception):
    """The step has not run, because its rendered fields are invalid."""

    flaws: list[Flaw]


class Withdrawn(Exception):
    """The step has sent nothing, because its Task is being cancelled or rolled back."""


class Suspended(Exception):
    """The step has stopped between two batches, for a pause or a cancel. A resume calls it again."""


class Terminated(BaseException):
    """A person has asked for the stage to end at once.

    This is a BaseException, so that a custom step's `except Exception` cannot swallow it.
    """
