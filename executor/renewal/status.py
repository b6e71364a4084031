"""What a renewal and its renewer report."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

Key = str | bytes


class State(StrEnum):
    ACTIVE = "ACTIVE"
    PAUSED = "PAUSED"
    # By its `stop`, or because its `ttl` came to nothing.
    STOPPED = "STOPPED"
    CANCELLED = "CANCELLED"


@dataclass(frozen=True, slots=True)
class Status:
    state: State = State.ACTIVE
    # The turns in which Redis answered for a key, or in which there was no key to ask about.
    renewals: int = 0
    # The rest is about the latest turn.
    ttl: float = 0
    alive: int = 0
    missing: tuple[Key, ...] = ()
    failed: Mapping[Key, str] = field(default_factory=dict)
    # What a function of the user's raised, or why the keys could not be listed.
    error: str | None = None

    @property
    def failing(self) -> bool:
        return bool(self.failed or self.error)


@dataclass(frozen=True)
class Counters:
    """Renewals as they stand, and totals since the renewer was made."""

    active: int
    paused: int
    turns: int
    keys_renewed: int
    keys_missing: int
    keys_failed: int


@dataclass(frozen=True)
class Health:
    """True if there are no problems."""

    problems: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok
