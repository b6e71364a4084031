"""What a renewal and its renewer report."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

Key = str | bytes


class State(StrEnum):
    ACTIVE = "ACTIVE"
    PAUSED = "PAUSED"
    # Its `stop` policy said so, or its `ttl` policy gave 0 or less.
    STOPPED = "STOPPED"
    CANCELLED = "CANCELLED"


@dataclass(frozen=True, slots=True)
class Status:
    state: State = State.ACTIVE
    # The number of ticks in which Redis answered for at least one key, or there was no key to renew.
    renewals: int = 0
    # The fields below describe the latest tick.
    ttl: float = 0
    alive: int = 0
    missing: tuple[Key, ...] = ()
    failed: Mapping[Key, str] = field(default_factory=dict)
    # What a user's function raised, or why the keys could not be listed.
    error: str | None = None

    @property
    def failing(self) -> bool:
        return bool(self.failed or self.error)


@dataclass(frozen=True)
class Counters:
    """How many renewals are active and paused now, and totals since the renewer was made.

    `turns` counts the ticks of all renewals.
    """

    active: int
    paused: int
    turns: int
    keys_renewed: int
    keys_missing: int
    keys_failed: int


@dataclass(frozen=True)
class Health:
    """The renewer's problems. It is truthy if there are none."""

    problems: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok
