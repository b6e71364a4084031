"""The result of an acknowledged write."""

from dataclasses import dataclass
from enum import StrEnum

from executor.domain.expectation import same, show


class AckStatus(StrEnum):
    SUCCESS = "SUCCESS"
    # The deadline came before every endpoint reported the footprint.
    TIMEOUT = "TIMEOUT"
    # The attempts ran out, and an endpoint still reports another footprint.
    MISMATCH = "MISMATCH"
    # Redis failed. Or the attempts ran out, and every endpoint that has not confirmed gave an error.
    ERROR = "ERROR"


@dataclass(frozen=True)
class Report:
    """One endpoint's latest answer."""

    endpoint: str
    expected: object
    actual: object = None
    error: str | None = None

    @property
    def ok(self) -> bool:
        return self.error is None and same(self.actual, self.expected)

    def __str__(self) -> str:
        return (
            f"{self.endpoint}: {self.error or f'reports {show(self.actual)}, expected {show(self.expected)}'}"
        )


@dataclass(frozen=True)
class AckResult:
    """The outcome of `acknowledge`. It is truthy only on success."""

    status: AckStatus
    expected: object
    reports: tuple[Report, ...]
    attempts: int
    seconds: float
    # Redis's error, if the write or a publish failed.
    error: str | None = None

    @property
    def ok(self) -> bool:
        return self.status is AckStatus.SUCCESS

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        faults = [self.error] if self.error else [str(report) for report in self.reports if not report.ok]
        return "; ".join([f"{self.status} after {self.attempts} attempts in {self.seconds:.2f}s", *faults])
