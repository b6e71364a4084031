"""Makes one gate's finding from the evidence of one look."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from heapq import nlargest
from itertools import islice

from executor.domain.gates.look import Compared, Comparison, Finding, GateStatus, Suspect, shown
from executor.domain.gates.spec import GateSpec, NoData, Worse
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
    comparison, compared_worst = last.comparison, list[str]()
    if gate.compare and not evidence.error and (evidence.judged or evidence.gaps):
        try:
            tenants = sample(evidence.judged)
            comparison, compared_worst = compare(gate.compare, moment, comparison, tenants, final=final)
        except Unreadable as error:
            evidence = replace(evidence, error=str(error))

    values = _worst_values(gate, evidence)
    breaking = {key: value for key, value in values.items() if _breaks_bound(gate, value)}
    no_data = NoData.PASS if moment.overridden else gate.no_data
    lacks_data = bool(evidence.gaps or evidence.warning)
    is_breach = bool(breaking) or (lacks_data and no_data is NoData.FAIL)
    holds = (bool(evidence.error) and not moment.overridden) or (lacks_data and no_data is NoData.HOLD)
    # A look that could not be read neither adds to a run of breaches nor ends it.
    breaches = last.breaches + 1 if is_breach else last.breaches if evidence.error or not values else 0
    if not (is_breach or holds) and (final or not values):
        breaches = 0
    is_worse = comparison is not None and comparison.result is Compared.WORSE

    if breaches >= gate.consecutive or is_worse:
        status = GateStatus.FAILED
    elif evidence.error or lacks_data:
        status = GateStatus.NO_DATA
    elif breaches or not values:
        status = GateStatus.WAITING
    else:
        status = GateStatus.PASSING
    if final and _needs_person(gate, comparison) and not (is_breach or holds or is_worse):
        status = GateStatus.INCONCLUSIVE

    order = [*_by_badness(gate, breaking), *compared_worst, *islice(evidence.gaps, WORST_KEPT)]
    worst = list(dict.fromkeys([*order, *_by_badness(gate, values)]))[:WORST_KEPT]
    value = max(values.values(), key=lambda value: _badness(gate, value), default=None)
    words = [
        *_describe_values(gate, values, breaking),
        *([f"look {breaches} of the {gate.consecutive} that fail it"] * (0 < breaches < gate.consecutive)),
        *_describe_comparison(gate, comparison),
        *_describe_gaps(evidence),
    ]
    next_at = moment.now + round(gate.interval * 1000)
    return Finding(
        name=gate.name,
        status=status,
        value=_storable(value),
        worst=tuple(Suspect(tenant, _storable(values.get(tenant))) for tenant in worst),
        detail="; ".join(words) or "no tenant has been changed",
        comparison=comparison,
        at=moment.now,
        next_at=min(next_at, _next_news(moment, evidence)),
        breaches=breaches,
        gaps=last.gaps + 1 if holds else 0,
        final=final,
        by_tenant=evidence.by_tenant,
    )


def _needs_person(gate: GateSpec, comparison: Comparison | None) -> bool:
    if comparison is None:
        return False
    return comparison.result is Compared.UNDECIDED or (
        comparison.result is Compared.TOO_FEW and not gate.has_bounds
    )


def _next_news(moment: Moment, evidence: Evidence) -> int:
    """Returns when the last awaited tenant can be judged, if nothing else keeps the wave from its verdict."""
    return max(evidence.awaited.values()) if moment.has_baked and evidence.awaited else sys.maxsize


def _worst_values(gate: GateSpec, evidence: Evidence) -> dict[str | None, float]:
    worst = {}
    for key, values in evidence.values.items():
        if numbers := [value for value in values if not math.isnan(value)]:
            worst[key] = max(numbers, key=lambda value: _badness(gate, value))
    return worst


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
            yield f"{_count(tenants)} within bounds" if tenants else "the fleet is within bounds"
        return
    key, value = max(breaking.items(), key=lambda item: _badness(gate, item[1]))
    is_high = gate.max is not None and value > gate.max
    bound = f"above the max of {gate.max:g}" if is_high else f"below the min of {gate.min:g}"
    others = len(breaking.keys() - {None, key})
    more = f", and so {'is' if others == 1 else 'are'} {_count(others, 'other tenant')}" if others else ""
    yield f"{key or 'the fleet'} is at {shown(value)}, {bound}{more}"


def _describe_comparison(gate: GateSpec, comparison: Comparison | None) -> Iterator[str]:
    if not (gate.compare and comparison):
        return
    changed, controls = _count(comparison.changed, "changed tenant"), _count(comparison.controls, "control")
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
    }.get(comparison.result, f"which is not yet shown to be within the margin of {gate.compare.margin}")
    yield f"{changed} have moved by {comparison.difference:+.0%} against {controls}, {meaning}"


def _describe_gaps(evidence: Evidence) -> Iterator[str]:
    for gap in Gap:
        if tenants := [tenant for tenant, kind in evidence.gaps.items() if kind is gap]:
            more = f" and {len(tenants) - _NAMED:,} more" if len(tenants) > _NAMED else ""
            yield f"{gap} {', '.join(tenants[:_NAMED])}{more}"
    if evidence.awaited:
        yield f"too early to tell for {_count(len(evidence.awaited))}"
    if evidence.warning:
        yield f"Prometheus warns: {evidence.warning}"
    if evidence.error:
        yield evidence.error


def _count(number: int, noun: str = "tenant") -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
