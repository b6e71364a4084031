"""Makes one gate's finding from the evidence of one look."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from heapq import nlargest
from itertools import chain, islice

from executor.domain.events import Millis
from executor.domain.gates.look import Compared, Comparison, Finding, GateStatus, Suspect, shown
from executor.domain.gates.spec import GateSpec, NoData, Worse
from executor.domain.view import counted
from executor.gates.compare import LEAST_CHANGED, LEAST_CONTROLS, Sample, compare
from executor.gates.evidence import Evidence, Gap, Moment, Unreadable

WORST_KEPT = 5
_NAMED = 3


def judge(
    gate: GateSpec,
    moment: Moment,
    last: Finding | None,
    evidence: Evidence,
    sample: Callable[[Sequence[str]], Sample],
) -> Finding:
    """`last` is the gate's previous finding. `sample` takes the tenants that have sound data."""
    last = last or Finding(gate.name, GateStatus.WAITING)
    final = moment.has_baked and not evidence.awaited
    error_at = moment.now if evidence.error else last.error_at
    on_no_data = _on_no_data(gate, moment, evidence, error_at)
    # A comparison without the tenants whose data the wave waits for is not the last word.
    is_whole = final and on_no_data in (None, NoData.PASS)
    comparison, most_moved = last.comparison, list[str]()
    if gate.compare and not evidence.error and (evidence.judged or evidence.gaps):
        try:
            tenants = sample(evidence.judged)
            comparison, most_moved = compare(gate.compare, moment, comparison, tenants, final=is_whole)
        except Unreadable as error:
            evidence = replace(evidence, error=str(error))
    return _Judging(gate, moment, last, evidence, comparison, final, on_no_data, error_at).finding(most_moved)


def _on_no_data(gate: GateSpec, moment: Moment, evidence: Evidence, error_at: Millis | None) -> NoData | None:
    """Returns what the missing data leads to, if any is missing."""
    if not (evidence.gaps or evidence.warning):
        return None
    if moment.overridden:
        return NoData.PASS
    # A server that has been down has a hole in its data, which says nothing of the tenants.
    recovery = evidence.reach + (gate.lag + gate.stale_after) * 1000
    is_recovering = error_at is not None and moment.now < error_at + recovery
    return NoData.HOLD if gate.no_data is NoData.FAIL and is_recovering else gate.no_data


@dataclass
class _Judging:
    gate: GateSpec
    moment: Moment
    last: Finding
    evidence: Evidence
    comparison: Comparison | None
    final: bool
    on_no_data: NoData | None
    error_at: Millis | None

    def finding(self, most_moved: Sequence[str]) -> Finding:
        gate, values = self.gate, self._values
        # Those that break a bound come first, then those that the comparison blames, then those without data.
        suspects = chain(
            _by_badness(gate, self._breaking),
            most_moved[:WORST_KEPT],
            islice(self.evidence.gaps, WORST_KEPT),
            _by_badness(gate, values),
        )
        worst = list(dict.fromkeys(suspects))[:WORST_KEPT]
        return Finding(
            name=gate.name,
            status=self._status,
            value=_storable(max(values.values(), key=partial(_badness, gate), default=None)),
            worst=tuple(Suspect(tenant, _storable(values.get(tenant))) for tenant in worst),
            detail="; ".join(self._words()) or "no tenant has been changed",
            comparison=self.comparison,
            at=self.moment.now,
            next_at=self._next_at,
            breaches=self._breaches,
            gaps=self.last.gaps + 1 if self._holds else 0,
            final=self.final,
            by_tenant=self.evidence.by_tenant,
            error_at=self.error_at,
        )

    @cached_property
    def _values(self) -> dict[str | None, float]:
        """The worst value of each tenant, and under None that of the fleet."""
        worst, badness = {}, partial(_badness, self.gate)
        for key, values in self.evidence.values.items():
            if numbers := [value for value in values if not math.isnan(value)]:
                worst[key] = max(numbers, key=badness) if len(numbers) > 1 else numbers[0]
        return worst

    @cached_property
    def _breaking(self) -> dict[str | None, float]:
        return {key: value for key, value in self._values.items() if _breaks_bound(self.gate, value)}

    @property
    def _holds(self) -> bool:
        return self.on_no_data is NoData.HOLD or bool(self.evidence.error and not self.moment.overridden)

    @property
    def _breaches(self) -> int:
        """A look that holds the wave may have missed a breach, so it does not end a run of them."""
        if self._breaking or self.on_no_data is NoData.FAIL:
            return self.last.breaches + 1
        return self.last.breaches if self._holds else 0

    @property
    def _status(self) -> GateStatus:
        result = self.comparison.result if self.comparison else None
        if self._breaches >= self.gate.consecutive or result is Compared.WORSE:
            return GateStatus.FAILED
        misses_tenants = result is Compared.TOO_FEW or bool(self.comparison and self.comparison.unscored)
        is_open = result is Compared.UNDECIDED or (misses_tenants and not self.gate.has_bounds)
        if is_open and self.final and not (self._breaches or self._holds):
            return GateStatus.INCONCLUSIVE
        if self.evidence.error or self.on_no_data:
            return GateStatus.NO_DATA
        is_early = self._breaches or not self._values or (is_open and not self.gate.has_bounds)
        return GateStatus.WAITING if is_early else GateStatus.PASSING

    @property
    def _next_at(self) -> Millis:
        """Once the bake is over, the gate is read as soon as its last tenant can be judged."""
        usual = self.moment.now + round(self.gate.interval * 1000)
        return (
            min(usual, max(self.evidence.awaited.values(), default=usual)) if self.moment.has_baked else usual
        )

    def _words(self) -> Iterator[str]:
        """A breach comes first, and then an error. Views cut a long detail short."""
        error = self.evidence.error
        if self._breaking or not error:
            yield from _describe_values(self.gate, self._values, self._breaking)
        if error:
            yield error
        if 0 < self._breaches < self.gate.consecutive:
            yield f"look {self._breaches} of the {self.gate.consecutive} that fail it"
        yield from _describe_comparison(self.gate, self.comparison)
        yield from _describe_gaps(self.evidence)


def _breaks_bound(gate: GateSpec, value: float) -> bool:
    return (gate.max is not None and value > gate.max) or (gate.min is not None and value < gate.min)


def _badness(gate: GateSpec, value: float) -> float:
    if gate.max is not None and gate.min is not None:
        return max(value - gate.max, gate.min - value)
    if gate.has_bounds:
        return value if gate.min is None else -value
    return -value if gate.compare and gate.compare.worse is Worse.LOWER else value


def _by_badness(gate: GateSpec, values: Mapping[str | None, float]) -> list[str]:
    tenants = (tenant for tenant in values if tenant is not None)
    return nlargest(WORST_KEPT, tenants, key=lambda tenant: _badness(gate, values[tenant]))


def _storable(value: float | None) -> float | None:
    return None if value is None else max(min(value, sys.float_info.max), -sys.float_info.max)


def _describe_values(
    gate: GateSpec, values: Mapping[str | None, float], breaking: Mapping[str | None, float]
) -> Iterator[str]:
    if not breaking:
        if values and gate.has_bounds:
            tenants = len(values) - (None in values)
            yield f"{counted(tenants, 'tenant')} within bounds" if tenants else "the fleet is within bounds"
        return
    key, value = max(breaking.items(), key=lambda item: _badness(gate, item[1]))
    is_high = gate.max is not None and value > gate.max
    bound = f"above the max of {gate.max:g}" if is_high else f"below the min of {gate.min:g}"
    others = len(breaking.keys() - {None, key})
    more = f", and so {'is' if others == 1 else 'are'} {counted(others, 'other tenant')}" if others else ""
    yield f"{key or 'the fleet'} is at {shown(value)}, {bound}{more}"


def _describe_comparison(gate: GateSpec, comparison: Comparison | None) -> Iterator[str]:
    if not (gate.compare and comparison):
        return
    changed, controls = counted(comparison.changed, "changed tenant"), counted(comparison.controls, "control")
    if comparison.difference is None:
        if comparison.controls:
            needed = f"{LEAST_CHANGED} and {LEAST_CONTROLS}"
            yield f"too few to compare: {changed} and {controls} have data, and it takes {needed}"
        else:
            yield "no controls to compare with"
        return
    meaning = {
        Compared.WORSE: "which is worse beyond chance",
        Compared.WITHIN_MARGIN: f"which is within the margin of {gate.compare.margin}",
    }.get(comparison.result, f"which is not shown to be within the margin of {gate.compare.margin}")
    yield f"{changed} have moved by {comparison.difference:+.0%} against {controls}, {meaning}"
    if comparison.unscored:
        more = f" and {comparison.unscored - 1:,} more" if comparison.unscored > 1 else ""
        yield f"no usable level to compare for {comparison.first_unscored}{more}"


def _describe_gaps(evidence: Evidence) -> Iterator[str]:
    if evidence.warning:
        yield f"Prometheus warns: {evidence.warning}"
    for gap in Gap:
        if tenants := [tenant for tenant, kind in evidence.gaps.items() if kind is gap]:
            more = f" and {len(tenants) - _NAMED:,} more" if len(tenants) > _NAMED else ""
            yield f"{gap} {', '.join(tenants[:_NAMED])}{more}"
    if evidence.awaited:
        yield f"too early to tell for {counted(len(evidence.awaited), 'tenant')}"
