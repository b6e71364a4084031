"""How a query is rendered, read and checked."""

import json

import pytest

from executor import Client
from executor.gates.query import flaw_in, read_query
from executor.templates.quoting import Quoting
from executor.templates.render import RenderError, render
from tests.support.docs import blocks
from tests.support.gates import refusal, success
from tests.support.plan_files import STAGES
from tests.support.plans import plan

VARIABLES = {"tenant": {"id": 'a"}.*\\\n', "limit": 5, "tick": "`"}, "vars": {"range": "5m", "jobs": "a|b"}}


@pytest.mark.parametrize(
    ("template", "query"),
    [
        ('x{t="{{ tenant.id }}"}', r'x{t="a\"}.*\\\u000a"}'),
        ("x{t='{{ tenant.id | safe }}'}", r"""x{t='a"}.*\\\u000a'}"""),
        ('x{t !~ "eu-{{ tenant.id }}.+"}', r'x{t !~ "eu-a\"\\}\\.\\*\\\\\u000a.+"}'),
        ("x{t=~`{{ tenant.id[:4] }}`}", r'x{t=~`a"\}\.`}'),
        ('x{j=~"\\"",t="{{ tenant.id[3:5] }}"}', r'x{j=~"\"",t=".*"}'),
        ("x # it's {{ tenant.id }}\n> {{ tenant.limit }}", "x # it's \n> 5"),
        ('rate(x{j=~"{{ vars.jobs }}"}[{{ vars.range }}])', 'rate(x{j=~"a|b"}[5m])'),
    ],
)
def test_a_tenants_text_stays_text_and_the_plans_own_may_be_syntax(template, query):
    assert render(template, VARIABLES, Quoting.PROMQL) == query
    assert flaw_in(query) is None


@pytest.mark.parametrize(
    ("template", "error"),
    [
        ("{{ tenant.id }}", "must stand inside a PromQL string"),
        ('x{t="a"} + {{ tenant.id | safe }}', "must stand inside a PromQL string"),
        ("{% set name = tenant.id %}{{ name }}", "must stand inside a PromQL string"),
        ("{{ vars.range ~ tenant.id }}", "must stand inside a PromQL string"),
        ("{% filter upper %}{{ tenant.id }}{% endfilter %}", "must stand inside a PromQL string"),
        ("x{t=`{{ tenant.tick }}`}", "use double quotes"),
        ('x{t="\\{{ tenant.id }}"}', "single backslash"),
        ('x{t="{{ tenant.id[:0] }}"}', "is empty"),
    ],
)
def test_a_tenants_text_is_refused_where_it_could_not_stay_text(template, error):
    with pytest.raises(RenderError, match=error):
        render(template, VARIABLES, Quoting.PROMQL)


@pytest.mark.parametrize(
    ("query", "seconds"),
    [
        ("up", 0),
        ("rate(a[1m]) / rate(b[5m])", 300),
        ("a offset 1h - rate(a[1m] offset 2h)", 7260),
        ("max_over_time(rate(a[1m] offset 10s)[10m:30s] offset 1m)", 730),
        ("topk(scalar(max_over_time(k[2m])), -(a))", 120),
        ("a / rate(a[1d] @ 1700000000) + rate(a[1m] @ end())", 60),
        ('rate(a{path="[9h]"}[90]) # [7d]', 90),
        ("holt_winters(a[10m], 0.5, 0.5)", 600),
        # The samples of these cannot be asked about, so the lookback of five minutes is added.
        ('sum({__name__=~"a|b"})', 300),
        ("xrate(a[1m] offset 2m)", 480),
        ("rate(a[10 * 5m])", 3400),
    ],
)
def test_a_querys_reach_covers_its_ranges_subqueries_and_offsets(query, seconds):
    assert read_query(query).reach == seconds * 1000


@pytest.mark.parametrize(
    "query",
    [
        "holt_winters(a[10m], 0.5, 0.5)",
        "double_exponential_smoothing(a[10m], 0.5, 0.5)",
        r"a{b=~`\d+`}",
        r'a{b=~"\\Q.\\E"}',
        'sum by ("tenant.id") ({"http.requests"})',
        "rate(a[2 * 5m])",
        "increase(a[5m] anchored)",
        "a > 1_000",
    ],
)
def test_what_prometheus_2_or_3_accepts_is_accepted_without_asking(query):
    assert flaw_in(query) is None


def test_the_deepest_query_that_is_allowed_can_be_read():
    query = " + ".join(f"a{number}" for number in range(200))

    assert (flaw_in(query), len(read_query(query).selectors)) == (None, 200)


def gated(**keys):
    gate = {"name": "g", "url": "http://127.0.0.1:1", "query": "up", "max": 1, **keys}
    return {key: value for key, value in gate.items() if value is not None}


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"query": "rate(up)"}, "query: bad query: expected type matrix"),
        ({"query": "(up[5m])"}, "query: bad query: it gives a range vector"),
        ({"query": '"up"'}, "query: bad query: it gives a string"),
        ({"query": 'up{a=~"("}'}, "query: bad query: illegal regex"),
        ({"query": 'up{a="b" or a="c"}'}, "query: bad query: Prometheus has no `or`"),
        ({"query": "(" * 5000 + "up"}, "query: the query has more than the limit of 200 operators"),
        ({"query": "rate(up[" + "9" * 30 + "])"}, "query: bad query: "),
        ({"query": "up offset 2y"}, "query: a query reads at most 365d back"),
        ({"query": "up > {{ tenant.id }}"}, "must stand inside a PromQL string"),
        ({"query": 'up{a="{{ tenant.zone }}"}'}, "query: tenant.zone is missing for t0"),
        ({"query": "up{a=\"{{ secret('A') }}\"}"}, "no secret and no output"),
        ({"query": "up > {{ vars.most }}"}, "there is no vars.most"),
        ({"url": None}, "give either `url` or `service`"),
        ({"service": "metrics"}, "give either `url` or `service`"),
        ({"url": "prometheus"}, "url: "),
        ({"max": None}, "give `max`, `min` or `compare`"),
        ({"min": 2}, "`min` is above `max`"),
        ({"compare": {"margin": 0.25}}, "margin: must be a percentage"),
        ({"compare": {"worse": "lower", "margin": "100%"}}, "must be under 100%"),
        ({"auth": {"token": "{{ secret('A') }}"}}, "auth.token: unknown key"),
        ({"auth": {"bearer": "a"}, "headers": {"authorization": "b"}}, "not both"),
        ({"headers": {"a": "{{ steps.own.value }}"}}, "only the outputs of `before`"),
    ],
)
def test_a_faulty_gate_is_refused(problems, target, keys, problem):
    stages = [{"name": "only", "steps": [{"type": "wait", "duration": 0, "id": "own"}]}]

    (found,) = problems(plan(*stages, gates=[gated(**{"url": target.url, **keys})]))

    assert problem in found


def test_problems_have_their_lines_and_a_name_may_be_in_a_list_once(problems, target):
    gate = f"{{name: g, url: '{target.url}', max: 1, query: up}}"
    text = f"""name: p\nversion: 1\ntenants: [a]\n{STAGES}gates: [{gate}]
waves:
  - name: all
    gates:
      - {gate}
      - name: g
        url: {target.url}
        max: 1
        query: sum(up
"""

    assert problems(text) == [
        "plan.yaml:10: waves[0].gates[1].name: another gate is named 'g'",
        "plan.yaml:13: waves[0].gates[1].query: bad query: unclosed left parenthesis",
    ]


def test_the_manuals_example_is_valid_and_gets_no_warning(read):
    (example,) = blocks("docs/reference/gates.md#gates", "yaml")
    tenants = [f"t{number}" for number in range(100)]

    assert read(f"name: p\nversion: 1\ntenants: {tenants}\n{STAGES}{example}").warnings == []


def test_a_host_outside_the_allow_list_is_refused(problems, monkeypatch):
    monkeypatch.setenv("EXECUTOR_ALLOWED_HOSTS", '["prometheus.internal"]')

    assert "not among allowed_hosts" in problems(plan(gates=[gated()]))[0]


def test_the_server_is_asked_only_about_a_query_that_the_parser_refuses(problems, target):
    target.on("/", success("vector", []), refusal("unknown function"))
    Client().validate(plan(gates=[gated(url=target.url)]))
    assert target.seen == []

    dialect = plan(gates=[gated(url=target.url, query="xrate(a[1m])")])
    assert Client().validate(dialect).warnings[0].startswith("gate g reads 6m back")
    assert "unknown function with name 'xrate'" in problems(dialect)[0]


def test_a_service_that_only_workers_can_discover_is_not_asked(problems, target, monkeypatch):
    monkeypatch.setenv("EXECUTOR_SERVICES", json.dumps({"metrics": {"nacos": {"url": target.url}}}))

    assert "bad query" in problems(plan(gates=[gated(url=None, service="metrics", query="xrate(a)")]))[0]
    assert target.seen == []


def test_the_limit_on_renderings_counts_only_the_tenants_that_a_gate_watches(problems):
    gate = gated(query='up{tenant="{{ tenant.id }}"}')

    Client().validate(plan(tenants=101, waves=[{"name": "canary", "size": 100, "gates": [gate]}]))
    assert "101 different queries, and the limit is 100" in problems(plan(tenants=101, gates=[gate]))[0]


@pytest.mark.parametrize(
    ("gate", "wave", "warning"),
    [
        ({"compare": {}}, {"shuffle": True}, None),
        (
            {"compare": {}},
            {},
            "gate g compares wave canary, which is no random sample; give it `shuffle: true`",
        ),
        ({"compare": {}, "max": None}, {"shuffle": True}, "gate g cannot compare wave rest"),
        ({"compare": {}}, {"size": 4}, "gate g cannot compare wave canary"),
        ({"query": "up offset 1d"}, {}, "gate g reads 1d back"),
    ],
)
def test_a_gate_that_cannot_do_what_it_seems_to_gets_a_warning(gate, wave, warning):
    spec = plan(tenants=20, gates=[gated(**gate)], waves=[{"name": "canary", "size": 5, **wave}])

    warnings = Client().validate(spec).warnings

    assert warnings[0].startswith(warning) if warning else warnings == []
