"""Says what the findings of a wave's gates mean for its plan, and which gates a look must read."""

from collections.abc import Sequence

from executor.domain.gates.look import Finding, GateStatus, Look, Verdict
from executor.gates.evidence import Moment

# Data that has been missing for fewer looks than this is a blip, for which nobody is called.
BLIP_LOOKS = 3


def not_due(last: Look | None, moment: Moment) -> dict[str, Finding]:
    """Returns the findings that still stand, by name. A look always reads at least one gate."""
    if last is None:
        return {}
    horizon = max(moment.now, min(finding.next_at for finding in last.findings))
    baked_at = moment.end if moment.has_baked else None
    return {
        finding.name: finding
        for finding in last.findings
        if finding.next_at > horizon and finding.at >= (baked_at or 0)
    }


def verdict_of(findings: Sequence[Finding], moment: Moment, *, in_doubt: bool) -> tuple[Verdict, str | None]:
    """Returns the verdict and its reason.

    `in_doubt` says that the wave is retried with tenants still changed. Only evidence then lets more start.
    """
    for finding in findings:
        if finding.status is GateStatus.FAILED:
            return Verdict.FAILED, f"gate {finding.name} failed: {finding.detail}"
    if not moment.overridden:
        for finding in findings:
            if finding.status is GateStatus.INCONCLUSIVE:
                return Verdict.HELD, f"gate {finding.name} is inconclusive: {finding.detail}"
        if blind := [finding for finding in findings if finding.gaps]:
            lasting = [finding for finding in blind if finding.final or finding.gaps >= BLIP_LOOKS]
            first = (lasting or blind)[0]
            return (
                Verdict.HELD if lasting else Verdict.BLIND,
                f"gate {first.name} has no data: {first.detail}",
            )
    if any(finding.breaches for finding in findings):
        return Verdict.OPEN, None
    if moment.has_baked and all(finding.final for finding in findings):
        return Verdict.PASSED, None
    is_early = any(finding.status is GateStatus.WAITING and finding.value is None for finding in findings)
    return Verdict.OPEN if is_early and in_doubt else Verdict.CLEAR, None
