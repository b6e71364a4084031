"""What a person asks of a plan or a Task, with who asked, when and why."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

from executor.domain import limits
from executor.domain.errors import BadInput
from executor.domain.events import Millis

# The `by` of a request that a plan's own policy makes, such as `on_failure`.
POLICY = "executor"
# The `by` of a schedule's request begins with this.
BY_SCHEDULE = "schedule:"
_FLAGS = ("force", "terminate", "from_start", "in_bulk")
_PLACEHOLDER = re.compile(r"WHY|REASON|TEXT|<(?i:why|reason|text)>|\.\.\.|…")


class Action(StrEnum):
    START = "start"
    APPROVE = "approve"
    UPDATE = "update"
    PAUSE = "pause"
    RESUME = "resume"
    CANCEL = "cancel"
    RETRY = "retry"
    ROLLBACK = "rollback"
    DROP = "drop"


@dataclass(frozen=True)
class Request:
    action: Action
    by: str
    at: Millis
    reason: str | None = None
    force: bool = False
    terminate: bool = False
    from_start: bool = False
    # True for a retry or a rollback of a whole wave or plan, as opposed to one of named Tasks.
    in_bulk: bool = False

    @property
    def is_by_person(self) -> bool:
        return self.by != POLICY and not self.by.startswith(BY_SCHEDULE)

    @property
    def data(self) -> dict[str, Any]:
        """The request as events store it."""
        flags = {flag: True for flag in _FLAGS if getattr(self, flag)}
        return {"by": self.by, "reason": self.reason, "asked_at": self.at, **flags}

    @classmethod
    def read(cls, action: Action, data: Mapping[str, Any]) -> Self:
        return cls(action, data["by"], data["asked_at"], data["reason"], *(flag in data for flag in _FLAGS))

    def with_flags_of(self, earlier: "Request | None") -> Self:
        """Adds the earlier request's `force` and `terminate`, which asking again does not take back."""
        if earlier is None:
            return self
        return replace(self, force=self.force or earlier.force, terminate=self.terminate or earlier.terminate)

    def adds_to(self, earlier: "Request | None") -> bool:
        """Tells whether this request asks for more than the earlier one: a stronger stop, or a new flag."""
        if earlier is None:
            return True
        if self.action is earlier.action:
            return self.force > earlier.force or self.terminate > earlier.terminate
        return _STRENGTH.index(self.action) > _STRENGTH.index(earlier.action)


# The ways to stop, weakest first.
_STRENGTH = (Action.PAUSE, Action.CANCEL, Action.ROLLBACK)


def is_placeholder(reason: str) -> bool:
    """Tells whether the text is a word that hints and help put where a reason belongs, such as WHY."""
    return _PLACEHOLDER.fullmatch(reason.strip()) is not None


def check_reason(reason: object) -> str | None:
    if reason is None:
        return None
    if not isinstance(reason, str) or len(reason) > limits.REASON_LENGTH:
        raise BadInput(f"A reason is text of at most {limits.REASON_LENGTH:,} characters.")
    if is_placeholder(reason):
        raise BadInput(f"{reason.strip()} is a placeholder. Give the reason in your own words.")
    return reason.encode(errors="replace").decode()
