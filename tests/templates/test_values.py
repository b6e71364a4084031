"""Empty values, typed columns, and values that must not change the shape of a body."""

import json
from urllib.parse import parse_qs
from xml.etree import ElementTree

import pytest

from executor import Client, InvalidPlan
from executor.domain.cells import columns_of
from executor.templates.quoting import Quoting
from executor.templates.render import RenderError, render
from executor.templates.sandbox import TenantFields
from tests.support.plans import plan, stage

HOSTILE = 'x", "admin": "1 & <b>]]>\\\n\0=é'


def for_each(template, *cells, quoting=Quoting.NONE):
    """With the cells as one column, `x`."""
    rows = [{"id": f"t{at}", "x": cell} for at, cell in enumerate(cells)]
    return [render(template, {"tenant": TenantFields(row, columns_of(rows))}, quoting) for row in rows]


@pytest.mark.parametrize("empty", ["", " ", None])
@pytest.mark.parametrize(
    "step",
    [
        {"type": "http", "method": "DELETE", "url": "http://a/indexes/{{ tenant.x }}"},
        {"type": "http", "url": "http://a/?name={{ tenant.x | lower }}"},
        {"type": "http", "url": "http://a/{{ secret('S') }}/{{ tenant.x }}"},
        {"type": "http", "url": "{{ 'http://a/' ~ tenant.x }}"},
        {"type": "http", "url": "{% set path = 'i-' ~ tenant.x %}http://a/{{ path }}"},
        {"type": "http", "url": "http://a/", "params": {"name": "{{ tenant.x }}"}},
        {"type": "http", "url": "http://a/", "json": {"{{ tenant.x }}": 1}},
        {"type": "http", "url": "http://a/", "auth": {"bearer": "{{ tenant.x }}"}},
        {"type": "health_check", "urls": ["http://a/{{ tenant.x | sha256 }}"]},
        {"type": "redis_write", "op": "delete", "key": "cfg:{{ tenant.x }}"},
        {"type": "redis_write", "op": "delete", "key": "cfg", "field": "{{ tenant.x }}"},
        {"type": "redis_write", "op": "delete", "key": "cfg:{{ tenant.x | default('other') }}"},
        {"type": "publish", "channel": "{{ ['to', tenant.x] | join(':') }}", "message": 1},
        {"type": "http", "url": "http://a/{{ ('i-' ~ tenant.x)[:63] }}"},
        {"type": "http", "url": "http://a/{{ tenant.y | default('i-' ~ tenant.x) }}"},
        {"type": "http", "url": "http://a/{{ 'i-{n}'.format(n=tenant.x) }}"},
        {"type": "http", "url": "{% set p = 'i-' ~ tenant.x | lower %}http://a/{{ p }}"},
        {"type": "http", "url": "{% with p = ['i', tenant.x] | join('-') %}http://a/{{ p }}{% endwith %}"},
        {"type": "renew", "pattern": "{{ tenant.x }}*", "ttl": 9},
        {"type": "celery_task", "name": "shop.{{ tenant.x }}"},
    ],
)
def test_an_empty_name_is_refused_at_submit_whichever_tenant_has_it(problems, step, empty):
    tenants = [{"id": "a", "x": "old"}, {"id": "b", "x": empty}]

    (problem,) = problems(plan(stage("s", step), tenants=tenants))

    assert "is empty where a name is needed" in problem
    assert problem.endswith("(for b)")


@pytest.mark.parametrize(
    ("template", "names"),
    [
        ("k{{ tenant.x or '' }}", ["k-eu", "k"]),
        ("k{{ tenant.x or '-us' }}", ["k-eu", "k-us"]),
        ("k{{ tenant.x | lower or tenant.y | default(none) or tenant.id }}", ["k-eu", "kt1"]),
        ("{% set x = tenant.x | upper %}k{% if x %}{{ x }}{% endif %}", ["k-EU", "k"]),
        ("k{{ tenant.x | default('') | upper }}", ["k-EU", "k"]),
        ("k{{ tenant.x | default('-us', true) }}", ["k-eu", "k-us"]),
        ("k{% if tenant.x %}{{ tenant.x }}{% endif %}", ["k-eu", "k"]),
        ("k{{ tenant.x if tenant.x != '' }}", ["k-eu", "k"]),
    ],
)
def test_a_template_may_say_that_a_part_can_be_empty(template, names):
    assert for_each(template, "-eu", "", quoting=Quoting.NAME) == names


def test_an_empty_value_is_no_fault_in_a_skipped_stage_or_outside_a_name():
    tenants = [{"id": "a", "x": "old"}, {"id": "b", "x": ""}]
    drop = stage("drop", {"type": "http", "url": "http://a/{{ tenant.x }}"}, when="{{ tenant.x != '' }}")
    note = stage("note", {"type": "redis_write", "key": "k:{{ tenant.id }}", "value": "{{ tenant.x }}"})

    assert Client().validate(plan(drop, note, tenants=tenants)).stages == ["drop", "note"]


@pytest.mark.parametrize(
    "cells", [("true", "false"), ("TRUE", "FALSE"), ("t", "f"), ("Yes", "No"), ("1", "0"), (True, "false")]
)
def test_a_column_of_booleans_acts_as_such(cells):
    for condition in (
        "tenant.x",
        "tenant.x == true",
        "tenant.x is true",
        "tenant.x | bool",
        "tenant.get('x')",
    ):
        assert for_each(f"{{% if {condition} %}}on{{% else %}}off{{% endif %}}", *cells, "") == [
            "on",
            "off",
            "off",
        ]
    assert for_each("{{ not tenant.x }}", *cells) == [False, True]


@pytest.mark.parametrize(
    ("template", "cells", "values"),
    [
        ("{{ tenant.x == 5 }}", ["5", "5.0", "50", ""], [True, True, False, False]),
        ("{{ tenant.x in [5, 7] }}", ["5", "6", "n/a"], [True, False, False]),
        ("{{ tenant.x > 9 }}", ["10", "9", "9.5"], [True, False, True]),
        ("{{ tenant.x > '9' }}", ["10", "8"], [True, False]),
        ("{{ tenant.x * 2 + 1 }}", ["5", "1.5"], [11, 4.0]),
        ("{{ [tenant.x + tenant.x, -tenant.x, tenant.x // 2, tenant.x % 2] }}", ["5"], [[10, -5, 2, 1]]),
        ("{{ [[tenant.x, 9] | max, [tenant.x, 1] | sum, tenant.x is even] }}", ["10"], [["10", 11, True]]),
        ("{{ tenant.x | round(1) }}", ["1.26"], [1.3]),
        ("{{ range(tenant.x) | list }}", ["2"], [[0, 1]]),
        # They print as they were typed, and compare with text as before.
        ("{{ tenant.x }}", ["1.50", "2.00"], ["1.50", "2.00"]),
        ("={{ tenant.x }} {{ 'a' + tenant.x }} {{ '%s' % tenant.x }}", ["1.50"], ["=1.50 a1.50 1.50"]),
        ("={{ tenant.x }} {{ tenant.x | tojson }}", ["TRUE"], ['=TRUE "TRUE"']),
        ("{{ [tenant.x == 'true', tenant.x == 't'] }}", ["t", "f"], [[True, True], [False, False]]),
        ("{{ tenant.x == '5' }}", ["5", "6"], [True, False]),
        ("{{ {'5': 'five'}[tenant.x] }}", ["5"], ["five"]),
        ("{{ 'yes' if tenant.x else 'no' }}", ["NO", "SE", "false"], ["yes", "yes", "no"]),
        ("{{ tenant.x == '1.10' }}", ["1.1", "1.10"], [False, True]),
        ("{{ tenant.x or 'US' }} {{ tenant.x | default('US', true) }}", ["NO", ""], ["NO NO", "US US"]),
        ("{{ tenant.x >= '1.10.0' }}", ["1.9", "1.10", "1.12.3"], [False, True, True]),
        ("{{ (tenant.x or 9) + 1 }}", ["0", "", "1"], [1, 10, 2]),
        ("{{ tenant.x + tenant.x if tenant.x != 'n/a' else 0 }}", ["5", "n/a"], [10, 0]),
        ("{{ not tenant.x | trim | upper }}", ["f", "t"], [True, False]),
        ("{{ tenant.x == 'NULL' or not tenant.x }}", ["f", "NULL"], [True, True]),
        ("{{ tenant.x | int }}", ["007", "3.7"], [7, 3]),
        ("{{ tenant.x | int(0) }}", ["n/a", ""], [0, 0]),
    ],
)
def test_a_cell_in_an_expression(template, cells, values):
    assert for_each(template, *cells) == values


@pytest.mark.parametrize(
    ("template", "cells", "message"),
    [
        ("{{ tenant.x | int }}", ["n/a"], "'n/a' is not a number"),
        ("{{ tenant.x | int }}", [""], "'' is not a number"),
        ("{{ tenant.x | float }}", [None], "None is not a number"),
        ("{{ tenant.x | bool }}", ["maybe"], "'maybe' is not true or false"),
        ("{{ tenant.x * 2 }}", ["1,5"], "'1,5' is text, not a number"),
        ("{{ tenant.x > 2 }}", ["5", ""], "'' is text, not a number"),
        ("{{ tenant.x == 1000 }}", ["1,000"], "compare it with text in quotes"),
        ("{{ tenant.x == 7 }}", ["007"], "compare it with text in quotes"),
        ("{{ tenant.x >= 1.10 }}", ["1.9", "1.10"], "is text, not a number"),
        ("{{ tenant.x >= '1.10' }}", ["1.9", "1.12"], "may be numbers or versions"),
        ("{{ not tenant.x }}", ["yes", "no", "n/a"], "'n/a' may mean true or false"),
    ],
)
def test_what_is_ambiguous_is_an_error(template, cells, message):
    with pytest.raises(RenderError, match=message):
        for_each(template, *cells)


def test_a_fault_that_only_a_later_tenant_has_is_found_at_submit(problems):
    step = {"type": "http", "url": "http://a/", "json": {"seats": "{{ tenant.seats | int }}"}}

    (problem,) = problems(
        plan(stage("s", step), tenants=[{"id": "a", "seats": "5"}, {"id": "b", "seats": "?"}])
    )

    assert problem.endswith("'?' is not a number (for b)")


def test_default_replaces_a_missing_parent():
    template = "{{ tenant.x.infra.url | default('none') }} {{ tenant.y['a'][0] is defined }}"

    assert for_each(template, {"infra": {"url": "u"}}, {}, None, "") == ["u false", *["none false"] * 3]
    with pytest.raises(RenderError, match="has no field 'y'"):
        for_each("{{ tenant.y.url }}", "")


def test_the_new_filters():
    template = (
        "{{ [tenant.x | b64encode, tenant.x | b64encode | b64decode, 'Pz8_' | b64decode, 'abc' | sha256] }}"
    )
    digest = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

    assert for_each(template, "é") == [["w6k=", "é", "???", digest]]
    with pytest.raises(RenderError, match="Base64"):
        for_each("{{ tenant.x | b64decode }}", "not base64!")


@pytest.fixture
def body(client):
    def body(content_type, template, **tenant):
        step = {
            "type": "http",
            "url": "http://a/",
            "headers": {"content-type": content_type},
            "body": template,
        }
        spec = plan(stage("s", step), tenants=[{"id": "a", **tenant}], vars={"type": "application/json"})
        return client.diff(spec).tenants[0].changes[0].new

    return body


def test_a_value_cannot_change_the_shape_of_a_body(body):
    template = r"""{"a": "\"{{ tenant.x }}", "b": {{ tenant.x | tojson }}, "n": {{ tenant.n }},
        "l": {{ [1] }}, "in": "{{ [tenant.x] | tojson }}", "none": {{ none }} }"""
    inner = json.dumps([HOSTILE], ensure_ascii=False)
    for kind in ("application/json; charset=utf-8", "application/merge-patch+JSON", "{{ vars.type }}"):
        sent = json.loads(body(kind, template, x=HOSTILE, n="5"))
        assert sent == {"a": f'"{HOSTILE}', "b": HOSTILE, "n": 5, "l": [1], "in": inner, "none": None}

    form = body(
        "application/x-www-form-urlencoded", "a={{ tenant.x }}&b={{ tenant.x | urlencode }}", x=HOSTILE
    )
    assert parse_qs(form) == {"a": [HOSTILE], "b": [HOSTILE]}

    text = HOSTILE.replace("\n\0", "")
    xml = body("text/xml", '<a b="{{ tenant.x }}">{{ tenant.x | e }}<![CDATA[{{ tenant.x }}]]></a>', x=text)
    assert (ElementTree.fromstring(xml).attrib, ElementTree.fromstring(xml).text) == ({"b": text}, text * 2)

    assert body("text/plain", "is {{ tenant.x }}", x=HOSTILE) == f"is {HOSTILE}"


def test_json_with_no_content_type_is_escaped_too(client):
    step = {"type": "http", "url": "http://a/", "body": '{"n": "{{ tenant.x }}"}'}

    (tenant,) = client.diff(plan(stage("s", step), tenants=[{"id": "a", "x": HOSTILE}])).tenants

    assert json.loads(tenant.changes[0].new) == {"n": HOSTILE}


def test_text_outside_a_json_string_must_be_marked_as_json(body):
    with pytest.raises(InvalidPlan, match="is no JSON value; put it in quotes"):
        body("application/json", "[{{ tenant.x }}]", x="1, 2")
    assert body("application/json", "[{{ tenant.x | safe }}]", x="1, 2") == "[1, 2]"


def test_the_quoted_text_in_an_expression_is_the_bodys_own(body):
    joined = """{{ '{"n": "' ~ tenant.x ~ '"}' }}"""
    listed = """[{% for n in [1, 2] %}{{ n }}{{ "," if not loop.last }}{% endfor %}{{ 3 if false }}]"""
    filtered = "[{% filter tojson %}Hi {{ tenant.x }}{% endfilter %}]"

    sent = [
        json.loads(body("application/json", template, x=HOSTILE)) for template in (joined, listed, filtered)
    ]

    assert sent == [{"n": HOSTILE}, [1, 2], [f"Hi {HOSTILE}"]]


@pytest.mark.parametrize("zero", ["0", 0])
def test_zero_is_a_name_and_needs_no_fallback(zero):
    assert for_each("http://a/{{ tenant.x or '' }}", zero, quoting=Quoting.URL) == ["http://a/0"]


def test_a_stored_plan_with_no_columns_keeps_its_cells_as_text():
    variables = {"tenant": TenantFields({"skip": "false", "n": "5"})}

    assert render("{{ [not tenant.skip, tenant.n == 5] }}", variables) == [False, False]


def test_a_captured_block_is_quoted_once():
    template = "{% set name %}{{ tenant.x }}!{% endset %}http://a/{{ name }}/{{ tenant.x | urlencode }}"

    assert for_each(template, "a b/c", quoting=Quoting.URL) == ["http://a/a%20b%2Fc%21/a%20b%2Fc"]


@pytest.mark.parametrize(
    ("where", "first"),
    [
        ({"ring": "canary"}, "a"),
        ({"tags": "Beta"}, "b"),
        ({"tags": ["gamma", "beta"]}, "b"),
        ({"labels.ring": "zero"}, "c"),
        ({"labels.app.kubernetes.io/name": "shop"}, "c"),
        ({"live": True}, "b"),
    ],
)
def test_where_matches_without_case_in_lists_and_in_nested_fields(client, where, first):
    tenants = [
        {"id": "z", "ring": "canary-2", "tags": [], "live": "f"},
        {"id": "a", "ring": "Canary"},
        {"id": "b", "tags": ["alpha", "beta"], "live": "t"},
        {"id": "c", "labels": {"ring": "ZERO", "app.kubernetes.io/name": "shop"}},
    ]

    found = client.diff(plan(tenants=tenants, waves=[{"name": "first", "where": where}])).tenants

    assert [view.tenant for view in found if view.wave == "first"] == [first]
