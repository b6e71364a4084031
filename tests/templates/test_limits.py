"""No expression in a plan can take much time or memory."""

import gzip

import pytest

from executor import BadInput
from executor.domain import limits
from executor.domain.pattern import compile_pattern, first_group
from executor.domain.search import SearchError, search
from executor.templates.render import RenderError, render
from tests.support.plans import plan, stage
from tests.support.target import Reply


def doubled(start, step):
    loop = f"{{% for i in range(60) %}}{{% set n.v = {step} %}}{{% endfor %}}"
    return f"{{% set n = namespace(v={start}) %}}{loop}"


def writing(value, **keys):
    return plan(stage("s", {"type": "redis_write", "key": "k:{{ tenant.id }}", "value": value}), **keys)


@pytest.mark.parametrize(
    "template",
    [
        "{{ 'a' | center(900000000) }}",
        "{{ 'a'.zfill(900000000) }}",
        "{{ ['a'] | map('center', width=900000000) | first }}",
        "{{ '%900000000s' % 1 }}",
        "{{ '%*d' | format(900000000, 1) }}",
        "{{ '{:900000000}'.format(1) }}",
        "{{ '{0:{1}}'.format(1, 900000000) }}",
        "{{ 'a\nb' | indent(900000000) }}",
        "{{ [1] | batch(900000000, 0) | list }}",
        "{{ [1] | slice(900000000) | list }}",
        "{{ 1 | round(-900000000) }}",
        "{{ 1 | tojson(900000000) }}",
        "{{ lipsum(9000000) }}",
        "{{ ('a' * 99999) | replace('a', 'b' * 99999) }}",
        "{{ range(99999) | join('b' * 99999) }}",
        "{{ ('b' * 99999).join('a' * 99999) }}",
        "{{ [['a' * 99999] * 99] * 99 }}",
        "{% autoescape 'a' | center(900000000) %}{% endautoescape %}",
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% for a in range(99999) %}{% for b in range(99999) if false %}{% endfor %}{% endfor %}",
        "{% set x %}{% for a in range(99999) %}" + "x" * 400 + "{% endfor %}{% endset %}",
        "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}",
        doubled("'ab'", "n.v ~ n.v"),
        doubled("'ab'", "n.v + n.v"),
        doubled("[1]", "[n.v, n.v]"),
        doubled("3", "n.v * n.v"),
        pytest.param("{{ 1 }}" * 5000, id="many tokens"),
    ],
)
def test_a_template_past_a_limit_is_refused(problems, template):
    (problem,) = problems(writing(template, tenants=100))

    assert "the limit of" in problem


def test_so_is_one_that_passes_it_for_only_the_second_tenant(problems):
    loops = "{% for a in range(tenant.n) %}{% for b in range(tenant.n) %}{% endfor %}{% endfor %}"

    (problem,) = problems(writing(loops, tenants=[{"id": "a", "n": 1}, {"id": "b", "n": 99999}]))

    assert "the limit of" in problem
    assert problem.endswith("(for b)")


def test_a_step_has_one_limit_for_all_its_templates():
    with pytest.raises(RenderError, match="limit of 2 MiB"):
        render(["{{ 'x' * 1000000 }}"] * 3, {})


def test_a_template_that_is_slow_for_each_of_many_tenants_is_refused(problems):
    slow = "{{ tenant.id }}{% for a in range(50000) %}{% endfor %}"

    (problem,) = problems(writing(slow, tenants=20_000))

    assert "limit of" in problem


@pytest.mark.parametrize("test", ["odd", "even", "divisibleby(2)"])
def test_a_test_of_a_number_takes_no_text_for_a_format(test):
    with pytest.raises(RenderError, match="is not a number"):
        render(f"{{{{ '%900000000s' is {test} }}}}", {})


def test_large_but_ordinary_work_is_within_the_limits():
    variables = {"vars": {"hosts": [{"name": f"host-{at}.internal", "up": at % 2} for at in range(5000)]}}
    template = "{% for host in vars.hosts | selectattr('up') %}{{ '%-20s' % host.name | upper }},{% endfor %}"

    assert render(template, variables).count(",") == 2500
    assert render("{{ vars.hosts | tojson(2) | b64encode | b64decode }}", variables).count("host-") == 5000


def test_a_diff_has_a_limit(client, monkeypatch):
    monkeypatch.setattr(limits, "DIFF_BYTES", limits.MIB)

    with pytest.raises(BadInput, match="diff is larger than the limit"):
        client.diff(writing("{{ 'x' * 500000 }}", tenants=3))


@pytest.mark.parametrize(
    "expression",
    [
        "[@,@]|" * 40 + "@",
        "[@,@][]|" * 40 + "@",
        "{a: @, b: @}|" * 40 + "to_string(@)",
        "'ab'|" + "join(@, [@, @, @])|" * 40 + "@",
        "(" * 4000 + "a" + ")" * 4000,
        "a." * 6000 + "a",
    ],
    ids=range(6),
)
def test_a_jmespath_past_a_limit_is_refused(problems, expression):
    step = {"type": "http", "url": "http://a/", "expect": {expression: 1}}

    (problem,) = problems(plan(stage("s", step)))

    assert "the limit of" in problem or "too deeply" in problem


def test_so_is_one_that_grows_only_on_real_data():
    with pytest.raises(SearchError, match="the limit of"):
        search("a|" + "[@,@]|" * 40 + "@", {"a": 1})


def test_a_regular_expression_ends():
    sentence = "the upstream server timed out while the gateway was reading its response header"

    assert first_group(compile_pattern(r"((\w+ ?)+);"), sentence) is None
    with pytest.raises(ValueError, match="longer than the limit"):
        first_group(compile_pattern(r"(a|aa)+\1$"), "a" * 5000 + "!")
    for pattern in ("a{900000000}", "((a{999}){999}){999}", "(?x)(a{999}) {999}", "(" * 20 + "a" + "+)" * 20):
        with pytest.raises(ValueError, match="passes the limit"):
            compile_pattern(pattern)


@pytest.mark.parametrize("entry", [b"0,", b"[],", b'{"a":{}},'])
def test_a_small_answer_that_unpacks_to_too_many_values_is_refused(problems, target, entry):
    packed = gzip.compress(b"[" + entry * (20 * limits.MIB // len(entry)) + b"0]", 1)
    target.on("/", Reply(200, packed, {"Content-Encoding": "gzip"}))

    (problem,) = problems(plan(tenants={"url": target.url}))

    assert "more than the limit of 3,000,000 values" in problem


def test_large_data_may_give_more_than_the_limit_for_small():
    rows = [{"name": f"tenant-{at:020}", "on": True} for at in range(80_000)]

    assert len(search("[?on].{id: name}", rows)) == 80_000
