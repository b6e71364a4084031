"""Why a Task failed."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

# The failed stage started a remote job that has itself failed, so a retry must start a new one.
FAIL_WHEN = "FAIL_WHEN"
CHANGED = "CHANGED"
SUPERSEDED = "SUPERSEDED"


class FailureType(StrEnum):
    VALIDATION = "VALIDATION"
    EXECUTION = "EXECUTION"
    TIMEOUT = "TIMEOUT"
    ROLLBACK = "ROLLBACK"
    INFRASTRUCTURE = "INFRASTRUCTURE"


@dataclass(frozen=True)
class Answer:
    """What a server said."""

    status: int
    body: str


@dataclass(frozen=True)
class Failure:
    type: FailureType
    code: str
    message: str
    stage: str
    # The polls, or the lost workers, that this one failure sums up.
    attempts: int = 1
    response: Answer | None = None

    @classmethod
    def read(cls, data: Mapping[str, Any]) -> Self:
        response = data["response"] and Answer(**data["response"])
        return cls(**{**data, "type": FailureType(data["type"]), "response": response})

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
