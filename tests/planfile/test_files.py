"""Plan files and tenant files, as people save them."""

import json

import pytest

from tests.support.plan_files import STAGES
from tests.support.plans import plan

WITH_CSV = "name: n\nversion: 1\ntenants: tenants.csv\n" + STAGES


def test_versions_and_ids_stay_as_typed(read):
    checked = read(
        "name: 2024\nversion: 1.10\ntenants: [007, NO, 1e3, true, {tenantId: 1.50, size: 3}]\n" + STAGES
    )

    assert (checked.name, checked.version) == ("2024", "1.10")
    assert checked.tenants == [
        {"id": "007"},
        {"id": "NO"},
        {"id": "1e3"},
        {"id": "true"},
        {"id": "1.50", "size": 3},
    ]


def test_json_with_tabs_escapes_and_camel_case(read):
    spec = plan(tenants=["café 😀", "a/b"], maxConcurrency=2, onConflict="SKIP")

    checked = read(json.dumps(spec, indent="\t").replace("a/b", r"a\/b"), "plan.json")

    assert checked.tenants == [{"id": "café 😀"}, {"id": "a/b"}]


def test_anchors_and_merge_keys(read):
    checked = read("name: n\nversion: 1\ntenants: [&a {id: a, unit: blue}, {<<: *a, id: b}]\n" + STAGES)

    assert checked.tenants[1] == {"id": "b", "unit": "blue"}


@pytest.mark.parametrize(
    "text",
    [
        "id,base_url\n007,http://a\nNO,\n",
        "\ufeffTenant ID, Base URL \r\n007, http://a\r\n\r\nNO,\r\n,\r\n",
        '"tenantId","baseUrl",\n"007","http://a",\n"NO","",',
    ],
)
def test_a_csv_gives_the_same_however_it_was_saved(read, text):
    checked = read(WITH_CSV, "folder/plan.yaml", {"folder/tenants.csv": text})

    assert checked.tenants == [{"id": "007", "base_url": "http://a"}, {"id": "NO", "base_url": ""}]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.tsv", "id\tunit\na\tx\n"),
        ("t.json", '[{"id": "a", "unit": "x"}]'),
        ("t.yml", "- {id: a, unit: x}"),
    ],
)
def test_another_tenant_file_overrides_the_plans(read, name, text):
    assert read(WITH_CSV, files={name: text}, tenants=name).tenants == [{"id": "a", "unit": "x"}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,unit\na,x\nb\n", "tenants.csv:3: the row has 1 cell, and the header has 2"),
        (
            'id,note\na,"two\nlines"\nb,x\na,y\n',
            "tenants.csv:5: tenants[2]: tenant 'a' is listed twice, first on line 2",
        ),
        ("id,unit\n,x\n", "tenants.csv:2: tenants[0]: the id must not be empty"),
        ('id,unit\na,"x\nb,y\n', "tenants.csv:2: the row is not valid CSV"),
        ("id,Unit,unit\na,x,y\n", "tenants.csv:1: 2 columns are named 'unit'"),
        ("id\n", "there are no tenants"),
        ("id\nok\ncafé\n".encode("cp1252"), "tenants.csv:3: is not UTF-8 text"),
    ],
)
def test_a_wrong_csv_is_refused_with_its_line(problems, text, message):
    (problem,) = problems(WITH_CSV, files={"tenants.csv": text})

    assert message in problem


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "plan.yaml: is empty"),
        ("- a\n", "plan.yaml:1: a plan is a map"),
        ("name: a\n\tversion: 1\n", "plan.yaml:2: bad syntax"),
        ("name: a\nversion: \x00\n", "plan.yaml:2: is not UTF-8 text"),
        ("name: a\nversion: \x01\n", "plan.yaml:2: contains a control character"),
        ("name: a\n---\nname: b\n", "plan.yaml:2: a second YAML document"),
        ("name: *a\n", "plan.yaml:1: the alias *a has no anchor"),
        ("vars: &a [*a]\n", "plan.yaml:1: the alias *a has no anchor"),
        (WITH_CSV, "plan.yaml:3: tenants: there is no file tenants.csv"),
        (
            WITH_CSV.replace("tenants.csv", "http://host/list"),
            "plan.yaml:3: tenants: write an address as {url",
        ),
    ],
)
def test_a_file_that_cannot_be_read_says_why(problems, text, message):
    (problem,) = problems(text)

    assert problem.startswith(message)


def test_a_cause_that_an_editor_does_not_show_is_named(problems):
    assert problems("stages:\n\t- name: a\n")[0].endswith("YAML is indented with spaces, not tabs")
    assert problems("name:\xa0a\nversion: 1\n")[0].endswith("line 1 has a no-break space")
