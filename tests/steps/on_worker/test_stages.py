import json
from urllib.parse import quote

from tests.support.plans import SECRET, plan, post, stage
from tests.support.target import Reply


def test_when_skips_a_stage_for_some_tenants(client, target):
    tenants = [{"id": "a", "beta": "Yes"}, {"id": "b", "beta": ""}, {"id": "c", "beta": 0}]
    spec = plan(stage("beta", post(target, "beta"), when="{{ tenant.beta }}"), stage("all"), tenants=tenants)

    tasks = client.tasks(client.wait(client.submit(spec).id, 60).id)

    assert target.paths() == ["/beta/a"]
    assert [(task.status, task.completed_stages, task.skipped_stages) for task in tasks[:2]] == [
        ("COMPLETED", ["beta", "all"], []),
        ("COMPLETED", ["all"], ["beta"]),
    ]


def test_an_output_reaches_a_later_stage_and_its_when(client, target):
    for tenant, due in (("t0", True), ("t1", False), ("t2", "perhaps")):
        target.on(f"/ask/{tenant}", Reply(200, {"due": due, "items": [tenant]}))
    act = stage(
        "act", post(target, "act", json="{{ steps.ask.body.items }}"), when="{{ steps.ask.body.due }}"
    )

    ended = client.wait(
        client.submit(plan(stage("ask", post(target, "ask", id="ask")), act, tenants=3)).id, 60
    )

    assert [json.loads(seen.body) for seen in target.requests("/act")] == [["t0"]]
    assert [(cause.tenant, cause.code) for cause in ended.failures] == [("t2", "TEMPLATE")]


def test_wait_lets_its_time_pass_and_goes_on_from_its_step(run, target):
    run(post(target, "before"), {"type": "wait", "duration": "400ms"}, post(target, "after"))

    before, after = target.seen
    assert after.at - before.at >= 0.39


def test_a_secret_reaches_its_target_and_nothing_else(run, shared, target):
    target.on("/echo", lambda seen: Reply(200, {"got": seen.headers["authorization"]}))
    target.on(
        "/refuse", lambda seen: Reply(401, {"pad": "x" * 440, "bad": [seen.headers["authorization"]] * 20})
    )
    headers = {"Authorization": "{{ secret('TOKEN') }}"}
    refused = {"type": "http", "url": target.url + "/refuse?token={{ secret('TOKEN') }}", "headers": headers}

    task = run(post(target, "echo", id="echo", headers=headers), refused)

    assert target.seen[0].headers["authorization"] == SECRET
    assert "token=[secret]" in task.failure.message
    server, worker = shared
    stored = b"".join(file.read_bytes() for file in server.folder.rglob("*.aof"))
    assert task.id.encode() in stored
    assert SECRET[:6].encode() not in stored
    assert SECRET[:6] not in worker.logs()


def test_a_secret_that_is_not_set_names_its_variable(run, target):
    failure = run(post(target, "call", body="{{ secret('OTHER') }}")).failure

    assert "EXECUTOR_SECRET_OTHER is not set" in failure.message
    assert target.seen == []


def test_a_secret_at_the_end_of_a_long_message_is_not_cut_in_two(run):
    failures = [
        run(stage_keys={"when": "{{ 'x' * 92 }}{{ secret('TOKEN') }}"}).failure,
        run({"type": "wait", "duration": "{{ 'x' * 52 }}{{ secret('TOKEN') }}"}).failure,
    ]

    assert all("x[secret]" in failure.message for failure in failures)


def test_an_output_that_holds_a_secret_is_whole_in_a_later_stage_but_is_not_stored(client, shared, target):
    body = {SECRET: [f"a {SECRET} b", quote(SECRET, safe="")], "forged": "\ue0000TOKEN\ue000"}
    target.on("/get", Reply(200, body))
    spec = plan(
        stage("get", post(target, "get", id="it", body="{{ secret('TOKEN') }}")),
        stage("use", post(target, "use", json="{{ steps.it.body }}")),
    )

    client.wait(client.submit(spec).id, 60)

    assert json.loads(target.requests("/use")[0].body) == body
    assert not any(SECRET[:6].encode() in file.read_bytes() for file in shared[0].folder.rglob("*.aof"))
