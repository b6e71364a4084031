"""What one look at a wave's gates has found."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

from executor.domain.events import Millis


class GateStatus(StrEnum):
    PASSING = "passing"
    FAILED = "failed"
    NO_DATA = "no_data"
    INCONCLUSIVE = "inconclusive"
    # It is too early to tell.
    WAITING = "waiting"


class Verdict(StrEnum):
    """What a look means for the plan."""

    # Nothing changes, because it is too early to tell.
    OPEN = "open"
    # Tenants may start.
    CLEAR = "clear"
    # No tenant starts until a later look is clear.
    BLIND = "blind"
    # The same, and a person is asked to decide.
    HELD = "held"
    # These two end the watch of the wave.
    FAILED = "failed"
    PASSED = "passed"


@dataclass(frozen=True)
class Suspect:
    """One of the tenants that do worst at a gate. It has no value if Prometheus has none for it."""

    tenant: str
    value: float | None = None


@dataclass(frozen=True)
class Finding:
    """What one gate shows in one look."""

    name: str
    status: GateStatus
    value: float | None = None
    worst: tuple[Suspect, ...] = ()
    # The finding in words. It may name tenants.
    detail: str = ""

    @classmethod
    def read(cls, data: Mapping[str, Any]) -> Self:
        worst = tuple(Suspect(**suspect) for suspect in data["worst"])
        return cls(**{**data, "status": GateStatus(data["status"]), "worst": worst})


@dataclass(frozen=True)
class Look:
    at: Millis
    verdict: Verdict
    findings: tuple[Finding, ...]
    # How many of the plan's tenants had completed.
    completed: int
    # Why the wave is held or has failed, with the gate's name.
    reason: str | None = None

    @classmethod
    def read(cls, at: Millis, data: Mapping[str, Any]) -> Self:
        findings = tuple(map(Finding.read, data["findings"]))
        return cls(at, Verdict(data["verdict"]), findings, data["completed"], data.get("reason"))
