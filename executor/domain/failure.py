"""Why a Task failed."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

# The stage started a remote job, and that job failed. So a retry must start a new job, under new keys.
FAIL_WHEN = "FAIL_WHEN"
# Someone else has changed a value that an undo was about to restore.
CHANGED = "CHANGED"
# A step was cut off, and must not be repeated by itself.
OUTCOME_UNKNOWN = "OUTCOME_UNKNOWN"
# A related plan has changed the tenant since.
SUPERSEDED = "SUPERSEDED"
# An undo was refused, because an irreversible stage has begun.
IRREVERSIBLE = "IRREVERSIBLE"
# The tenant lacks a version that the plan requires, and no unfinished plan will bring it.
REQUIRES = "REQUIRES"


class FailureType(StrEnum):
    VALIDATION = "VALIDATION"
    EXECUTION = "EXECUTION"
    TIMEOUT = "TIMEOUT"
    ROLLBACK = "ROLLBACK"
    INFRASTRUCTURE = "INFRASTRUCTURE"


@dataclass(frozen=True)
class Answer:
    """The status and body of an HTTP response."""

    status: int
    body: str


@dataclass(frozen=True)
class Failure:
    type: FailureType
    code: str
    message: str
    stage: str
    # How many polls, or how many lost workers, this one failure stands for.
    attempts: int = 1
    response: Answer | None = None

    @classmethod
    def read(cls, data: Mapping[str, Any]) -> Self:
        response = data["response"] and Answer(**data["response"])
        return cls(**{**data, "type": FailureType(data["type"]), "response": response})

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
