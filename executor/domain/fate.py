"""What has become of a write that a completed Task made."""

from enum import StrEnum
from typing import NamedTuple

from executor.domain.outcomes import StepError


class Fate(StrEnum):
    """What has become of a write. A value ends a sentence that begins with the key."""

    HOLDS = "is as the plan left it"
    REPLACED = "was written again by a later step"
    EXPIRED = "has expired, as it was meant to"
    MISSING = "no longer has the value that the plan wrote"
    CHANGED = "has another value than the plan wrote"
    BACK = "has something again that the plan deleted"
    OTHER_EXPIRY = "no longer has the expiry that the plan set"
    TAKEN = "no longer has the pushed item, which a consumer may have taken"


class Reread(NamedTuple):
    """A write's key, and its fate or else why its server could not be read."""

    key: str
    fate: Fate | StepError
