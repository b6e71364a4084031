"""A mistake in a gate's label or bound is reported, and never turns the gate into a fleet average."""

import pytest

from executor import Client
from executor.gates.query import read_query
from tests.support.gates import BROKEN, HEALTHY, success
from tests.support.plans import plan, stage

BY_TENANT = "sum by (tenant) (rate(errors[1ms]))"


def gated(query=BY_TENANT, **keys):
    gate = {"name": "errors", "url": "http://127.0.0.1:1", "query": query, "max": 1, **keys}
    return plan(stage("a", {"type": "wait", "duration": 0}), gates=[gate])


@pytest.mark.parametrize(
    ("query", "labels"),
    [
        ("sum(a) / b", ""),
        ("max(sum by (tenant) (a))", ""),
        ("topk by (region) (3, sum by (tenant) (a))", "tenant"),
        ("histogram_quantile(0.9, sum by (le, tenant) (rate(a[1m])))", "tenant"),
        ("sum without (code) (sum by (code, tenant) (a)) / 2 or vector(0)", "tenant"),
        ("sum by (tenant, code) (a) / on (tenant) sum by (tenant) (b)", "tenant"),
        ("a / on (region) group_left sum by (region) (b)", ""),
        ("a and on (region) sum by (region) (b)", ""),
        ("a / scalar(sum by (tenant) (b))", ""),
        ('label_replace(sum by (db) (a), "tenant", "$1", "db", "(.*)")', "db tenant"),
        ('sum by ("tenant.id") (a)', "tenant.id"),
    ],
)
def test_only_the_grouping_that_reaches_the_answer_counts(query, labels):
    assert read_query(query).grouped_by == set(labels.split())


@pytest.mark.parametrize(
    ("by", "label"), [("tenant_id", "tenant"), ("tennant", "tenant"), ("tenant", "org"), ("orgId", "org_id")]
)
def test_a_grouping_that_nearly_matches_the_label_is_refused(problems, by, label):
    (problem,) = problems(gated(f"sum by ({by}, code) (a)", label=label))

    assert f"groups by `{by}`, but the gate's `label` is `{label}`" in problem


def test_another_grouping_gets_a_warning_and_a_fleet_wide_query_none():
    def warnings(query):
        return Client().validate(gated(query)).warnings

    assert "each series counts for the whole fleet" in warnings("sum by (tenant_tier) (a)")[0]
    assert warnings("sum(a)") == warnings(BY_TENANT) == []


@pytest.mark.parametrize(
    ("query", "label"),
    [(BY_TENANT, "tenant"), (f"{BY_TENANT} or vector(0)", "tenant"), ("sum by (org) (rate(a[1ms]))", "org")],
)
def test_an_answer_without_the_label_that_it_is_grouped_by_holds_the_wave(rollout, prometheus, query, label):
    prometheus.values = {None: HEALTHY}
    rollout.start(gate={"query": query, "no_data": "pass"})

    view = rollout.end_bake()

    assert (view.status, rollout.changed) == ("PAUSED", ["t0", "t1"])
    assert view.gates[0].detail.startswith(f"the query groups by `{label}`, but no series has that label")


def test_a_breach_in_such_an_answer_still_fails_the_gate(rollout, prometheus):
    prometheus.values = {None: BROKEN}
    rollout.start(gate={"query": BY_TENANT, "max": "2%"})

    (gate,) = rollout.end_bake().gates

    assert (gate.status, gate.max) == ("failed", 0.02)


@pytest.mark.parametrize(
    ("query", "labels"),
    [("sum by (region) (rate(a[1ms]))", {"region": "eu"}), (f"{BY_TENANT} or vector(0)", {})],
)
def test_a_deliberate_answer_for_the_fleet_passes(rollout, prometheus, query, labels):
    def answer(seen):
        asks_ages = b"timestamp" in seen.body
        return success("vector", [] if asks_ages and not labels else [{"metric": labels, "value": [0, "0"]}])

    prometheus.target.on("/", answer)
    rollout.start(gate={"query": query})

    rollout.end_bake()

    assert len(rollout.changed) == 4


def test_a_percentage_as_a_bound_hides_no_other_problem(problems):
    assert "bad query" in problems(gated("sum(", max="2%"))[0]
    assert "a percentage such as 2%" in problems(gated(max="two%"))[0]


def test_an_error_comes_first_in_the_detail(rollout, prometheus):
    prometheus.reply = success("string", [0, "x"])
    rollout.start(gate={"query": "rate(errors[1h])"})

    assert rollout.look().gates[0].detail.endswith("; too early to tell for 2 tenants")
