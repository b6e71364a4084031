"""The examples beyond the two demos."""

import re

from tests.support.demos import demo


def test_the_gateway_switch_heeds_the_business_code_and_is_acknowledged_both_ways():
    shown = demo("gateway_ack")

    assert "umbrella: POST" in shown
    assert "code is 4031, expected 0000" in shown
    units = re.findall(r"^\w+: (\w+) \1 \1$", shown, re.MULTILINE)
    assert units == ["green"] * 3 + ["blue"] * 5


def test_the_progressive_rollout_stops_for_approval():
    assert re.findall(r"(\d+) of 30 have it", demo("progressive")) == ["9", "30"]


def test_the_service_enqueues_one_plan_for_a_request_that_comes_twice():
    shown = demo("enqueue")

    first, second = re.findall(r"POST /flags: 202 (.*)", shown)
    assert (first, shown.splitlines()[-1]) == (
        second,
        "GET: {'status': 'COMPLETED', 'counts': {'COMPLETED': 2}}",
    )
