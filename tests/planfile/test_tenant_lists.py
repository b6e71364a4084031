"""`file`, `id`, `select` and `header`; lists that could be misread; and lists that come in pages."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest

from executor import Client
from tests.support.plan_files import STAGES
from tests.support.plans import plan
from tests.support.target import Reply
from tests.support.waiting import until

SEVEN = [f"t{number}" for number in range(7)]


def naming(source):
    return f"name: n\nversion: 1\ntenants: {json.dumps(source)}\n{STAGES}"


def ids(checked):
    return [tenant["id"] for tenant in checked.tenants]


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ({"file": "t.csv", "id": "Portal Name"}, "portal_name\na\nb\n"),
        ({"file": "t.csv", "header": False}, "a\nb\n"),
        ({"file": "t.csv", "id": "slug"}, "Export\n\nid;slug\n1;a\n2;b\n"),
        ({"file": "t.csv"}, "id,tenant\na,a\nb,\n"),
        ({"file": "t.csv", "select": "[?on && seats > `5`]"}, "id,on,seats\na,t,10\nx,f,10\ny,t,5\nb,t,6\n"),
        ({"file": "t.csv", "select": "[?!doNotRun]"}, "id,doNotRun\na,0\nx,1\nb,\n"),
        (
            {"file": "t.yaml", "select": "customers[?active]", "id": "name"},
            "customers: [{name: a, active: true}, {name: x, active: 'false'}, {name: b, active: true}]",
        ),
        ({"file": "t.yml", "select": "all.hosts"}, "all:\n  hosts:\n    a: {next_invoice: may}\n    b:\n"),
        (
            {"file": "t.yaml", "id": "metadata.name"},
            "---\nmetadata: {name: a}\n---\nmetadata: {name: b}\n---\n",
        ),
        ({"file": "t.json", "select": "@"}, '{"a": {"next": "x"}, "b": {"total": 9}}'),
        ({"file": "t.json", "select": "keys(value)"}, '{"value": {"a": "eu", "b": "us"}}'),
        (
            {"file": "t.json", "select": "Accounts", "id": "Name"},
            '{"Accounts": [{"Name": "a"}, {"Name": "b"}]}',
        ),
        ({"file": "t.json", "select": "x", "next": False}, '{"x": ["a", "b"], "next_review": "May"}'),
        ({"file": "t.toml", "select": "tenant"}, "[tenant.a]\nsince = 2026-01-01\n[tenant.b]\nshare = 0.5\n"),
        ({"file": "t.json"}, json.dumps([{"id": "a", "k" * 2000: 1}, "b"])),
    ],
)
def test_a_file_as_another_system_writes_it(read, source, text):
    assert ids(read(naming(source), files={source["file"]: text})) == ["a", "b"]


def test_the_chosen_id_keeps_its_spelling_and_the_other_fields_stay(read):
    files = {"t.yaml": "- {id: 7, code: True}\n- {id: 8, code: 1.10}\n"}

    assert read(naming({"file": "t.yaml", "id": "code"}), files=files).tenants == [
        {"id": "True", "source_id": "7", "code": "True"},
        {"id": "1.10", "source_id": "8", "code": "1.10"},
    ]


def test_the_callers_file_keeps_the_plans_select_and_id_but_not_its_header(read, problems):
    text = naming({"file": "t.csv", "select": "[?on]", "id": "name"})
    files = {"other.csv": "name,slug,on\na,x,true\nb,y,false\n", "few.txt": "c\n"}

    assert ids(read(text, files=files, tenants="other.csv")) == ["a"]
    assert ids(read(text, tenants="other.csv", id_field="slug")) == ["x"]
    assert ids(read(text, tenants="few.txt")) == ["c"]
    assert "needs a header" in problems(naming({"file": "t.csv", "header": False}), tenants="other.csv")[0]


@pytest.mark.parametrize(
    ("source", "text", "message"),
    [
        ({"file": "t.csv"}, "portal_name\na\n", "t.csv:1: the table needs a header"),
        ({"file": "tenants"}, "a\nb\n", "give `header: false` or --no-header"),
        ({"file": "t.csv", "header": False}, "id\na\n", "t.csv:1: 'id' may be a header"),
        ({"file": "t.csv", "id": "nmae"}, "name\na\n", "with a column named nmae"),
        ({"file": "t.csv"}, "id,tenant\n1,a\n", "t.csv:2: tenants[0]: both id and tenant could be the id"),
        ({"file": "t.csv"}, "id,seats\nA,10\nB,20\nC,5\nTotal,3\n", "t.csv:5: the row 'Total' looks"),
        ({"file": "t.csv"}, "id,seats\nA,1\nB,2\nTotal,3\nAverage,1.5\n", "t.csv:4: the row 'Total' looks"),
        ({"file": "t.csv", "select": "[?!skp]"}, "id,skip\na,t\n", "no column skp; did you mean 'skip'"),
        ({"file": "t.yaml", "select": "[?status != 'gone']"}, "- {id: a, Status: gone}", "is spelt Status"),
        ({"file": "t.yaml", "select": '[?s != "gone"]'}, "- {id: a, s: gone}", "write text in single quotes"),
        ({"file": "t.csv"}, "id\n1.23457E+11\n", "does not look like an id"),
        ({"file": "t.yaml", "select": "[?on]"}, "- {id: a, on: no}", "'no' may mean false"),
        ({"file": "t.csv"}, "id,seats\na,10\nb,20\nSumme,30\n", "looks like a total"),
        ({"file": "t.csv"}, "id,unit\na,x\nb,y\n合计,2\n", "looks like a total"),
        ({"file": "t.txt"}, "a\nb\nRows: 2\n", "looks like a total"),
        ({"file": "t.txt"}, "caf\u00e9\ncafe\u0301\n", "is listed twice"),
        ({"file": "t.json", "select": "x"}, '{"x": ["a"], "NextToken": "k"}', "one page of a longer list"),
        ({"file": "t.json", "select": "x"}, '{"x": {"name": "a"}}', "'name' has no map of fields"),
        ({"file": "t.json", "select": "[?n > `1`]"}, '[{"id": "a", "n": "many"}]', "'many' is not a number"),
        ({"file": "t.json", "select": "[?a != '{{ vars.a }}']"}, "[]", "cannot be a template"),
        ({"file": "t.yaml", "select": "x[?id]"}, "x:\n- id: a\n- no: b\n- id: a\n", "t.yaml:4: tenants[1]"),
    ],
)
def test_a_list_that_could_be_misread_is_refused(problems, source, text, message):
    (problem,) = problems(naming(source), files={source["file"]: text})

    assert message in problem


@pytest.mark.parametrize(
    "text",
    ["id,n\na,1\nb,2\nc,3\n", "id,n\na,1\nb,1\nc,2\n", "id,n\ntotal,1\nb,x\n", "id,n\nt1,1\nt2,2\ndemo,2\n"],
)
def test_a_last_row_that_adds_up_by_chance_is_a_tenant(read, text):
    assert len(read(naming("t.csv"), files={"t.csv": text}).tenants) == text.count("\n") - 1


def test_an_id_is_normalised_and_is_found_by_either_spelling(client):
    submitted = client.submit(plan(tenants=["cafe\u0301"]), hold=True)

    assert [task.tenant for task in client.tasks(submitted.id, tenants="cafe\u0301")] == ["caf\u00e9"]


def test_a_list_of_tasks_takes_the_other_fields_from_the_plans_own_list(read, client):
    tasks = client.tasks(client.submit(plan(tenants=["b", "new"]), hold=True).id)
    files = {
        "t.csv": "name,db\na,1\nb,2\n",
        "x.json": json.dumps([task.model_dump(mode="json") for task in tasks]),
    }

    checked = read(naming({"file": "t.csv", "id": "name"}), files=files, tenants="x.json")

    assert checked.tenants == [{"id": "b", "name": "b", "db": "2"}, {"id": "new"}]


def test_a_schedule_keeps_the_id_that_was_chosen(client, start_worker, tmp_path):
    (tmp_path / "t.csv").write_text("tenant,slug\n1,a\n")
    spec = plan(tenants={"file": "t.csv", "id": "slug"})
    client.schedules.add({"name": "nightly", "cron": "0 0 1 1 *", "plan": spec})
    start_worker(pool="threads")

    client.schedules.trigger("nightly")

    assert [task.tenant for task in until(lambda: client.plans() and client.tasks(spec["name"]))] == ["a"]


def paged(answer):
    """`answer` gets three of the seven tenants, and the offset of those that follow if there are any."""

    def reply(seen):
        start = int(parse_qs(urlsplit(seen.path).query).get("at", [0])[0])
        return answer(SEVEN[start : start + 3], start + 3 if start + 3 < 7 else None)

    return reply


def ranged(total, status=206):
    def reply(seen):
        start = int(seen.headers.get("range", "0-").removesuffix("-"))
        page = SEVEN[start : start + 3]
        shown = f"{start}-{start + len(page) - 1}" if page else "*"
        return Reply(status, page, {"Content-Range": f"{shown}/{total}"})

    return reply


def with_link(page, at):
    link = '</?at=0>; title="a, <b>; rel=next"; rel="first"' + (
        f', <?at={at}>; REL="next last"' if at else ""
    )
    return Reply(200, page, {"Link": link, "X-Total-Count": 7})


@pytest.mark.parametrize(
    ("reply", "keys"),
    [
        (paged(with_link), {}),
        (ranged(7), {}),
        (ranged("*", 200), {}),
        (
            paged(lambda page, at: Reply(200, {"count": 7, "next": at and f"/?at={at}", "results": page})),
            {"select": "results", "next": "next"},
        ),
        (
            paged(lambda page, at: Reply(200, {"data": page, "has_more": bool(at), "next_cursor": str(at)})),
            {"select": "data", "next": "has_more && join('', ['?at=', next_cursor])"},
        ),
    ],
)
def test_pages_are_followed(target, reply, keys):
    target.on("/", reply)

    assert (
        ids(Client().validate(plan(tenants={"url": target.url, "headers": {"X-Key": "k"}, **keys}))) == SEVEN
    )
    assert {seen.headers["x-key"] for seen in target.seen} == {"k"}


@pytest.mark.parametrize(
    ("around", "headers"),
    [
        ({"next": "/2"}, {}),
        ({"has_more": True}, {}),
        ({"nextPageToken": "k"}, {}),
        ({"@odata.nextLink": "/2"}, {}),
        ({"metadata": {"continue": "k"}}, {}),
        ({"_links": {"next": {"href": "/2"}}}, {}),
        ({"links": [{"rel": "next", "href": "/2"}]}, {}),
        ({"pageInfo": {"hasNextPage": True}}, {}),
        ({"IsTruncated": True}, {}),
        ({"isLast": False}, {}),
        ({"cursor": "k"}, {}),
        ({"next": "/2", "truncated": False, "job": {"done": True}}, {}),
        ({"a": {"b": {"c": {"d": {"pageInfo": {"hasNextPage": True}}}}}}, {}),
        ({"offset": "itr/rec"}, {}),
        ({"totalResults": 7}, {}),
        ({"meta": {"total_pages": 2}}, {}),
        ({}, {"X-Next-Page": "2"}),
        ({}, {"X-Total-Count": "7"}),
    ],
)
def test_an_answer_that_signals_more_is_refused(problems, target, around, headers):
    target.on("/", Reply(200, {"items": ["a", "b", "c"], **around}, headers))
    source = {"url": target.url, "select": "items"}

    (problem,) = problems(plan(tenants=source))

    assert "the list goes on" in problem
    assert ids(Client().validate(plan(tenants={**source, "next": False}))) == ["a", "b", "c"]


def test_an_answer_that_is_whole_is_taken_though_select_leaves_some_out(target):
    items = [{"id": "a", "next_invoice": "May", "total": 99}, {"id": "b"}]
    body = {"items": items, "total": 2, "next": None, "has_more": False, "cursor": "k", "per_page": 100}
    target.on("/", Reply(200, body, {"X-RateLimit-Total": 500, "X-Next-Page": ""}))

    assert ids(Client().validate(plan(tenants={"url": target.url, "select": "items[?total]"}))) == ["a"]


@pytest.mark.parametrize(
    ("replies", "keys", "message"),
    [
        ([Reply(206, ["a"])], {}, "only a part of its list"),
        ([Reply(200, ["a"], {"Content-Range": "a-b_c 0-0/7"})], {}, "was wanted from item 1"),
        ([Reply(200, [{"x": ["a"], "has_more": True}])], {"select": "[0].x"}, "the list goes on"),
        ([Reply(200, [{"pages": 3}, ["a"]])], {"select": "[1]"}, "the list goes on"),
        ([Reply(206, ["a"], {"Content-Range": "0-0/7"})], {}, "was wanted from item 1"),
        ([Reply(206, ["a"], {"Content-Range": "0-0/7"}), Reply(416)], {}, "answered 416"),
        ([Reply(200, ["a"], {"Link": "</2>; rel=next"}), Reply(500)], {}, "answered 500"),
        (
            [Reply(200, ["a"], {"Link": "<http://127.0.0.1:1/>; rel=next"})],
            {},
            "not on the same scheme, host",
        ),
        ([Reply(200, {"x": ["a"], "next": 2})], {"select": "x", "next": "next"}, "gives 2, not a URL"),
        ([Reply(200, {"x": ["a"], "next": "/2"})], {"select": "x", "next": "nxet"}, "the list goes on"),
    ],
)
def test_a_list_whose_pages_cannot_all_be_had_is_refused(problems, target, replies, keys, message):
    target.on("/", *replies)

    (problem,) = problems(plan(tenants={"url": target.url, **keys}))

    assert message in problem


def test_yaml_tags_and_numbers_with_no_leading_zero(client, tmp_path):
    body = "{a: !!str 1.10, b: .5, c: !!int '7', d: -.50, e: !!str true}"
    steps = (
        f"{{type: http, url: 'http://a/', json: {body}}}, {{type: celery_task, name: n, kwargs: {{p: 1.50}}}}"
    )
    (tmp_path / "p.yaml").write_text(
        f"name: n\nversion: 1\ntenants: [a]\nstages: [{{name: s, steps: [{steps}]}}]"
    )

    request, task = (json.loads(change.new) for change in client.diff("p.yaml").tenants[0].changes)

    assert request == {"a": "1.10", "b": 0.5, "c": 7, "d": -0.5, "e": "true"}
    assert task["kwargs"] == {"p": 1.5}


def test_a_refusal_shows_no_part_of_a_secret_that_the_answer_echoes(problems, target, monkeypatch):
    monkeypatch.setenv("EXECUTOR_SECRET_KEY", "s3cr3t" * 8)
    target.on("/", lambda seen: Reply(200, {"x": ["a"], "next": "/" + "p" * 70 + seen.path}))

    (problem,) = problems(plan(tenants={"url": target.url + "/?key={{ secret('KEY') }}", "select": "x"}))

    assert ("the list goes on" in problem, "s3cr3t" in problem) == (True, False)
