"""The errors that Executor raises on purpose."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_PROBLEMS_SHOWN = 100


class ExecutorError(Exception):
    """The base of every error that Executor raises on purpose."""


class BadInput(ExecutorError):
    """An argument, a setting or a file is wrong."""


class NotFound(BadInput):
    """There is no such plan, tenant, wave, dead letter, schedule, subscription or token."""


class Refused(ExecutorError):
    """A conflict, or an action that the state does not allow. Nothing was changed."""


class Overloaded(Refused):
    """Back-pressure refused the plan. `retry_after` is in seconds, or None if waiting will not help."""

    def __init__(self, message: str, code: str = "MEMORY", retry_after: int | None = 60) -> None:
        super().__init__(message)
        self.code, self.retry_after = code, retry_after


class Denied(Refused):
    """The caller's role or limits do not allow the action."""


class Changed(Refused):
    """The plan is no longer in the state that the caller was shown. Nothing was changed."""


class NewerFormat(Refused):
    """The data was stored by a later release."""


class Damaged(ExecutorError):
    """Something that is stored cannot be read."""


class Unreachable(ExecutorError):
    """Redis cannot be reached."""


class Rejected(Unreachable):
    """Redis answered with an error that waiting will not fix, such as NOPERM or WRONGTYPE."""


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong with a plan or a schedule, and where."""

    message: str
    key: str = ""
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        location = ":".join(str(part) for part in (self.file, self.line) if part)
        return ": ".join(part for part in (location, self.key, self.message) if part)


def shortened(message: str) -> str:
    """Cuts the middle out of a long message. Redact it first: a secret that is cut cannot be found."""
    return message if len(message) <= 1000 else f"{message[:600]}…{message[-300:]}"


def by_place(problems: Iterable[Problem]) -> list[Problem]:
    """Sorts the problems by file and line."""
    return sorted(problems, key=lambda problem: (problem.file or "", problem.line or 0))


class _Invalid(BadInput):
    _subject: str

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = list(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        count = len(self.problems)
        lines = [str(problem) for problem in self.problems[:_PROBLEMS_SHOWN]]
        if count > _PROBLEMS_SHOWN:
            lines.append(f"and {count - _PROBLEMS_SHOWN} more")
        return "\n  ".join([f"The {self._subject} has {count} problem{'s' * (count > 1)}:", *lines])


class InvalidPlan(_Invalid):
    """A plan was refused. `problems` has everything that is wrong with it."""

    _subject = "plan"


class InvalidSchedule(_Invalid):
    """A schedule, or a batch of them, was refused. `problems` has everything that is wrong."""

    _subject = "schedule"
