import pytest

from executor.templates.quoting import Quoting
from executor.templates.render import RenderError, render, render_condition


def url(template, **tenant):
    return render(template, {"tenant": tenant}, Quoting.URL)


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("{{ tenant.size }}", 3),
        ("{{ tenant.id }}", "007"),
        ("{{ tenant.items }}", [1, None]),
        ("x{{ tenant.items }}", "x[1,null]"),
        ("{{ tenant.note }}", "{{ 6 * 7 }}"),
        ({"{{ tenant.id }}": ["{{ tenant.size + 1 }}"]}, {"007": [4]}),
    ],
)
def test_one_expression_keeps_its_type_and_data_stays_data(template, value):
    tenant = {"id": "007", "size": 3, "items": [1, None], "note": "{{ 6 * 7 }}"}

    assert render(template, {"tenant": tenant}) == value


@pytest.mark.parametrize(
    "template",
    [
        "{{ tenant.__class__.__mro__ }}",
        "{{ tenant.clear() }}",
        "{{ 'x' * 10**9 }}",
        "{{ 9**99999 }}",
        "{{ [nope] }}",
    ],
)
def test_the_sandbox_refuses(template):
    with pytest.raises(RenderError):
        render(template, {"tenant": {"id": "a"}})


def test_a_value_cannot_change_the_shape_of_a_url():
    assert (
        url("http://a/{{ tenant.id }}?q={{ tenant.id }}", id="x/y?z&#")
        == "http://a/x%2Fy%3Fz%26%23?q=x%2Fy%3Fz%26%23"
    )
    assert url("{{ tenant.base }}/jobs", base="https://a:8/v1/") == "https://a:8/v1/jobs"
    assert url("http://{{ tenant.host }}/jobs", host="a.b:80") == "http://a.b:80/jobs"
    with pytest.raises(RenderError, match="cannot be part of a host name"):
        url("http://{{ tenant.id }}.internal/", id="elsewhere/")
    with pytest.raises(RenderError, match="cannot be a segment"):
        url("http://a/tenants/{{ tenant.id }}/reset", id="..")


@pytest.mark.parametrize(
    ("value", "runs"), [("YES", True), (1, True), (True, True), ("No", False), ("", False), (None, False)]
)
def test_when(value, runs):
    assert render_condition("{{ value }}", {"value": value}) is runs
