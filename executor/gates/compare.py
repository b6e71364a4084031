"""Compares a wave's changed tenants with the controls, which are the tenants that have not started.

Tenants are the sample, because the successive values of one tenant are not independent. Each is scored
against its own level from before the wave opened, over the same times as every other. So a fleet-wide rise
moves both groups alike.
"""

import math
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from executor.domain.gates.look import Compared, Comparison
from executor.domain.gates.spec import CompareSpec, Worse
from executor.gates.evidence import Moment, Unreadable

# A watch makes at most this many tests. They share its chance of a false alarm equally.
TESTS = 10
FALSE_ALARMS = 0.02
# With fewer tenants, not even the clearest difference would be significant.
LEAST_CHANGED, LEAST_CONTROLS = 5, 10
# How many values are averaged into a tenant's level before the change, and at most after it.
POINTS_BEFORE, POINTS_AFTER = 5, 10
NEEDS_SCIPY = "`compare` needs SciPy on the workers; install Executor with the extra `compare`"

# The chance that a change as bad as the margin is passed.
_FALSE_PASSES = 0.05
# Before the bake, a growing sample brings on only the first few tests.
_TESTS_BY_SIZE = 4
# Time brings one on whenever the time since the first test has grown by this factor, but not at once.
_TIME_FACTOR, _LEAST_TIME = 3, 15 * 60_000
# This share of the usual level is added to every level, so that a rise from zero has a finite size.
_FLOOR = 0.01

# Each tenant's level before the change, and after it.
Levels = Mapping[str, tuple[float, float]]


@dataclass(frozen=True)
class Sample:
    changed: Collection[str]
    controls: Collection[str]
    # Reads the tenants' levels, which is costly. Raises Unreadable.
    levels: Callable[[], Levels]


def compare(
    spec: CompareSpec, moment: Moment, last: Comparison | None, sample: Sample, *, final: bool
) -> tuple[Comparison, list[str]]:
    """Returns a new comparison if one is due, or else the last. A failure comes with the worst tenants.

    `final` says that the bake is over, and that the wave waits for no more data.
    """
    tests, first_at = (last.tests, last.first_at) if last else (0, None)
    if last and last.result is not Compared.TOO_FEW and not _is_due(last, moment, sample, final=final):
        return last, []
    counts = len(sample.changed), len(sample.controls)
    if _too_few(*counts):
        return Comparison(Compared.TOO_FEW, moment.now, tests, *counts, first_at=first_at), []
    if tests >= TESTS - 1 and not final and last:
        return last, []
    scores = _scores(sample.levels(), [*sample.changed, *sample.controls])
    sign = 1 if spec.worse is Worse.HIGHER else -1
    changed = {tenant: sign * scores[tenant] for tenant in sample.changed if tenant in scores}
    controls = [sign * scores[tenant] for tenant in sample.controls if tenant in scores]
    counts = len(changed), len(controls)
    if _too_few(*counts):
        return Comparison(Compared.TOO_FEW, moment.now, tests, *counts, first_at=first_at), []
    result = _test(list(changed.values()), controls, sign * math.log1p(sign * spec.share), final=final)
    difference = math.expm1(min(sign * (median(changed.values()) - median(controls)), 100))
    worst = sorted(changed, key=changed.__getitem__, reverse=True) if result is Compared.WORSE else []
    unscored = [tenant for tenant in sample.changed if tenant not in scores]
    comparison = Comparison(
        result,
        moment.now,
        tests + 1,
        *counts,
        difference,
        final,
        unscored=len(unscored),
        first_unscored=min(unscored, default=None),
        first_at=first_at or moment.now,
    )
    return comparison, worst


def _too_few(changed: int, controls: int) -> bool:
    return changed < LEAST_CHANGED or controls < LEAST_CONTROLS


def _is_due(last: Comparison, moment: Moment, sample: Sample, *, final: bool) -> bool:
    """A running wave is tested as its sample and its age grow. The bake's tests are spread evenly."""
    if moment.end is None:
        first_at = last.first_at or last.at
        has_aged = moment.now - first_at >= max(_TIME_FACTOR * (last.at - first_at), _LEAST_TIME)
        return has_aged or (last.tests < _TESTS_BY_SIZE and len(sample.changed) >= 2 * last.changed)
    if last.at >= moment.end:
        return final and not last.final
    return final or moment.now >= last.at + (moment.end - last.at) / max(TESTS - last.tests, 1)


def _scores(levels: Levels, tenants: Sequence[str]) -> dict[str, float]:
    """Returns the logarithm of each tenant's rise. A negative level has none, nor have two infinite ones."""
    usable = {
        tenant: pair
        for tenant in tenants
        if (pair := levels.get(tenant)) and all(level >= 0 for level in pair) and min(pair) < math.inf
    }
    finite = [level for pair in usable.values() for level in pair if 0 < level < math.inf]
    floor = _FLOOR * median(finite or [1]) or 1
    return {tenant: _log(after + floor) - _log(before + floor) for tenant, (before, after) in usable.items()}


def _log(level: float) -> float:
    """Infinity counts as the largest float, so it ranks above every other level."""
    return math.log(min(level, sys.float_info.max))


def _test(changed: list[float], controls: list[float], margin: float, *, final: bool) -> Compared:
    """Higher scores are worse. A difference that is real, but surely within the margin, passes."""
    is_worse = _chance_of_exceeding(changed, controls) <= FALSE_ALARMS / TESTS
    if not (is_worse or final):
        return Compared.UNDECIDED
    # This holds exactly if the upper confidence bound of the difference is within the margin.
    if _chance_of_exceeding([score + margin for score in controls], changed) <= _FALSE_PASSES:
        return Compared.WITHIN_MARGIN
    return Compared.WORSE if is_worse else Compared.UNDECIDED


def _chance_of_exceeding(higher: list[float], lower: list[float]) -> float:
    """Returns the p-value of a one-sided Mann-Whitney U test."""
    try:
        from scipy.stats import mannwhitneyu
    except ImportError:
        raise Unreadable(NEEDS_SCIPY) from None
    return float(mannwhitneyu(higher, lower, alternative="greater", method="asymptotic").pvalue)
