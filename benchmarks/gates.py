"""Simulates canaries, and counts how often a gate with `compare` stops, passes or holds them.

The numbers are made up here, but every decision is taken by the code that judges a real wave.
"""

import argparse
import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from executor.domain.gates.look import Verdict
from executor.domain.gates.spec import CompareSpec, GateSpec
from executor.gates.compare import POINTS_BEFORE, Levels, Sample
from executor.gates.evidence import Moment, Reading, weigh
from executor.gates.judge import judge
from executor.gates.verdict import verdict_of

CHANGED = [f"changed-{number}" for number in range(10)]
CONTROLS = [f"control-{number}" for number in range(100)]
LOOKS, RUNS, SEED = 10, 500, 1
# Tenants' levels are log-normal. So is the noise, which is correlated from one look to the next.
_LEVEL_SIGMA, _NOISE_SIGMA, _AUTOCORRELATION = 0.7, 0.2, 0.8
_INTERVAL = 30_000
_GATE = GateSpec(name="errors", url="http://prometheus", query="errors", compare=CompareSpec())


@dataclass(frozen=True)
class Scenario:
    name: str
    # The factors by which the change raises its tenants' values, and by which something else raises all.
    effect: float = 1
    fleet_effect: float = 1
    # How many of the changed tenants the effect reaches.
    affected: int = len(CHANGED)
    # How many intervals lie between the last value before the change and the first that counts after it.
    pause: int = 0


HARMLESS = Scenario("A harmless change")
QUARTER_WORSE = Scenario("25% worse", effect=1.25)
FLEET_WIDE_RISE = Scenario("A harmless change, while the whole fleet doubles", fleet_effect=2)
SCENARIOS = (
    HARMLESS,
    FLEET_WIDE_RISE,
    QUARTER_WORSE,
    Scenario("50% worse", effect=1.5),
    Scenario("One tenant ten times worse", effect=10, affected=1),
    Scenario("A harmless change, first seen 10 intervals later", pause=10),
    Scenario("25% worse, first seen 10 intervals later", effect=1.25, pause=10),
    Scenario("50% worse, first seen 10 intervals later", effect=1.5, pause=10),
)


def simulate(scenario: Scenario, runs: int = RUNS, seed: int = SEED) -> Counter[Verdict]:
    """Returns how many runs ended with each verdict."""
    chance = random.Random(seed)
    return Counter(_watch(_values(scenario, chance)) for _ in range(runs))


def _values(scenario: Scenario, chance: random.Random) -> dict[str, list[float]]:
    """Returns each tenant's values: those before the change, and then one for each look."""
    values = {}
    for tenant in CHANGED + CONTROLS:
        level, noise, series = chance.gauss(0, _LEVEL_SIGMA), chance.gauss(0, _NOISE_SIGMA), []
        for _ in range(POINTS_BEFORE + scenario.pause + LOOKS):
            series.append(math.exp(level + noise))
            noise = _AUTOCORRELATION * noise + chance.gauss(
                0, _NOISE_SIGMA * math.sqrt(1 - _AUTOCORRELATION**2)
            )
        factor = scenario.fleet_effect * (scenario.effect if tenant in CHANGED[: scenario.affected] else 1)
        values[tenant] = series[:POINTS_BEFORE] + [value * factor for value in series[-LOOKS:]]
    return values


def _watch(values: Mapping[str, Sequence[float]]) -> Verdict:
    finding, verdict = None, Verdict.OPEN
    for look in range(1, LOOKS + 1):
        moment, seen = Moment(look * _INTERVAL, LOOKS * _INTERVAL), POINTS_BEFORE + look
        reading = Reading(
            dict.fromkeys(CHANGED, 0), values={tenant: [values[tenant][seen - 1]] for tenant in CHANGED}
        )
        sample = partial(Sample, controls=CONTROLS, levels=partial(_levels, values, seen))
        finding = judge(_GATE, moment, finding, weigh(_GATE, moment, [reading], by_tenant=True), sample)
        verdict, _ = verdict_of([finding], moment, in_doubt=False)
        if verdict is Verdict.FAILED:
            break
    return verdict


def _levels(values: Mapping[str, Sequence[float]], seen: int) -> Levels:
    return {
        tenant: (fmean(series[:POINTS_BEFORE]), fmean(series[POINTS_BEFORE:seen]))
        for tenant, series in values.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--seed", type=int, default=SEED)
    options = parser.parse_args()
    print(
        f"{len(CHANGED)} changed tenants, {len(CONTROLS)} controls, {LOOKS} looks, {options.runs:,} runs each"
    )
    print(f"{'':<52}{'failed':>8}{'passed':>8}{'held':>8}")
    for scenario in SCENARIOS:
        verdicts = simulate(scenario, options.runs, options.seed)
        shares = (
            verdicts[verdict] / options.runs for verdict in (Verdict.FAILED, Verdict.PASSED, Verdict.HELD)
        )
        print(f"{scenario.name:<52}{''.join(f'{share:>8.1%}' for share in shares)}", flush=True)


if __name__ == "__main__":
    main()
