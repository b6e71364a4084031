"""What one look at a wave's gates has found."""

import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass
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


class Compared(StrEnum):
    """How the changed tenants do beside the controls."""

    WORSE = "worse"
    WITHIN_MARGIN = "within_margin"
    UNDECIDED = "undecided"
    TOO_FEW = "too_few"


@dataclass(frozen=True)
class Comparison:
    """The latest comparison of a gate with `compare`."""

    result: Compared
    at: Millis
    # How many rank tests the watch has made. Its rate of false alarms allows only so many.
    tests: int
    # How many tenants of each group had data from both before and after the change.
    changed: int
    controls: int
    # By how much the changed tenants' median has moved against the controls'. 0.25 is 25% higher.
    difference: float | None = None
    # It was made at the end of the bake, so it is not repeated.
    final: bool = False
    # How many changed tenants have data now but no score, and one of them.
    unscored: int = 0
    first_unscored: str | None = None
    # When the watch made its first test.
    first_at: Millis | None = None


@dataclass(frozen=True)
class Finding:
    """What one gate shows in one look."""

    name: str
    status: GateStatus
    # The worst value. JSON has no infinity, so the largest float stands for it.
    value: float | None = None
    worst: tuple[Suspect, ...] = ()
    # The finding in words. It may name tenants.
    detail: str = ""
    comparison: Comparison | None = None
    # When the gate was read, and when it is due again. A look repeats the findings of gates that are not due.
    at: Millis = 0
    next_at: Millis = 0
    # How many looks in a row have broken a bound, and how many have lacked data that the wave must wait for.
    breaches: int = 0
    gaps: int = 0
    # The bake is over, and no tenant's data is still to come.
    final: bool = False
    # Some answer has had the gate's label, so a tenant without a series of its own is missing.
    by_tenant: bool = False
    # When the gate last got no answer.
    error_at: Millis | None = None

    @classmethod
    def read(cls, data: Mapping[str, Any]) -> Self:
        worst = tuple(Suspect(**suspect) for suspect in data["worst"])
        compared = data.get("comparison")
        comparison = compared and Comparison(**{**compared, "result": Compared(compared["result"])})
        return cls(**{**data, "status": GateStatus(data["status"]), "worst": worst, "comparison": comparison})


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

    @property
    def new_findings(self) -> list[Finding]:
        """The findings of the gates that this look has read. It only repeats the others."""
        latest = max((finding.at for finding in self.findings), default=0)
        return [finding for finding in self.findings if finding.at == latest]

    @property
    def data(self) -> dict[str, Any]:
        """The data of the look's event."""
        findings = [
            {**asdict(finding), "worst": [asdict(suspect) for suspect in finding.worst]}
            for finding in self.findings
        ]
        return {
            "verdict": self.verdict,
            "findings": findings,
            "completed": self.completed,
            "reason": self.reason,
        }


def shown(value: float) -> str:
    """Returns a gate's value as people read it."""
    if abs(value) >= sys.float_info.max:
        return "+Inf" if value > 0 else "-Inf"
    return f"{value:.6g}"
