"""What real servers answer, and the request fields that they need."""

import base64
import json
from urllib.parse import parse_qs

import pytest

from executor.domain.data import read_json
from executor.domain.expectation import mismatches
from executor.domain.search import SearchError, search
from executor.net.http.sign_in import is_sign_in
from tests.support.plans import SECRET, plan, post, stage
from tests.support.target import HANG_UP, Reply

JSON, TEXT = {"Content-Type": "application/json"}, {"Content-Type": "text/plain"}
FAILED = '{"state": "échoué"}'


def check(target, **keys):
    return {"type": "health_check", "url": f"{target.url}/health", "attempts": 1, "interval": "10ms", **keys}


@pytest.mark.parametrize(
    ("reply", "path"), [(Reply(200, b"1.10", TEXT), "@"), (Reply(200, b'{"version": 1.10}', JSON), "version")]
)
def test_a_version_keeps_its_spelling_in_a_check(run, target, reply, path):
    target.on("/", reply)

    assert run(check(target, expect={path: 1.1})).failure.code == "MISMATCH"
    assert run(check(target, expect={path: "1.10"})).status == "COMPLETED"


def test_and_in_an_output_that_a_later_stage_reads(client, target):
    target.on("/json", Reply(200, b'{"version": 1.10, "big": 1e3}', JSON))
    target.on("/text", Reply(200, b"5\n", TEXT))
    asking = [{"type": "http", "id": name, "url": f"{target.url}/{name}"} for name in ("json", "text")]
    said = {
        "whole": "{{ steps.json.body }}",
        "text": "{{ steps.text.body }}",
        "sums": "{{ [steps.json.body.big + 1, steps.text.body == 5] }}",
    }
    telling = {"type": "http", "url": target.url + "/out/{{ steps.json.body.version }}", "json": said}

    client.wait(client.submit(plan(stage("ask", *asking), stage("tell", telling))).id, 60)

    (seen,) = target.requests("/out/")
    assert seen.path == "/out/1.10"
    assert seen.body == b'{"whole":{"version":1.10,"big":1e3},"text":"5","sums":[1001.0,true]}'


@pytest.mark.parametrize(
    "reply",
    [
        Reply(200, FAILED.encode("utf-8-sig"), JSON),
        Reply(200, FAILED.encode("utf-16"), JSON),
        Reply(200, FAILED.encode("latin-1"), {"Content-Type": 'application/json; Charset="ISO-8859-1"'}),
        Reply(200, FAILED.encode(), TEXT),
        Reply(200, b'{"state": "\\u00e9chou\\u00e9", "rate": NaN, "cut": "\\ud83d"}', JSON),
    ],
)
def test_a_failed_job_is_seen_however_it_is_encoded(run, target, reply):
    target.on("/", reply)

    assert run(check(target, expect={}, fail_when={"state": "échoué"})).failure.code == "FAIL_WHEN"


@pytest.mark.parametrize(
    "reply",
    [
        Reply(200, b"<html>Sign in</html>"),
        Reply(200, b'{"state": "fai', JSON),
        Reply(200, FAILED.encode("latin-1"), JSON),
        Reply(200, b"", JSON),
        Reply(200, b"[" * 5000 + b"]" * 5000, JSON),
    ],
)
def test_a_body_that_cannot_be_read_never_passes(run, target, reply):
    target.on("/", reply)

    for keys in ({"expect": {}, "fail_when": {"state": "failed"}}, {"expect": {"[?a]": None}}):
        assert run(check(target, **keys)).failure.code == "MISMATCH"


def test_text_is_compared_with_a_number_as_one():
    series = {"result": [{"value": [1, "0.5"]}, {"value": [1, "+Inf"]}, {"value": [1, "0"]}]}

    assert (
        mismatches({"length(result[?value[1] > `0.1`])": 2, "result[2].value[1] == `0`": True}, series) == []
    )
    assert search("[max(@), sum(@), sort(@)[0], max_by(@, &@), @[2] == `0`]", ["9.5", "120", "0.0"]) == [
        "120",
        129.5,
        "0.0",
        "120",
        True,
    ]
    for expression, data in [("@ > `1`", "NaN"), ("max(@)", ["1", "NaN"]), ("max(@)", [9, None])]:
        with pytest.raises(SearchError):
            search(expression, data)


def test_an_expression_does_not_take_one_version_for_another():
    body = read_json('{"v": 1.10}')

    assert search("[v == `1.10`, v == '1.10', v == `1.2`]", body) == [True, True, False]
    with pytest.raises(SearchError, match="two versions"):
        search("v == `1.1`", body)


def test_the_line_break_of_a_text_answer_does_not_hide_a_failure(run, target):
    target.on("/", Reply(200, b"failed\n", TEXT))

    assert run(check(target, expect={}, fail_when={"@": "failed"})).failure.code == "FAIL_WHEN"


def test_an_expression_that_cannot_be_worked_out_is_a_mismatch(run, target):
    target.on("/", Reply(200, {"rate": "NaN"}))

    failure = run(check(target, expect={"rate > `0.02`": False})).failure

    assert (failure.code, "'NaN' is not a number" in failure.message) == ("MISMATCH", True)


def test_a_check_does_not_take_a_sign_in_page_for_its_target(run, target, instances):
    target.on("/health", Reply(302, headers={"Location": "/welcome"}))
    target.on("/away", Reply(302, headers={"Location": instances[0].url}))
    target.on("/welcome", Reply(200, {"ok": True}))
    instances[0].on("/", Reply(200, {"ok": True}))
    away = {"url": f"{target.url}/away", "expect": {"ok": True}}

    refused = [
        run(check(target, expect={})),
        run(check(target, **away)),
        run(check(target, expect={"ok": True}, follow_redirects=False)),
        run(post(target, "act"), preflight=[{"type": "http", "url": f"{target.url}/health"}]),
    ]

    assert [task.failure.code for task in refused] == ["HTTP_302"] * 4
    assert "follow_redirects" in refused[0].failure.message
    assert set(target.paths()) == {"/health", "/away"}
    for keys in ({"expect": {"ok": True}}, {"expect": {}, "follow_redirects": True}):
        assert run(check(target, **keys)).status == "COMPLETED"
    assert run(check(target, **away, follow_redirects=True)).status == "COMPLETED"


@pytest.mark.parametrize(
    ("status", "location", "code"),
    [
        (307, "/welcome", "MISMATCH"),
        (307, "/welcome?next=%2Fdrop%2Ft0", "HTTP_307"),
        (303, "/welcome?to=/drop/t0", "HTTP_303"),
    ],
)
def test_a_write_that_is_sent_to_sign_in_has_not_succeeded(run, target, status, location, code):
    target.on("/drop", Reply(status, headers={"Location": location}))
    target.on("/welcome", Reply(200, b"<form>", {"Content-Type": "text/html; charset=utf-8"}))

    assert run(post(target, "drop")).failure.code == code


def test_no_answer_of_a_bare_sign_in_page_counts_as_success(run, target):
    for path, status in (("/drop", 303), ("/move", 307), ("/health", 303)):
        target.on(path, Reply(status, headers={"Location": "/login"}))
    steps = [
        post(target, "drop"),
        {**post(target, "drop"), "expect_status": [200, 303]},
        {**post(target, "move"), "follow_redirects": True},
        check(target, expect={}, fail_when={"state": "failed"}),
    ]

    for step in steps:
        assert "looks like a sign-in page" in run(step).failure.message
    assert target.paths("/login") == []
    assert run({**steps[1], "follow_redirects": False}).status == "COMPLETED"


def test_a_sign_in_page_is_told_from_a_resource_by_its_address():
    pages = ["/Account/Login.aspx", "/users/sign_in", "/oauth2/start", "/#/login", "//sso.example/x"]
    pages.append("/realms/a?client_id=b&response_type=code")
    resources = ["/jobs/7", "/", "/tenants/a/sso", "/auth/keys/7", "/logins/7", "/tenants/signin/jobs/7"]
    asked = "https://app.example/tenants/signin/jobs"

    assert [location for location in pages + resources if is_sign_in(location, asked)] == pages
    assert not is_sign_in("/login", "https://app.example/logout")


def test_fail_when_takes_any_value_of_a_list(run, target):
    target.on("/", Reply(200, {"state": "lost"}))

    assert run(check(target, expect={}, fail_when={"state": ["failed", "lost"]})).failure.code == "FAIL_WHEN"


def test_versions_are_ordered_as_versions():
    versions = read_json('["1.9.0", "1.9", 1.9, 1.10, "v1.12.1", "1.10.0-rc1"]')

    assert search("[?@ >= '1.10.0']", versions) == ["1.10", "v1.12.1"]
    for version in ("1.9", 1.9):
        with pytest.raises(SearchError, match="numbers or versions"):
            search("@ >= '1.10'", version)


def test_a_post_answered_with_303_has_succeeded(output, target):
    target.on("/jobs", Reply(303, headers={"Location": "/job/7"}))

    result = output(post(target, "jobs"))

    assert (result["status"], result["headers"]["location"]) == (303, f"{target.url}/job/7")
    assert target.paths("/job") == ["/jobs/t0"]


@pytest.mark.parametrize("location", ["http://[bad", "http://a:port/", "mailto:a@b", "//"])
def test_a_bad_location_crashes_nothing(run, target, location):
    target.on("/made", Reply(201, headers={"Location": location}))
    target.on("/health", Reply(302, headers={"Location": location}))

    assert run(post(target, "made"), check(target, follow_redirects=True)).failure.code == "HTTP_302"


def test_a_health_check_honours_retry_after(run, target):
    target.on("/", Reply(503, headers={"Retry-After": 1}), Reply())

    assert run(check(target, expect={}, attempts=2)).status == "COMPLETED"
    assert target.seen[1].at - target.seen[0].at >= 0.99


@pytest.mark.parametrize(
    ("replies", "keys"), [([Reply(500)] * 4, 2), ([Reply(504)] * 4, 1), ([HANG_UP, *[Reply(500)] * 3], 1)]
)
def test_a_persons_retry_takes_a_new_key_only_for_a_request_that_certainly_failed(
    run, client, target, replies, keys
):
    target.on("/second", *replies, Reply())
    task = run(post(target, "first"), post(target, "second"))

    assert client.retry(task.plan_id, wait=True, timeout=60).status == "COMPLETED"

    assert len({seen.key for seen in target.requests("/first")}) == 1
    sent = [seen.key for seen in target.requests("/second")]
    assert (len(set(sent[:4])), len(set(sent))) == (1, keys)
    assert client.replay(task.plan_id).differences == []


def test_a_request_that_has_once_succeeded_keeps_its_key(run, client, target):
    target.on("/first", Reply(), *[Reply(503)] * 4, Reply())
    target.on("/second", Reply(400), Reply())
    task = run(post(target, "first"), post(target, "second"))

    statuses = [client.retry(task.plan_id, wait=True, timeout=60).status for _ in range(2)]

    assert statuses == ["FAILED", "COMPLETED"]
    assert len({seen.key for seen in target.requests("/first")}) == 1


def test_so_does_one_whose_answer_could_not_be_kept(run, client, target):
    target.on("/", Reply(200, b"x" * 1_200_000), *[Reply(503)] * 4, Reply())
    task = run(post(target, "do", id="it"))

    statuses = [client.retry(task.plan_id, wait=True, timeout=60).status for _ in range(2)]

    assert (task.failure.code, statuses) == ("BAD_OUTPUT", ["FAILED", "COMPLETED"])
    assert len({seen.key for seen in target.seen}) == 1


def test_of_a_services_instances_only_the_one_that_failed_gets_a_new_key(run, client, instances):
    instances[0].on("/", Reply(), *[Reply(503)] * 4, Reply())
    instances[1].on("/", *[Reply(500)] * 4, Reply())
    task = run({"type": "http", "method": "POST", "service": "gateway", "pick": "all"})

    statuses = [client.retry(task.plan_id, wait=True, timeout=60).status for _ in range(2)]

    assert statuses == ["FAILED", "COMPLETED"]
    assert [len({seen.key for seen in instance.seen}) for instance in instances] == [1, 2, 1]


def test_an_error_of_a_template_shows_no_part_of_a_secret(run, target):
    task = run(post(target, "do", json="{{ ('x' * 75 ~ secret('TOKEN')) | int }}"))

    assert (task.failure.code, SECRET[:4] in task.model_dump_json()) == ("TEMPLATE", False)


def test_params_form_and_auth(run, target):
    name = "a&b=c d"
    basic = {"basic": {"user": "deploy", "password": "{{ secret('TOKEN') }}"}}
    target.on("/b", lambda seen: Reply(401, seen.headers["authorization"].encode()))

    task = run(
        {"type": "http", "url": f"{target.url}/a?x=1", "params": {"n": "{{ tenant.name }}", "t": [1, True]}},
        {"type": "http", "url": f"{target.url}/a", "auth": {"bearer": "{{ tenant.id }}"}},
        {"type": "http", "url": f"{target.url}/b", "form": {"n": "{{ tenant.name }}"}, "auth": basic},
        tenant={"name": name},
    )

    query, bearer, form = target.seen
    login = base64.b64encode(f"deploy:{SECRET}".encode()).decode()
    assert (query.path, bearer.headers["authorization"]) == ("/a?x=1&n=a%26b%3Dc%20d&t=1&t=true", "Bearer t0")
    assert (form.method, parse_qs(form.body.decode())) == ("POST", {"n": [name]})
    assert form.headers["content-type"] == "application/x-www-form-urlencoded"
    assert form.headers["authorization"] == f"Basic {login}"
    assert login[12:] not in task.model_dump_json()


def test_an_empty_output_fails_the_step_before_it_acts(run, target):
    target.on("/find", Reply(200, {"index": None}))
    delete = {"type": "http", "method": "DELETE", "url": target.url + "/indexes/{{ steps.it.body.index }}"}

    task = run({"type": "http", "id": "it", "url": f"{target.url}/find"}, delete)

    assert (task.failure.code, target.paths()) == ("TEMPLATE", ["/find"])


def test_a_worker_knows_the_columns(client, target, tmp_path):
    (tmp_path / "t.csv").write_text("id,skip,seats\na,t,1.50\nb,f,2.50\n")
    step = post(target, "do", json=["{{ tenant.seats }}", "{{ tenant.seats * 2 }}"])

    client.wait(client.submit(plan(stage("s", step, when="{{ not tenant.skip }}"), tenants="t.csv")).id, 60)

    assert [(seen.path, json.loads(seen.body)) for seen in target.seen] == [("/do/b", ["2.50", 5.0])]
