"""Tenants from files as people save them, and from a URL."""

import json

import pytest

from executor import Client, Refused
from tests.support.plan_files import STAGES
from tests.support.plans import plan, stage
from tests.support.processes import unused_port
from tests.support.target import Reply

PLAN = "name: n\nversion: 1\ntenants: [unused]\n" + STAGES
IDS = ["007", "NO", "1e5", "1.10"]
NOTES = ['a, b; "c"', "two\nlines", "é {{ 1 }}", ""]
CLEAN = [{"id": id, "base_url": note} for id, note in zip(IDS, NOTES, strict=True)]


def table(header="id,base_url", separator=",", end="\n"):
    rows = [[id, '"' + note.replace('"', '""') + '"'] for id, note in zip(IDS, NOTES, strict=True)]
    return end.join([header, *map(separator.join, rows)]) + end


def as_json(between):
    """With the ids that can be unquoted so."""
    ids = ['"007"', '"NO"', "1e5", "1.10"]
    return between.join(
        f'{{"tenantId":{id},\t"Base URL":{json.dumps(note)}}}' for id, note in zip(ids, NOTES, strict=True)
    )


AS_YAML = "".join(
    f"- {{Tenant ID: {id}, baseUrl: {json.dumps(note)}}}\n" for id, note in zip(IDS, NOTES, strict=True)
)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", table()),
        ("t.csv", "\ufeff" + table(" Tenant ID ; BASE URL ", ";", "\r\n")),
        ("t.csv", table('"tenantId"\t"baseUrl"', "\t", "\r")),
        ("t.tsv", table("ID\tBase-URL", "\t", "\n\n")),
        ("t.txt", table("Tenant,Base URL,,", ",", "\n,,\n")),
        ("t.csv", '"Tenants as of May\n\n' + table()),
        ("t.csv", "Tenant;\r\n;\r\n" + table("tenant;base url", ";")),
        ("t.csv", "sep=;\n" + table("id;base_url", ";")),
        ("t.csv", "Exported on,2026-05-01\n" + table()),
        ("t.json", "\ufeff[" + as_json(",\r\n") + "]"),
        ("t.json", '{"tenants": [' + as_json(",") + "]}"),
        ("t.jsonl", as_json("\r\n\r\n") + "\n"),
        ("t.jsonl", as_json("\r")),
        ("t.yaml", AS_YAML),
        ("t.yml", "tenants:\n" + AS_YAML),
    ],
)
def test_each_file_gives_the_same_tenants_as_the_clean_one(read, name, text):
    assert read(PLAN, files={name: text}, tenants=name).tenants == CLEAN


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.txt", "\ufeff007\r\n\r\n NO \r\n1e5\r\n1.10"),
        ("t.txt", '"007",\n"NO",\n1e5,\n1.10,\n'),
        ("t.csv", "All our tenants\nid\n007\nNO\n1e5\n1.10\n"),
        ("t.json", '["007", "NO", 1e5, 1.10]'),
        ("t.ndjson", '"007"\n"NO"\n1e5\n1.10\n'),
        ("t.yaml", "tenants: [007, NO, 1e5, 1.10]"),
    ],
)
def test_a_bare_list_of_ids(read, name, text):
    assert read(PLAN, files={name: text}, tenants=name).tenants == [{"id": id} for id in IDS]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_until_it_is_named(read, problems, encoding):
    files = {"t.csv": table().encode(encoding)}

    (problem,) = problems(PLAN, files=files, tenants="t.csv")

    assert ("is not UTF-8" in problem, "--encoding" in problem) == (True, True)
    assert read(PLAN, files=files, tenants="t.csv", encoding=encoding).tenants == CLEAN
    assert (
        "not the name of an encoding" in problems(PLAN, files=files, tenants="t.csv", encoding="klingon")[0]
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "Title\n\nid;unit\na;x\nb;x;y\n", "t.csv:5: the row has 3 cells, and the header has 2"),
        ("t.csv", "Title\nid;unit\na;x\n;x\n", "t.csv:4: tenants[1]: the id must not be empty"),
        ("t.csv", "id,unit\na,x\nid,unit\nb,x\n", "t.csv:3: the header is given again"),
        ("t.csv", "id,,unit\na,7,x\nb,,x\n", "t.csv:2: the column of '7' has no name"),
        ("t.csv", "name,unit\na,x\n", "t.csv:1: the table needs a header with a column named id"),
        ("t.csv", "a,x\nid,unit\nb,y\n", "t.csv:1: this may be a tenant, but it is above the header"),
        ("t.txt", "acme\ntenant\nglobex\n", "t.txt:1: this may be a tenant"),
        ("t.txt", "Customer\nacme\n", "t.txt:1: 'Customer' may be a header"),
        ("t.txt", "Wave two\nacme\n", "t.txt:1: 'Wave two' may be a header"),
        ("t.txt", "a\n\nb\na\n", "t.txt:4: tenants[2]: tenant 'a' is listed twice, first on line 1"),
        ("t.jsonl", '"a"\n\n"a"\n', "t.jsonl:3: tenants[1]: tenant 'a' is listed twice, first on line 1"),
        ("t.jsonl", '"a"\n{"id": "b",\n', "t.jsonl:2: the line is not JSON"),
        ("t.json", '[{"id": "a", "baseUrl": 1, "base_url": 2}]', "are both base_url"),
        (
            "t.yaml",
            "tenants:\n- a\n- a\n",
            "t.yaml:3: tenants[1]: tenant 'a' is listed twice, first on line 2",
        ),
        ("t.yaml", "a\nb\n", "must contain a list of tenants, but contains 'a b'"),
        ("t.json", '{"items": ["a"], "next": 1}', "but contains a map of items, next"),
        ("t.json", '{"id": "a"}\n{"id": "b"}\n', "t.json:2: a second value begins here"),
        ("t.json", '["a",\nnull]', "t.json:2: tenants[1]: the id is null"),
        ("t.txt", "  id\n------\n a\n", "t.txt:2: '------' does not look like an id"),
        ("t.txt", "id\na\n(1 row)\n", "t.txt:3: '(1 row)' does not look like an id"),
        ("t.txt", '{"id":"a"}\n{"id":"b"}\n', 't.txt:1: \'{"id":"a"}\' does not look like an id'),
        ("t.txt", "a\nb # careful\n", "t.txt:2: 'b # careful' does not look like an id"),
        ("t.csv", "id,unit\na,#1\n#b,x\n", "t.csv:3: '#b' does not look like an id"),
        ("t.txt", "a|x\nb|y\n", "t.txt:1: cells may be separated by commas"),
        ("t.txt", "a\n\ufeffb\n", "t.txt:2: tenants[1]: the id holds the invisible character U+FEFF"),
        ("t.csv", ",id\n0,a\n1,b\n", "t.csv:2: the column of '0' has no name"),
        ("t.xlsx", "PK", "save it as CSV"),
    ],
)
def test_a_wrong_or_ambiguous_file_is_refused_with_its_row_and_cause(problems, name, text, message):
    (problem,) = problems(PLAN, files={name: text}, tenants=name)

    assert message in problem


def test_a_template_may_spell_a_field_as_the_file_did(client, tmp_path):
    (tmp_path / "t.json").write_text('[{"id": "a", "baseUrl": "x"}]')
    write = {"type": "redis_write", "key": "{{ tenant.baseUrl }}", "value": "{{ tenant.base_url }}"}

    (change,) = client.diff(plan(stage("a", write)), tenants="t.json").tenants[0].changes

    assert (change.target, change.new) == ("x", "x")


def test_tenants_from_a_url(target, monkeypatch):
    monkeypatch.setenv("EXECUTOR_SECRET_CMDB", "t0ken")
    target.on("/", Reply(200, f'{{"data": [{as_json(",")}, {{"id": "off", "off": true}}]}}'.encode()))
    source = {
        "url": target.url + "/tenants?ring={{ vars.ring }}",
        "headers": {"Authorization": "{{ secret('CMDB') }}"},
        "select": "data[?!off]",
    }

    assert Client().validate(plan(tenants=source, vars={"ring": "a&b"})).tenants == CLEAN

    assert (target.paths(), target.seen[0].headers["authorization"]) == (["/tenants?ring=a%26b"], "t0ken")


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply(401, b"t0ken is wrong"), "answered 401: [secret] is wrong"),
        (Reply(200, b"<html>"), "did not answer with JSON"),
        (Reply(200, {"items": []}), "contains a map of items; pick the tenants with `select`"),
        (Reply(200, []), "there are no tenants"),
        (Reply(200, ["a"], {"Link": '</2>; rel="next"'}), "go round in a circle"),
        (Reply(302, headers={"Location": f"http://127.0.0.1:{unused_port()}/"}), "not among allowed_hosts"),
    ],
)
def test_a_url_that_gives_no_whole_list_says_why(problems, target, monkeypatch, reply, message):
    monkeypatch.setenv("EXECUTOR_SECRET_CMDB", "t0ken")
    monkeypatch.setenv("EXECUTOR_ALLOWED_HOSTS", target.url.removeprefix("http://"))
    target.on("/", reply)

    (problem,) = problems(plan(tenants={"url": target.url}))

    assert message in problem


def test_an_idempotency_key_covers_the_url_and_not_what_it_lists_now(client, target):
    target.on("/", Reply(200, ["a"]), Reply(200, ["a", "b"]))
    spec = plan(tenants={"url": target.url})

    first, again = (client.submit(spec, key="k") for _ in range(2))

    assert (again.id, again.total) == (first.id, 1)
    with pytest.raises(Refused):
        client.submit({**spec, "tenants": {"url": f"{target.url}/other"}}, key="k")
