"""Why a Task failed."""

from dataclasses import dataclass
from enum import StrEnum


class FailureType(StrEnum):
    VALIDATION = "VALIDATION"
    EXECUTION = "EXECUTION"
    TIMEOUT = "TIMEOUT"
    ROLLBACK = "ROLLBACK"
    INFRASTRUCTURE = "INFRASTRUCTURE"


@dataclass(frozen=True)
class Failure:
    type: FailureType
    code: str
    message: str
    stage: str

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
