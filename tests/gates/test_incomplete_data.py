"""Data that is late, partial or extreme neither passes a harmful change nor fails a harmless one."""

import pytest

from executor.domain.gates.look import Verdict
from tests.gates.test_judging import BAKED, comparing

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
