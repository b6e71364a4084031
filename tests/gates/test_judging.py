"""How answers become findings and verdicts. These tests need no server."""

import sys
from functools import partial
from math import inf, nan

import pytest

from benchmarks.gates import FLEET_WIDE_RISE, HARMLESS, QUARTER_WORSE, RUNS, simulate
from executor.domain.gates.look import Verdict
from executor.domain.gates.spec import GateSpec
from executor.gates.compare import TESTS, Sample
from executor.gates.evidence import Moment, Reading, weigh
from executor.gates.judge import judge
from executor.gates.verdict import verdict_of

MINUTE = 60_000
NOW = 100 * MINUTE
BAKING, BAKED = Moment(NOW, NOW + 10 * MINUTE), Moment(NOW, NOW)
CHANGED = {"a": 0, "b": 0}


class Watch:
    """Takes one gate through its looks."""

    def __init__(self, **keys):
        self.gate = GateSpec(**{"name": "g", "url": "http://prometheus", "query": "q", "max": 1, **keys})
        self.finding, self.levels, self.tests = None, {}, 0

    def look(self, values, moment=BAKING, changed=CHANGED, **reading):
        listed = {key: value if isinstance(value, list) else [value] for key, value in values.items()}
        by_tenant = bool(self.finding and self.finding.by_tenant)
        evidence = weigh(self.gate, moment, [Reading(changed, values=listed, **reading)], by_tenant=by_tenant)
        sample = partial(Sample, controls=self.levels.keys() - changed.keys(), levels=self._levels)
        self.finding = judge(self.gate, moment, self.finding, evidence, sample)
        return verdict_of([self.finding], moment, in_doubt=False)[0]

    def _levels(self):
        self.tests += 1
        return self.levels

    @property
    def worst(self):
        return [(suspect.tenant, suspect.value) for suspect in self.finding.worst]


@pytest.mark.parametrize(
    ("keys", "values", "detail"),
    [
        ({}, {"a": 1, "b": 2}, "b is at 2, above the max of 1"),
        ({}, {"a": [0, inf, nan], "b": 2}, "a is at +Inf, above the max of 1, and so is 1 other tenant"),
        ({"min": 0.5}, {"a": [1, 0.1], "b": 1}, "a is at 0.1, below the min of 0.5"),
        ({"max": None, "min": 0}, {"a": -inf, "b": inf}, "a is at -Inf, below the min of 0"),
        ({}, {None: [0, 3]}, "the fleet is at 3, above the max of 1"),
        ({}, {"a": 0, "b": 0, None: 3}, "the fleet is at 3, above the max of 1"),
        ({"no_data": "pass"}, {"a": 2}, "a is at 2, above the max of 1; no series for b"),
    ],
)
def test_the_worst_series_breaks_a_bound_even_if_other_data_is_missing(keys, values, detail):
    watch = Watch(**keys)

    assert watch.look(values) is Verdict.FAILED
    assert watch.finding.detail.startswith(detail)


@pytest.mark.parametrize("values", [{"a": 1, "b": 0, "unchanged": 9}, {None: 1}])
def test_values_within_bounds_pass_only_at_the_end_of_the_bake(values):
    watch = Watch()

    assert [watch.look(values), watch.look(values, BAKED)] == [Verdict.CLEAR, Verdict.PASSED]


@pytest.mark.parametrize(
    ("values", "reading", "detail"),
    [
        ({}, {}, "no series for a, b"),
        ({"unchanged": 0}, {}, "no series for a, b"),
        ({"a": 0, None: 0}, {}, "no series for b"),
        ({"a": 0, "b": [0, nan]}, {}, "NaN for b"),
        ({None: nan}, {}, "NaN for a, b"),
        ({"a": 0, "b": 0}, {"warning": "a store is down"}, "Prometheus warns: a store is down"),
        ({"a": 0, "b": 0}, {"seen_at": {"a": NOW, "b": NOW - 3 * MINUTE}}, "no recent sample of b"),
        ({"a": 0, "b": 0}, {"seen_at": {"a": NOW}}, "no recent sample of b"),
        ({None: 0}, {"seen_at": {}}, "no recent sample of a, b"),
    ],
)
def test_no_data_decides_what_missing_data_leads_to(values, reading, detail):
    watches = [Watch(no_data=policy) for policy in ("hold", "fail", "pass")]

    verdicts = [watch.look(values, BAKED, **reading) for watch in watches]

    assert verdicts == [Verdict.HELD, Verdict.FAILED, Verdict.PASSED]
    assert all(watch.finding.detail.endswith(detail) for watch in watches)
    assert Watch(no_data="fail").look(values, Moment(NOW, NOW, overridden=True), **reading) is Verdict.PASSED


def test_tenants_that_had_series_of_their_own_are_not_covered_by_the_fleets():
    watch = Watch()
    watch.look({"a": 0, "b": 0, None: 0})

    assert watch.look({None: 0}, BAKED) is Verdict.HELD


def test_a_person_is_called_only_for_a_gap_that_lasts():
    watch, sound = Watch(), {"a": 0, "b": 0}

    verdicts = [watch.look(values) for values in ({}, {}, sound, {}, {}, {}, sound)]

    assert verdicts == ["blind", "blind", "clear", "blind", "blind", "held", "clear"]


def test_breaches_must_be_in_a_row_and_an_outage_does_not_break_the_row():
    watch, bad, good = Watch(consecutive=2), {"a": 2, "b": 0}, {"a": 0, "b": 0}

    verdicts = [watch.look(bad), watch.look(good), watch.look(bad, BAKED), watch.look({}, error="down")]

    assert [*verdicts, watch.look(bad, BAKED)] == ["open", "clear", "open", "blind", "failed"]


@pytest.mark.parametrize("old_value", [0, 9, nan])
@pytest.mark.parametrize(
    ("keys", "reading"),
    [
        ({}, {"reach": 2 * MINUTE}),
        ({"lag": "2m"}, {}),
        ({}, {"sampled_at": {"a": NOW, "b": NOW - MINUTE - 1}}),
    ],
)
def test_data_from_before_a_change_neither_passes_nor_fails(old_value, keys, reading):
    watch = Watch(no_data="fail", **keys)

    verdict = watch.look({"a": 0, "b": old_value}, BAKED, {"a": 0, "b": NOW - MINUTE}, **reading)

    assert (verdict, watch.worst) == (Verdict.CLEAR, [("a", 0)])
    assert watch.finding.detail.endswith("too early to tell for 1 tenant")


def test_the_last_look_comes_as_soon_as_the_last_tenant_can_be_judged():
    watch = Watch()

    watch.look({}, BAKED, {"a": NOW - 9000, "b": NOW - 5000}, reach=10_000)

    assert watch.finding.next_at == NOW + 5000


def test_a_tenant_that_fell_silent_late_in_the_bake_does_not_pass():
    watch, values, seen_at = Watch(), {"a": 0, "b": 0}, {"a": NOW + MINUTE, "b": NOW - MINUTE}

    assert watch.look(values, BAKED, seen_at=seen_at) is Verdict.CLEAR
    assert watch.look(values, Moment(NOW + 2 * MINUTE, NOW), seen_at=seen_at) is Verdict.HELD


def test_a_series_that_the_change_creates_has_one_interval_to_appear():
    watch = Watch(no_data="fail")

    assert watch.look({}, BAKED, {"a": NOW - 1000}, sampled_at={}) is Verdict.CLEAR
    assert watch.look({}, BAKED, {"a": NOW - MINUTE}, sampled_at={}) is Verdict.FAILED


def test_a_finding_stays_small_however_many_tenants_are_bad():
    watch, tenants = Watch(), [f"t{number}" for number in range(2000)]

    watch.look({tenant: at for at, tenant in enumerate(tenants[:1000])}, changed=dict.fromkeys(tenants, 0))

    assert watch.worst == [(f"t{number}", number) for number in range(999, 994, -1)]
    assert watch.finding.detail.endswith("997 other tenants; no series for t1000, t1001, t1002 and 997 more")


def comparing(rise, changed=10, controls=40, before=1.0, spread=0.01, **keys):
    """Returns a watch, and a function that takes a look. Controls stay level, and the others `rise`."""
    watch, tenants = (
        Watch(**{"max": None, "compare": {}, **keys}),
        [f"c{number}" for number in range(changed)],
    )
    for names, factor in ((tenants, rise), ([f"u{number}" for number in range(controls)], 1)):
        for at, name in enumerate(names):
            after = before * factor * (1 + spread) ** (at % 5 - 2)
            watch.levels[name] = (before, after if before else factor - 1)
    return watch, lambda moment: watch.look(dict.fromkeys(tenants, 0), moment, dict.fromkeys(tenants, 0))


@pytest.mark.parametrize(
    ("rise", "keys", "verdict"),
    [
        (1, {}, Verdict.PASSED),
        (0.1, {}, Verdict.PASSED),
        (1.1, {}, Verdict.PASSED),
        (1.3, {}, Verdict.FAILED),
        (1.3, {"compare": {"margin": "100%"}}, Verdict.PASSED),
        (0.7, {"compare": {"worse": "lower"}}, Verdict.FAILED),
        (0.8, {"compare": {"worse": "lower"}}, Verdict.PASSED),
        (1, {"before": 0}, Verdict.PASSED),
        (1.001, {"before": 0}, Verdict.FAILED),
        (1, {"spread": 1}, Verdict.HELD),
        (1, {"spread": 1, "max": 5}, Verdict.HELD),
        (9, {"changed": 5, "controls": 10}, Verdict.FAILED),
        (9, {"changed": 4}, Verdict.HELD),
        (9, {"controls": 9, "max": 5}, Verdict.PASSED),
        (1, {"before": -1}, Verdict.HELD),
    ],
)
def test_compare_passes_only_what_is_shown_to_be_within_the_margin(rise, keys, verdict):
    _, look = comparing(rise, **keys)

    assert look(BAKED) is verdict


def test_a_failed_comparison_says_by_how_much_and_names_those_that_moved_most():
    watch, look = comparing(1.5)

    look(BAKING)

    assert watch.finding.detail.startswith("10 changed tenants have moved by +50% against 40 controls")
    assert {tenant for tenant, _ in watch.worst[:2]} == {"c4", "c9"}


def test_a_watch_makes_a_fixed_number_of_tests_however_many_looks_it_takes():
    watch, look = comparing(1, spread=1)

    for minute in range(100):
        look(Moment(NOW + minute * MINUTE, None))
    assert watch.tests == 3

    verdicts = [look(Moment(NOW + minute * MINUTE, NOW + 200 * MINUTE)) for minute in range(100, 300)]
    assert (watch.tests, set(verdicts[:100]), set(verdicts[100:])) == (TESTS, {"clear"}, {"held"})


def test_without_scipy_a_comparison_holds_and_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.stats", None)
    watch, look = comparing(1, no_data="pass")

    assert (look(BAKED), "the extra `compare`" in watch.finding.detail) == (Verdict.HELD, True)


def test_the_simulation_raises_few_false_alarms_and_catches_most_regressions():
    assert simulate(HARMLESS)[Verdict.FAILED] <= 0.02 * RUNS
    assert simulate(QUARTER_WORSE)[Verdict.FAILED] >= 0.9 * RUNS
    assert simulate(FLEET_WIDE_RISE, runs=20)[Verdict.PASSED] >= 18
