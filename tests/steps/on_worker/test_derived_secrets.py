"""What templates make of a secret, and what sensitive steps contain, on a real worker."""

import json
from base64 import b64encode

import pytest

from tests.support.plans import SECRET, plan, post, stage
from tests.support.target import Reply

UPPER = "{{ secret('TOKEN') | upper }}"


def stored(redis_server, plan_id):
    redis = redis_server.client
    return repr(
        [redis.hgetall(key) for key in redis.scan_iter(f"executor:task:{plan_id}*")]
        + [redis.xrange(f"executor:plan:{plan_id}:events")]
    )


def test_an_echo_is_in_no_failure_event_output_or_log_line(client, shared, target):
    def echo(status):
        return lambda seen: Reply(status, {"got": seen.body.decode(), "basic": basic(seen.body.decode())})

    def basic(password):
        return b64encode(f"me:{password}".encode()).decode()

    target.on("/keep", echo(200))
    target.on("/refuse", echo(400))
    spec = plan(
        stage("one", post(target, "keep", id="it", body=UPPER)),
        stage("two", post(target, "use", json="{{ steps.it.body }}")),
        stage("three", post(target, "refuse", body="{{ steps.it.body.got | reverse }}")),
    )

    (task,) = client.tasks(client.wait(client.submit(spec).id, 60).id)

    assert json.loads(target.requests("/use")[0].body) == {
        "got": SECRET.upper(),
        "basic": basic(SECRET.upper()),
    }
    assert task.failure.message.endswith('answered 400: {"got":"[secret]","basic":"bWU6[secret]"}')
    everything = stored(shared[0], task.plan_id) + shared[1].logs()
    assert [text for text in ("S3CR3T", "T3RC3S", basic(SECRET.upper())[4:12]) if text in everything] == []


def test_a_custom_step_gets_its_state_back_and_cannot_log_it(run, shared):
    task = run({"type": "careless", "password": UPPER})

    assert task.failure.message == f"RuntimeError: [secret] was refused, and is {len(SECRET)} long"
    assert "logging in with [secret]" in shared[1].logs()
    assert "S3CR3T" not in stored(shared[0], task.plan_id) + shared[1].logs()


@pytest.mark.parametrize(
    "template",
    [
        "{{ vars[secret('TOKEN') | upper] }}",
        "{{ tenant[secret('TOKEN')[:6] | upper] }}",
        "http://{{ secret('TOKEN') | upper }}.invalid/",
    ],
)
def test_a_templates_own_error_shows_none(run, template):
    failure = run({"type": "http", "url": template}).failure

    assert failure.code == "TEMPLATE"
    assert "[secret]" in failure.message
    assert "S3CR3T" not in failure.message


def test_a_sensitive_output_is_hidden_in_base64_and_through_filters(run, target):
    target.on("/mint", Reply(200, {"token": "minted-token"}))
    target.on("/refuse", Reply(400, ["MINTED-TOKEN", b64encode(b"me:minted-token").decode()]))

    task = run(
        post(target, "mint", id="mint", sensitive=True),
        post(target, "refuse", body="{{ steps.mint.body.token | upper }}"),
    )

    assert task.failure.message.endswith('answered 400: ["[secret]","bWU6[secret]"]')


def test_a_sensitive_custom_step_has_no_public_fields(run, target):
    fields = {"key": "the-key", "url": "the-url", "name": "the-name"}
    target.on("/refuse", Reply(400, list(fields.values())))

    task = run({"type": "enrol", "sensitive": True, **fields}, post(target, "refuse"))

    assert task.failure.message.endswith('answered 400: ["[secret]","[secret]","[secret]"]')


def test_a_sensitive_write_still_has_its_key_shown(run, target):
    target.on("/refuse", Reply(400, ["the-key", "the-value"]))
    write = {"type": "redis_write", "sensitive": True, "key": "the-key", "value": "the-value"}

    assert run(write, post(target, "refuse")).failure.message.endswith('["the-key","[secret]"]')
