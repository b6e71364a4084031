"""Data that is late, partial or extreme neither passes a harmful change nor fails a harmless one."""

from math import inf

import pytest

from executor.domain.gates.look import Verdict
from executor.gates.compare import TESTS
from executor.gates.evidence import Moment
from tests.gates.test_judging import BAKED, MINUTE, NOW, Watch, comparing

HOUR = 60 * MINUTE
TENANTS = dict.fromkeys((f"c{number}" for number in range(12)), 0)
VALUES = dict.fromkeys(TENANTS, 0)
BAD, GOOD = list(TENANTS)[:7], list(TENANTS)[7:]


def set_levels(watch, tenants, before, after):
    watch.levels.update(dict.fromkeys(tenants, (before, after)))


@pytest.mark.parametrize(
    ("keys", "values", "reading"),
    [
        ({}, dict.fromkeys(GOOD, 0), {}),
        ({}, VALUES, {"warning": "a store is down"}),
        ({"no_data": "fail", "consecutive": 99}, dict.fromkeys(GOOD, 0), {}),
    ],
)
def test_the_last_comparison_is_redone_when_missing_data_returns(keys, values, reading):
    watch, look = comparing(1, changed=12, **keys)
    verdicts = {watch.look(values, BAKED, TENANTS, **reading) for _ in range(20)}
    set_levels(watch, BAD, 1, 100)

    assert verdicts <= {Verdict.HELD, Verdict.OPEN}
    assert (look(BAKED), watch.tests) == (Verdict.FAILED, 2)


def test_a_gap_does_not_give_an_inconclusive_comparison_another_try():
    watch, look = comparing(1, changed=12, spread=1)

    look(BAKED)
    watch.look(dict.fromkeys(GOOD, 0), BAKED, TENANTS)

    assert (look(BAKED), watch.tests) == (Verdict.HELD, 1)


def test_an_infinite_level_ranks_as_the_highest():
    watch, look = comparing(1, changed=12)
    set_levels(watch, TENANTS, 1, inf)

    assert look(BAKED) is Verdict.FAILED


@pytest.mark.parametrize("levels", [None, (1, -1), (inf, inf)])
@pytest.mark.parametrize(("bound", "verdict"), [(None, Verdict.HELD), (5, Verdict.PASSED)])
def test_a_changed_tenant_without_a_score_is_left_to_the_bounds_or_else_a_person(levels, bound, verdict):
    watch, look = comparing(1, changed=12, max=bound)
    watch.levels.update(dict.fromkeys(BAD, levels))

    assert look(BAKED) is verdict
    assert watch.finding.detail.endswith("no usable level to compare for c0 and 6 more")


def test_missing_data_fails_a_gate_only_once_the_server_has_recovered_from_an_outage():
    watch, recovered = Watch(no_data="fail", stale_after="2m", lag="1m"), NOW + 8 * MINUTE
    watch.look({}, Moment(NOW, None), reach=5 * MINUTE, error="down")

    times = (NOW + 1, recovered - 1, recovered)
    verdicts = [watch.look({}, Moment(now, None), reach=5 * MINUTE) for now in times]

    assert verdicts == [Verdict.BLIND, Verdict.HELD, Verdict.FAILED]


def test_a_broken_bound_fails_a_gate_just_after_an_outage():
    watch = Watch(no_data="fail")
    watch.look({}, error="down")

    assert watch.look({"a": 2}) is Verdict.FAILED


def test_a_wave_is_compared_while_its_other_tenants_wait():
    watch, look = comparing(1, changed=12)
    look(Moment(NOW, None))
    set_levels(watch, TENANTS, 1, 100)

    assert look(Moment(NOW + 15 * MINUTE, None)) is Verdict.FAILED


def test_a_wave_that_waits_for_months_keeps_its_last_test_for_the_end_of_the_bake():
    watch, look = comparing(1, changed=12)
    end = NOW + 5000 * HOUR

    for now in range(NOW, end, HOUR):
        look(Moment(now, None))

    assert (look(Moment(end, end)), watch.tests) == (Verdict.PASSED, TESTS)


def start_with_a_fallback(rollout, gate=None, **keys):
    """Takes one look at tenants with series of their own."""
    rollout.start(gate={"query": "sum by (tenant) (rate(errors[1ms])) or vector(0)", **(gate or {})}, **keys)
    rollout.look()


def test_a_retry_remembers_that_tenants_had_series(rollout):
    start_with_a_fallback(rollout, {"no_data": "fail"})
    rollout.prometheus.values = {None: 0}
    assert rollout.look().status == "FAILED"

    rollout.client.retry(rollout.id)

    assert (rollout.look().status, rollout.changed) == ("FAILED", ["t0", "t1"])


@pytest.mark.parametrize(("own_query", "status"), [(None, "no_data"), ("sum(rate(errors[1ms]))", "passing")])
def test_a_new_wave_remembers_that_tenants_had_series_unless_its_query_is_another(rollout, own_query, status):
    own = {"gates": [rollout.gate(query=own_query)]} if own_query else {}
    waves = [{"name": "canary", "size": 2, "bake": "1h"}, {"name": "rest", "approve": True, **own}]
    start_with_a_fallback(rollout, waves=waves)
    rollout.end_bake()
    rollout.prometheus.values = {None: 0}

    rollout.client.approve(rollout.id)

    assert (rollout.look(3).gates[-1].wave, rollout.view.gates[-1].status) == ("rest", status)
